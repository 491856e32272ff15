/* One collective with known input: loading it onto the GPU, calling it, and checking every byte. */
#ifndef CF_KIT_WORKLOAD_H
#define CF_KIT_WORKLOAD_H

#include "tools/kit/cuda.h"
#include "tools/kit/reference.h"
#include "tools/kit/team.h"

enum cf_collective {
    CF_ALLREDUCE,
    CF_SCATTER,
    CF_GATHER,
    CF_COLLECTIVES
};

extern const char *const cf_collective_names[CF_COLLECTIVES];

struct cf_workload {
    enum cf_collective collective;
    struct cf_data data;
    size_t count;
    cf_redop redop;
    int root;
    char *send;
    char *recv;
};

/* What one rank works with. */
struct cf_seat {
    const struct cf_member *member;
    int gpus;
    char gpu_name[96];
    CUstream stream;
    char *pinned;
};

/* Makes current the primary context of GPU rank modulo the number of GPUs. */
void cf_seat_take(struct cf_seat *seat, const struct cf_member *member);
void cf_seat_leave(struct cf_seat *seat);

char *cf_seat_alloc(size_t bytes);
void cf_seat_free(char *buffer);

/* These run on the seat's stream. The first two also wait for it. */
void cf_seat_write(const struct cf_seat *seat, char *to, const void *from, size_t bytes);
void cf_seat_read(const struct cf_seat *seat, void *to, const char *from, size_t bytes);
void cf_seat_fill(const struct cf_seat *seat, char *to, unsigned char byte, size_t bytes);

size_t cf_workload_send_bytes(const struct cf_workload *workload, const struct cf_member *member);
size_t cf_workload_recv_bytes(const struct cf_workload *workload, const struct cf_member *member);

void cf_workload_load(const struct cf_workload *workload, const struct cf_seat *seat);

cf_status cf_workload_call(const struct cf_workload *workload, cf_comm *comm, CUstream stream);

/* Whether recv holds the right result, and send its input. If not, cf_failure() says where. */
bool cf_workload_output_is_right(const struct cf_workload *workload, const struct cf_seat *seat);
bool cf_workload_input_is_intact(const struct cf_workload *workload, const struct cf_seat *seat);

#endif
