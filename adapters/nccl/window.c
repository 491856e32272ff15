/* Registered buffers. A window is one of the runtime's regions. */
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "adapters/nccl/group.h"

enum {
    DEREGISTER_WAIT_S = 2
};

/* One rank alone cannot make a buffer shared, so this is a hint that goes unused. */
ncclResult_t pncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **handle)
{
    static const char function[] = "ncclCommRegister";

    if (!handle)
        return cf_nccl_fail_null(function, "the place for the handle");
    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    cf_nccl_comm_drop(comm);
    *handle = bytes > 0 ? buffer : NULL;
    return ncclSuccess;
}
CF_NCCL_EXPORT(ncclCommRegister);

ncclResult_t pncclCommDeregister(ncclComm_t comm, void *handle)
{
    (void)handle;
    if (!cf_nccl_comm_find(comm, "ncclCommDeregister"))
        return ncclInvalidArgument;
    cf_nccl_comm_drop(comm);
    return ncclSuccess;
}
CF_NCCL_EXPORT(ncclCommDeregister);

static ncclResult_t register_window(struct cf_nccl_job *job)
{
    struct ncclComm *comm = job->comm;
    ncclResult_t result = cf_nccl_comm_check_open(comm, job->function);
    ncclWindow_t window;

    if (result != ncclSuccess)
        return result;
    /* With no place for the region, the runtime fails on every rank. */
    window = job->offer.made ? calloc(1, sizeof *window) : NULL;
    result = cf_nccl_check(cf_comm_register(comm->inner, job->offer.buffer, job->offer.bytes,
                                            window ? &window->region : NULL));
    if (result != ncclSuccess || !window) {
        free(window);
        return result;
    }
    window->buffer = job->offer.buffer;
    comm->shared_windows += (unsigned)cf_region_is_shared(window->region);
    pthread_mutex_lock(&comm->lock);
    window->next = comm->windows;
    comm->windows = window;
    pthread_mutex_unlock(&comm->lock);
    *job->offer.made = window;
    return ncclSuccess;
}

/* This blocks on any communicator, as callers pass the address of a local variable. */
ncclResult_t pncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes,
                                     ncclWindow_t *window, int flags)
{
    struct cf_nccl_job job = {"ncclCommWindowRegister", register_window, comm,
                              .offer = {buffer, bytes, window}};

    (void)flags;
    if (window)
        *window = NULL;
    if (!cf_nccl_comm_find(comm, job.function))
        return cf_nccl_group_note(ncclInvalidArgument);
    return cf_nccl_submit_job(&job);
}
CF_NCCL_EXPORT(ncclCommWindowRegister);

/* Copies one of the communicator's windows, and frees it if it `ends`. */
static ncclResult_t look_up(struct ncclComm *comm, const char *function, ncclWindow_t window,
                            bool ends, struct ncclWindow_vidmem *copy)
{
    ncclWindow_t *link = &comm->windows;
    bool found;

    pthread_mutex_lock(&comm->lock);
    while (*link && *link != window)
        link = &(*link)->next;
    found = *link != NULL;
    if (found)
        *copy = **link;
    if (found && ends) {
        *link = copy->next;
        free(window);
    }
    pthread_mutex_unlock(&comm->lock);
    if (found)
        return ncclSuccess;
    return cf_nccl_fail(ncclInvalidArgument,
                        "%s: the window is not, or no longer, one of this communicator's",
                        function);
}

static ncclResult_t deregister_window(struct cf_nccl_job *job)
{
    struct ncclComm *comm = job->comm;
    cf_status status = comm->inner ? cf_comm_deregister(comm->inner, job->region) : CF_OK;

    return cf_nccl_comm_is_stopped(comm) ? ncclSuccess : cf_nccl_check(status);
}

/* Only for the first job in line, so that many windows do not add up. */
static void wait_briefly(struct ncclComm *comm)
{
    struct timespec deadline;
    int error = 0;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += DEREGISTER_WAIT_S;
    pthread_mutex_lock(&comm->lock);
    while (comm->jobs == 1 && error != ETIMEDOUT)
        error = pthread_cond_timedwait(&comm->turn_ended, &comm->lock, &deadline);
    pthread_mutex_unlock(&comm->lock);
}

/*
 * The runtime first waits for the rank's calls, but PyTorch deregisters on its way to aborting
 * calls that hang. So after a short wait this goes on in the background, ahead of any later call.
 */
static ncclResult_t deregister(struct ncclComm *comm, cf_region *region)
{
    struct cf_nccl_job *job;

    cf_nccl_comm_hold(comm);
    job = cf_nccl_job_create(&(struct cf_nccl_job){"ncclCommWindowDeregister", deregister_window,
                                                   comm, .in_background = true, .region = region});
    if (!job)
        return ncclSystemError;
    cf_nccl_jobs_run(job);
    wait_briefly(comm);
    return ncclSuccess;
}

ncclResult_t pncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window)
{
    static const char function[] = "ncclCommWindowDeregister";
    struct ncclWindow_vidmem copy;
    ncclResult_t result;

    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    result = window ? look_up(comm, function, window, true, &copy) : ncclSuccess;
    if (window && result == ncclSuccess)
        result = deregister(comm, copy.region);
    cf_nccl_comm_drop(comm);
    return result;
}
CF_NCCL_EXPORT(ncclCommWindowDeregister);

ncclResult_t pncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **buffer)
{
    static const char function[] = "ncclWinGetUserPtr";
    struct ncclWindow_vidmem copy;
    ncclResult_t result;

    if (!buffer)
        return cf_nccl_fail_null(function, "the place for the answer");
    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    result = look_up(comm, function, window, false, &copy);
    cf_nccl_comm_drop(comm);
    if (result == ncclSuccess)
        *buffer = copy.buffer;
    return result;
}
CF_NCCL_EXPORT(ncclWinGetUserPtr);
