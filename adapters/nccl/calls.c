/* The collectives, send and receive. */
#include "adapters/nccl/group.h"

bool cf_nccl_read_type(ncclDataType_t type, cf_dtype *dtype)
{
    static const cf_dtype dtypes[ncclNumTypes] = {
        [ncclInt8] = CF_I8,       [ncclUint8] = CF_U8,           [ncclInt32] = CF_I32,
        [ncclUint32] = CF_U32,    [ncclInt64] = CF_I64,          [ncclUint64] = CF_U64,
        [ncclFloat16] = CF_F16,   [ncclFloat32] = CF_F32,        [ncclFloat64] = CF_F64,
        [ncclBfloat16] = CF_BF16, [ncclFloat8e4m3] = CF_F8_E4M3, [ncclFloat8e5m2] = CF_F8_E5M2,
    };

    if ((unsigned)type >= ncclNumTypes)
        return false;
    *dtype = dtypes[type];
    return true;
}

/* These three return why the call is refused, or NULL. */
static const char *read_reduction(struct cf_nccl_call *call, ncclRedOp_t op)
{
    static const cf_redop redops[ncclNumOps] = {
        [ncclSum] = CF_SUM, [ncclProd] = CF_PROD, [ncclMax] = CF_MAX,
        [ncclMin] = CF_MIN, [ncclAvg] = CF_AVG,
    };

    if ((unsigned)op < ncclNumOps) {
        call->redop = redops[op];
        return NULL;
    }
    call->factor = cf_nccl_factor_of(call->comm, op);
    if (!call->factor.is_set)
        return "the reduction is not one of this communicator's";
    return call->factor.dtype == call->dtype ? NULL : "the reduction was created for another type";
}

static const char *read_config(struct cf_nccl_call *call, const ncclCollConfig_t *config)
{
    if (config && config->magic != NCCL_API_MAGIC)
        return "the config lacks NCCL_COLLCONFIG_INITIALIZER";
    if (config && config->size >= sizeof *config)
        call->launched = config->launchCompletionEvent;
    return NULL;
}

static const char *read_arguments(struct cf_nccl_call *call, ncclDataType_t type, ncclRedOp_t op,
                                  const ncclCollConfig_t *config)
{
    const char *refusal;

    if (!cf_nccl_read_type(type, &call->dtype))
        return "the type is no ncclDataType_t";
    refusal = read_reduction(call, op);
    return refusal ? refusal : read_config(call, config);
}

/* A call that cannot be taken is still submitted, to tell the peers. */
static ncclResult_t submit(struct cf_nccl_call call, ncclDataType_t type, ncclRedOp_t op,
                           const ncclCollConfig_t *config)
{
    ncclResult_t result = ncclSuccess;

    if (!cf_nccl_comm_find(call.comm, call.function))
        return cf_nccl_group_note(ncclInvalidArgument);
    call.refusal = read_arguments(&call, type, op, config);
    if (call.refusal) {
        result = cf_nccl_fail(ncclInvalidArgument, "%s: %s", call.function, call.refusal);
        cf_nccl_group_note(cf_nccl_comm_latch(call.comm, result));
    }
    return cf_nccl_first_error(result, cf_nccl_submit_call(&call));
}

#define CALL(name, which, from, to, other)                                                         \
    (struct cf_nccl_call)                                                                          \
    {                                                                                              \
        .function = #name, .kind = (which), .comm = comm, .stream = stream, .send = (from),        \
        .recv = (to), .count = count, .peer = (other)                                              \
    }

/* Defines a collective, and its form with a config. The last arguments follow the type. */
#define COLLECTIVE(name, kind, op, root, ...)                                                      \
    ncclResult_t p##name(const void *send, void *recv, size_t count, ncclDataType_t type,          \
                         __VA_ARGS__)                                                              \
    {                                                                                              \
        return submit(CALL(name, kind, send, recv, root), type, op, NULL);                         \
    }                                                                                              \
    ncclResult_t p##name##Config(const void *send, void *recv, size_t count, ncclDataType_t type,  \
                                 __VA_ARGS__, const ncclCollConfig_t *config)                      \
    {                                                                                              \
        return submit(CALL(name##Config, kind, send, recv, root), type, op, config);               \
    }                                                                                              \
    CF_NCCL_EXPORT(name);                                                                          \
    CF_NCCL_EXPORT(name##Config)

#define WHERE ncclComm_t comm, cudaStream_t stream

COLLECTIVE(ncclAllReduce, CF_NCCL_ALLREDUCE, op, 0, ncclRedOp_t op, WHERE);
COLLECTIVE(ncclReduce, CF_NCCL_REDUCE, op, root, ncclRedOp_t op, int root, WHERE);
COLLECTIVE(ncclReduceScatter, CF_NCCL_REDUCE_SCATTER, op, 0, ncclRedOp_t op, WHERE);
COLLECTIVE(ncclBroadcast, CF_NCCL_BROADCAST, ncclSum, root, int root, WHERE);
COLLECTIVE(ncclAllGather, CF_NCCL_ALLGATHER, ncclSum, 0, WHERE);
COLLECTIVE(ncclGather, CF_NCCL_GATHER, ncclSum, root, int root, WHERE);
COLLECTIVE(ncclScatter, CF_NCCL_SCATTER, ncclSum, root, int root, WHERE);
COLLECTIVE(ncclAlltoAll, CF_NCCL_ALLTOALL, ncclSum, 0, WHERE);

ncclResult_t pncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, WHERE)
{
    return submit(CALL(ncclBcast, CF_NCCL_BROADCAST, buffer, buffer, root), type, ncclSum, NULL);
}
CF_NCCL_EXPORT(ncclBcast);

ncclResult_t pncclSend(const void *send, size_t count, ncclDataType_t type, int peer, WHERE)
{
    return submit(CALL(ncclSend, CF_NCCL_SEND, send, NULL, peer), type, ncclSum, NULL);
}
CF_NCCL_EXPORT(ncclSend);

ncclResult_t pncclRecv(void *recv, size_t count, ncclDataType_t type, int peer, WHERE)
{
    return submit(CALL(ncclRecv, CF_NCCL_RECV, NULL, recv, peer), type, ncclSum, NULL);
}
CF_NCCL_EXPORT(ncclRecv);
