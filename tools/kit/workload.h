/* One collective with known input: loading it, calling it, and checking every byte. */
#ifndef CF_KIT_WORKLOAD_H
#define CF_KIT_WORKLOAD_H

#include "tools/kit/reference.h"
#include "tools/kit/seat.h"

enum cf_collective {
    CF_ALLREDUCE,
    CF_SCATTER,
    CF_GATHER,
    CF_BROADCAST,
    CF_REDUCE,
    CF_ALLGATHER,
    CF_REDUCE_SCATTER,
    CF_COLLECTIVES
};

extern const char *const cf_collective_names[CF_COLLECTIVES];

bool cf_collective_reduces(enum cf_collective collective);
bool cf_collective_has_root(enum cf_collective collective);

/* Whether one of its buffers has the count once for every rank. */
bool cf_collective_has_parts(enum cf_collective collective);

struct cf_workload {
    enum cf_collective collective;
    struct cf_data data;
    size_t count;
    cf_redop redop;
    int root;
    int memory;         /* the seat's cf_memory, or 0 for GPU memory */
    bool canonical_nan; /* or else, in a reduction's result, any NaN will do for a NaN */
    char *send;
    char *recv;
};

size_t cf_workload_send_bytes(const struct cf_workload *workload, const struct cf_member *member);
size_t cf_workload_recv_bytes(const struct cf_workload *workload, const struct cf_member *member);

void cf_workload_load(const struct cf_workload *workload, const struct cf_seat *seat);

cf_status cf_workload_call(const struct cf_workload *workload, cf_comm *comm, CUstream stream);

/* A reduction by CF_PREMUL_SUM, with the caller's factor in place of the reference's. */
cf_status cf_workload_call_premul(const struct cf_workload *load, const cf_factor *factor,
                                  cf_comm *comm, CUstream stream);

/*
 * Whether recv holds the right result, and send what a reduction in place leaves of its input. If
 * not, cf_failure() says where.
 */
bool cf_workload_output_is_right(const struct cf_workload *workload, const struct cf_seat *seat);
bool cf_workload_input_is_intact(const struct cf_workload *workload, const struct cf_seat *seat);

/*
 * Collective. cf_workload_output_is_right, but the ranks share the work of the reference, which
 * otherwise grows with their square. Returns the lowest rank whose output is wrong, or -1.
 */
int cf_workload_find_wrong_rank(const struct cf_workload *workload, const struct cf_seat *seat);

#endif
