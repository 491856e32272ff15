#include "adapters/nccl/group.h"

#include <stdlib.h>

struct job_list {
    struct cf_nccl_job *first;
    struct cf_nccl_job *last;
};

struct group {
    unsigned depth;
    ncclResult_t result;
    struct cf_nccl_call *calls;
    size_t count;
    size_t capacity;
    struct job_list before;
    struct job_list after;
};

static _Thread_local struct group group;

bool cf_nccl_in_group(void)
{
    return group.depth > 0;
}

ncclResult_t cf_nccl_group_note(ncclResult_t result)
{
    if (cf_nccl_in_group())
        group.result = cf_nccl_first_error(group.result, result);
    return result;
}

static bool make_room(void)
{
    size_t capacity = group.capacity ? 2 * group.capacity : 4;
    struct cf_nccl_call *calls;

    if (group.count < group.capacity)
        return true;
    calls = realloc(group.calls, capacity * sizeof *calls);
    if (!calls)
        return false;
    group.calls = calls;
    group.capacity = capacity;
    return true;
}

ncclResult_t cf_nccl_submit_call(struct cf_nccl_call *call)
{
    ncclResult_t result;

    if (!cf_nccl_in_group()) {
        result = cf_nccl_launch(call, 1);
    } else if (make_room()) {
        group.calls[group.count++] = *call;
        return ncclSuccess;
    } else {
        result = cf_nccl_group_note(cf_nccl_comm_break(call->comm, cf_nccl_fail_memory()));
    }
    cf_nccl_comm_drop(call->comm);
    return result;
}

ncclResult_t cf_nccl_submit_job(const struct cf_nccl_job *wanted)
{
    struct job_list *list = wanted->after_calls ? &group.after : &group.before;
    struct cf_nccl_job *job = cf_nccl_job_create(wanted);

    if (!job)
        return cf_nccl_group_note(ncclSystemError);
    if (!cf_nccl_in_group())
        return cf_nccl_jobs_run(job);
    *(list->last ? &list->last->next : &list->first) = job;
    list->last = job;
    return ncclSuccess;
}

ncclResult_t pncclGroupStart(void)
{
    group.depth++;
    return ncclSuccess;
}
CF_NCCL_EXPORT(ncclGroupStart);

/* One error stops nothing else, since the peers count on all of it. */
static ncclResult_t end(const char *function, bool launches)
{
    struct group ended = group;
    ncclResult_t result = ended.result;

    if (!cf_nccl_in_group())
        return cf_nccl_fail(ncclInvalidUsage, "%s: this thread has not called ncclGroupStart",
                            function);
    if (--group.depth > 0)
        return ncclSuccess;
    group = (struct group){0};
    result = cf_nccl_first_error(result, cf_nccl_jobs_run(ended.before.first));
    if (launches && ended.count > 0)
        result = cf_nccl_first_error(result, cf_nccl_launch(ended.calls, ended.count));
    for (size_t i = 0; i < ended.count; i++)
        cf_nccl_comm_drop(ended.calls[i].comm);
    free(ended.calls);
    return cf_nccl_first_error(result, cf_nccl_jobs_run(ended.after.first));
}

ncclResult_t pncclGroupEnd(void)
{
    return end("ncclGroupEnd", true);
}
CF_NCCL_EXPORT(ncclGroupEnd);

/* The caller means its calls not to run, and takes the group for ended whatever this returns. */
ncclResult_t pncclGroupSimulateEnd(ncclSimInfo_t *info)
{
    (void)info;
    end("ncclGroupSimulateEnd", false);
    return cf_nccl_fail(ncclInvalidUsage, "ncclGroupSimulateEnd is not supported by Collforge: the "
                                          "group has ended, and its calls were dropped");
}
CF_NCCL_EXPORT(ncclGroupSimulateEnd);
