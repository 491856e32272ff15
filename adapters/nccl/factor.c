/* Pre-multiplied sums. Reduction ncclNumOps + i is a communicator's factor i. */
#include <stdlib.h>
#include <string.h>

#include "adapters/nccl/call.h"

/* Under the lock, like the next. */
static struct cf_nccl_factor *find(const struct ncclComm *comm, ncclRedOp_t op)
{
    size_t slot = (size_t)op - ncclNumOps;

    return slot < comm->factor_count && comm->factors[slot].is_set ? &comm->factors[slot] : NULL;
}

static bool add(struct ncclComm *comm, struct cf_nccl_factor factor, ncclRedOp_t *op)
{
    size_t slot = 0;

    while (slot < comm->factor_count && comm->factors[slot].is_set)
        slot++;
    if (slot == comm->factor_count) {
        struct cf_nccl_factor *factors = realloc(comm->factors, (slot + 1) * sizeof *factors);

        if (!factors)
            return false;
        comm->factors = factors;
        comm->factor_count++;
    }
    comm->factors[slot] = factor;
    /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): NCCL means it so */
    *op = (ncclRedOp_t)(ncclNumOps + slot);
    return true;
}

struct cf_nccl_factor cf_nccl_factor_of(struct ncclComm *comm, ncclRedOp_t op)
{
    struct cf_nccl_factor factor = {0};
    const struct cf_nccl_factor *found;

    pthread_mutex_lock(&comm->lock);
    found = find(comm, op);
    if (found)
        factor = *found;
    pthread_mutex_unlock(&comm->lock);
    return factor;
}

ncclResult_t pncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                       ncclScalarResidence_t residence, ncclComm_t comm)
{
    static const char function[] = "ncclRedOpCreatePreMulSum";
    struct cf_nccl_factor factor = {.is_set = true};
    bool added;

    if (!op || !scalar)
        return cf_nccl_fail_null(function, op ? "the scalar" : "op");
    if (!cf_nccl_read_type(type, &factor.dtype))
        return cf_nccl_fail(ncclInvalidArgument, "%s: %d is no ncclDataType_t", function,
                            (int)type);
    if (residence == ncclScalarDevice)
        factor.on_gpu = scalar;
    else if (residence == ncclScalarHostImmediate)
        memcpy(&factor.value, scalar, cf_dtype_size(factor.dtype));
    else
        return cf_nccl_fail(ncclInvalidArgument, "%s: %d is no ncclScalarResidence_t", function,
                            (int)residence);
    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    pthread_mutex_lock(&comm->lock);
    added = add(comm, factor, op);
    pthread_mutex_unlock(&comm->lock);
    cf_nccl_comm_drop(comm);
    return added ? ncclSuccess : cf_nccl_fail_memory();
}
CF_NCCL_EXPORT(ncclRedOpCreatePreMulSum);

ncclResult_t pncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm)
{
    struct cf_nccl_factor *factor;

    if (!cf_nccl_comm_find(comm, "ncclRedOpDestroy"))
        return ncclInvalidArgument;
    pthread_mutex_lock(&comm->lock);
    factor = find(comm, op);
    if (factor)
        factor->is_set = false;
    pthread_mutex_unlock(&comm->lock);
    cf_nccl_comm_drop(comm);
    if (factor)
        return ncclSuccess;
    return cf_nccl_fail(
        ncclInvalidArgument,
        "ncclRedOpDestroy: %d is no reduction that was created on this communicator", (int)op);
}
CF_NCCL_EXPORT(ncclRedOpDestroy);
