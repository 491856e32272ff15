/* A stream-ordered call, from its arguments to its launch. */
#ifndef CF_NCCL_CALL_H
#define CF_NCCL_CALL_H

#include "adapters/nccl/comm.h"

enum cf_nccl_kind {
    CF_NCCL_ALLREDUCE,
    CF_NCCL_REDUCE,
    CF_NCCL_REDUCE_SCATTER,
    CF_NCCL_BROADCAST,
    CF_NCCL_ALLGATHER,
    CF_NCCL_GATHER,
    CF_NCCL_SCATTER,
    CF_NCCL_ALLTOALL,
    CF_NCCL_SEND,
    CF_NCCL_RECV
};

struct cf_nccl_call {
    const char *function;
    enum cf_nccl_kind kind;
    struct ncclComm *comm;
    CUstream stream;
    const void *send;
    void *recv;
    size_t count;
    int peer; /* or root */
    cf_dtype dtype;
    cf_redop redop;
    struct cf_nccl_factor factor;
    CUevent launched;    /* the caller's, or NULL */
    const char *refusal; /* static, or NULL */

    /* For cf_nccl_launch. */
    size_t index;
    size_t round;
    bool on_side_stream;
};

static inline bool cf_nccl_is_transfer(const struct cf_nccl_call *call)
{
    return call->kind == CF_NCCL_SEND || call->kind == CF_NCCL_RECV;
}

/* False for a type that NCCL does not have. */
bool cf_nccl_read_type(ncclDataType_t type, cf_dtype *dtype);

/* Copies what ncclRedOpCreatePreMulSum was given. It is not set for any other `op`. */
struct cf_nccl_factor cf_nccl_factor_of(struct ncclComm *comm, ncclRedOp_t op);

/* Launches all of a group's calls, also after an error, and leaves them in another order. */
ncclResult_t cf_nccl_launch(struct cf_nccl_call *calls, size_t count);

/* For sends and receives that are sorted by communicator. They all progress together. */
ncclResult_t cf_nccl_launch_transfers(struct cf_nccl_call *calls, size_t count);

/* In a turn of the communicator. */
ncclResult_t cf_nccl_launch_alltoall(const struct cf_nccl_call *call);

#endif
