/* Questions, which any thread may ask at any time. None waits. */
#include <string.h>

#include "adapters/nccl/comm.h"

/*
 * Programs choose what to call by this. 2.28 is the last release whose host functions all work
 * here; 2.29 would promise one-sided calls.
 */
#define VERSION_CODE 22809

ncclResult_t pncclGetVersion(int *version)
{
    if (!version)
        return cf_nccl_fail_null("ncclGetVersion", "version");
    *version = VERSION_CODE;
    return ncclSuccess;
}
CF_NCCL_EXPORT(ncclGetVersion);

const char *pncclGetLastError(ncclComm_t comm)
{
    if (cf_nccl_comm_find(comm, NULL)) {
        cf_nccl_comm_error(comm);
        cf_nccl_comm_drop(comm);
    }
    return cf_nccl_message();
}
CF_NCCL_EXPORT(ncclGetLastError);

ncclResult_t pncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error)
{
    static const char function[] = "ncclCommGetAsyncError";
    bool in_progress;

    if (!error)
        return cf_nccl_fail_null(function, "the place for the error");
    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    /* In this order, as a job leaves its error before it ends. */
    pthread_mutex_lock(&comm->lock);
    in_progress = !comm->blocking && comm->jobs > 0;
    pthread_mutex_unlock(&comm->lock);
    *error = cf_nccl_comm_error(comm);
    if (*error == ncclSuccess && in_progress)
        *error = ncclInProgress;
    cf_nccl_comm_drop(comm);
    return ncclSuccess;
}
CF_NCCL_EXPORT(ncclCommGetAsyncError);

static ncclResult_t describe(ncclComm_t comm, const char *function, const void *place,
                             ncclCommProperties_t *properties)
{
    if (!place)
        return cf_nccl_fail_null(function, "the place for the answer");
    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    pthread_mutex_lock(&comm->lock);
    *properties = (ncclCommProperties_t){
        .rank = comm->rank, .nRanks = comm->ranks, .cudaDev = comm->gpu.device, .nvmlDev = -1};
    pthread_mutex_unlock(&comm->lock);
    cf_nccl_comm_drop(comm);
    if (properties->rank >= 0)
        return ncclSuccess;
    return cf_nccl_fail(ncclInvalidUsage,
                        "%s: the split that makes the communicator has not "
                        "succeeded: end the group, or wait for ncclCommGetAsyncError",
                        function);
}

#define QUESTION(name, answer, field)                                                              \
    ncclResult_t p##name(ncclComm_t comm, int *(answer))                                           \
    {                                                                                              \
        ncclCommProperties_t properties;                                                           \
        ncclResult_t result = describe(comm, #name, answer, &properties);                          \
                                                                                                   \
        if (result == ncclSuccess)                                                                 \
            *(answer) = properties.field;                                                          \
        return result;                                                                             \
    }                                                                                              \
    CF_NCCL_EXPORT(name)

QUESTION(ncclCommCount, ranks, nRanks);
QUESTION(ncclCommUserRank, rank, rank);
QUESTION(ncclCommCuDevice, device, cudaDev);

/* The fields that follow ours tell of the device API and of one-sided calls, and 0 is "none". */
ncclResult_t pncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *properties)
{
    static const char function[] = "ncclCommQueryProperties";
    const size_t header = offsetof(ncclCommProperties_t, rank);
    ncclCommProperties_t own;
    ncclResult_t result = describe(comm, function, properties, &own);

    if (result != ncclSuccess)
        return result;
    if (properties->magic != NCCL_API_MAGIC || properties->size < sizeof own)
        return cf_nccl_fail(ncclInvalidArgument,
                            "%s: the properties lack NCCL_COMM_PROPERTIES_INITIALIZER", function);
    memset((char *)properties + header, 0, properties->size - header);
    memcpy((char *)properties + header, (char *)&own + header, sizeof own - header);
    return ncclSuccess;
}
CF_NCCL_EXPORT(ncclCommQueryProperties);
