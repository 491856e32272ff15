/* Finalize, destroy, abort and revoke. */
#include "adapters/nccl/end.h"

#include <inttypes.h>

#include "adapters/nccl/group.h"

/*
 * Many programs abort as their way to leave, while a peer may still be finishing the last call. The
 * runtime's abort would fail that call. So an idle rank only syncs, and aborts from the progress
 * function if that has to wait. Otherwise its peers see it leave.
 */
void cf_nccl_comm_stop(struct ncclComm *comm)
{
    bool idle;

    pthread_mutex_lock(&comm->lock);
    __atomic_fetch_or(&comm->stopped, CF_NCCL_STOP_WANTED, __ATOMIC_RELEASE);
    /* That is what a program stops to recover from, and it may wait for the error to go. */
    if (comm->error == ncclRemoteError)
        comm->error = ncclSuccess;
    idle = comm->turn == comm->tickets;
    if (idle)
        comm->tickets++;
    else if (comm->inner)
        cf_comm_abort(comm->inner);
    pthread_mutex_unlock(&comm->lock);
    if (!idle)
        return;
    if (comm->inner)
        cf_comm_sync(comm->inner);
    cf_nccl_turn_end(comm);
}

static ncclResult_t finalize(struct cf_nccl_job *job)
{
    struct ncclComm *comm = job->comm;
    ncclResult_t result = cf_nccl_comm_check_open(comm, job->function);

    if (result != ncclSuccess)
        return result;
    comm->finalized = true;
    return cf_nccl_comm_settle(comm, cf_comm_sync(comm->inner));
}

/* Gives an error only if the program cannot have heard of it. */
static ncclResult_t finish_calls(struct ncclComm *comm)
{
    ncclResult_t result;
    cf_status status;
    bool known;

    pthread_mutex_lock(&comm->lock);
    known = comm->error != ncclSuccess;
    pthread_mutex_unlock(&comm->lock);
    status = cf_comm_sync(comm->inner);
    result = known || cf_nccl_comm_is_stopped(comm) ? ncclSuccess : cf_nccl_check(status);
    /* A call that never starts is not to be waited for again. */
    if (status == CF_ERROR_TIMEOUT)
        cf_comm_abort(comm->inner);
    return result;
}

/* The handle is valid for as long as this waits, so that another thread can still abort. */
static ncclResult_t destroy(struct cf_nccl_job *job)
{
    struct ncclComm *comm = job->comm;
    cf_comm *inner = comm->inner;
    bool waits = inner && !cf_nccl_comm_is_stopped(comm);
    ncclResult_t result = waits ? finish_calls(comm) : ncclSuccess;

    cf_nccl_comm_unlist(comm);
    if (!inner)
        return result;
    cf_nccl_inform("rank %d of %d: took %" PRIu64 " calls, shared %u windows", cf_comm_rank(inner),
                   cf_comm_size(inner), comm->calls, comm->shared_windows);
    pthread_mutex_lock(&comm->lock);
    comm->inner = NULL;
    pthread_mutex_unlock(&comm->lock);
    if (comm->side_stream)
        cf_nccl_cu.stream_destroy(comm->side_stream);
    if (comm->event)
        cf_nccl_cu.event_destroy(comm->event);
    cf_comm_destroy(inner);
    return result;
}

ncclResult_t pncclCommFinalize(ncclComm_t comm)
{
    static const char function[] = "ncclCommFinalize";

    if (!comm)
        return ncclSuccess;
    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    return cf_nccl_submit_job(&(struct cf_nccl_job){
        function, finalize, comm, .in_background = !comm->blocking, .after_calls = true});
}
CF_NCCL_EXPORT(ncclCommFinalize);

/* In a group, all are stopped before any is freed: freeing waits for the whole GPU. */
static ncclResult_t end(ncclComm_t comm, const char *function, bool stops)
{
    if (!comm)
        return ncclSuccess;
    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    if (stops) {
        __atomic_fetch_or(&comm->stopped, CF_NCCL_STOP_FINAL, __ATOMIC_RELEASE);
        cf_nccl_comm_stop(comm);
    }
    return cf_nccl_submit_job(&(struct cf_nccl_job){function, destroy, comm, .after_calls = true});
}

ncclResult_t pncclCommDestroy(ncclComm_t comm)
{
    return end(comm, "ncclCommDestroy", false);
}
CF_NCCL_EXPORT(ncclCommDestroy);

ncclResult_t pncclCommAbort(ncclComm_t comm)
{
    return end(comm, "ncclCommAbort", true);
}
CF_NCCL_EXPORT(ncclCommAbort);

ncclResult_t pncclCommRevoke(ncclComm_t comm, int flags)
{
    if (flags != 0)
        return cf_nccl_fail(ncclInvalidArgument, "ncclCommRevoke: the flags are %d, not 0", flags);
    if (!comm)
        return ncclSuccess;
    if (!cf_nccl_comm_find(comm, "ncclCommRevoke"))
        return ncclInvalidArgument;
    cf_nccl_comm_stop(comm);
    cf_nccl_comm_drop(comm);
    return ncclSuccess;
}
CF_NCCL_EXPORT(ncclCommRevoke);
