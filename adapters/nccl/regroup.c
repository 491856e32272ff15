/* Communicators that are made from another: split, shrink and grow. */
#include <string.h>

#include "adapters/nccl/end.h"
#include "adapters/nccl/init.h"

/* As a color, it fails a split on every rank. */
#define BAD_COLOR (-2)

static ncclResult_t read_request(const struct ncclComm *comm, const char *function,
                                 const ncclConfig_t *config, ncclComm_t *made, bool *blocking)
{
    *blocking = comm->blocking;
    if (!made)
        return cf_nccl_fail_null(function, "the place for the communicator");
    *made = NULL;
    return cf_nccl_read_config(config, function, blocking);
}

static cf_status split_off(struct cf_nccl_job *job, const cf_comm_config *config, cf_comm **inner)
{
    return cf_comm_split(job->comm->inner, job->split.color, job->split.key, config, inner);
}

static ncclResult_t split(struct cf_nccl_job *job)
{
    ncclResult_t result = cf_nccl_comm_check_open(job->comm, job->function);
    cf_comm *none;

    if (result != ncclSuccess)
        return result;
    return job->child ? cf_nccl_make_child(job, split_off)
                      : cf_nccl_check(split_off(job, NULL, &none));
}

/* All ranks of a revoked communicator, joined again without GPUs to be split in its place. */
struct reunion {
    const struct cf_nccl_job *job;
    cf_comm *comm;
    uint64_t cancel;
};

static void watch_for_abort(void *context)
{
    struct reunion *reunion = context;
    const struct cf_nccl_job *job = reunion->job;

    if (reunion->cancel ||
        !(__atomic_load_n(&job->comm->stopped, __ATOMIC_ACQUIRE) & CF_NCCL_STOP_FINAL ||
          (job->child && cf_nccl_comm_is_stopped(job->child))))
        return;
    reunion->cancel = 1;
    if (job->child)
        __atomic_fetch_or(&job->child->stopped, CF_NCCL_STOP_WANTED, __ATOMIC_RELEASE);
    if (reunion->comm)
        cf_comm_abort(reunion->comm);
}

static cf_status split_off_reunion(struct cf_nccl_job *job, const cf_comm_config *config,
                                   cf_comm **inner)
{
    const struct ncclComm *parent = job->comm;
    struct reunion reunion = {.job = job};
    cf_comm_config own = CF_COMM_CONFIG_INIT;
    cf_comm *joined;
    cf_status status;

    own.device = CF_DEVICE_NONE;
    own.progress = watch_for_abort;
    own.progress_context = &reunion;
    own.cancel = &reunion.cancel;
    status = cf_comm_init(&parent->spare_ids[0], parent->rank, parent->ranks, &own, &joined);
    if (status != CF_OK)
        return status;
    reunion.comm = joined;
    status = cf_comm_split(joined, job->split.color, job->split.key, config, inner);
    reunion.comm = NULL;
    cf_comm_destroy(joined);
    return status;
}

static ncclResult_t split_revoked(struct cf_nccl_job *job)
{
    cf_comm *none;

    if (!job->comm->spare_ids)
        return cf_nccl_comm_check_open(job->comm, job->function);
    return job->child ? cf_nccl_make_child(job, split_off_reunion)
                      : cf_nccl_check(split_off_reunion(job, NULL, &none));
}

ncclResult_t pncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *made,
                            ncclConfig_t *config)
{
    struct cf_nccl_job job = {"ncclCommSplit", split, comm, .split = {color, key}};
    bool blocking;
    ncclResult_t result;

    if (!cf_nccl_comm_find(comm, job.function))
        return cf_nccl_group_note(ncclInvalidArgument);
    if (cf_nccl_comm_is_stopped(comm))
        job.run = split_revoked;
    job.in_background = !comm->blocking;
    result = cf_nccl_group_note(read_request(comm, job.function, config, made, &blocking));
    if (result == ncclSuccess && color != NCCL_SPLIT_NOCOLOR) {
        /* NCCL takes negative ones in spite of its manual, and callers pass hashes. */
        job.split.color = (int)((unsigned)color & INT_MAX);
        job.child = cf_nccl_comm_create(comm->gpu, blocking, -1, -1);
        return cf_nccl_submit_init(&job, made);
    }
    job.split.color = result == ncclSuccess ? CF_NO_COLOR : BAD_COLOR;
    return cf_nccl_first_error(result, cf_nccl_submit_job(&job));
}
CF_NCCL_EXPORT(ncclCommSplit);

struct survivors {
    int count;
    int first; /* as the parent numbers them */
    int own;   /* as the child does; -1 if this rank is excluded */
};

static bool contains(const int *ranks, int count, int rank)
{
    for (int i = 0; i < count; i++)
        if (ranks[i] == rank)
            return true;
    return false;
}

/* Under the lock. */
static ncclResult_t plan_shrink(const struct ncclComm *comm, const int *excluded, int count,
                                struct survivors *survivors, cf_unique_id *id)
{
    *survivors = (struct survivors){.own = -1};
    if (!comm->spare_ids)
        return cf_nccl_fail(ncclInvalidUsage, "ncclCommShrink: the communicator's init has not "
                                              "succeeded, or the package lacks allgather");
    if (!excluded || count < 1)
        return cf_nccl_fail(ncclInvalidArgument, "ncclCommShrink: no rank is excluded");
    for (int rank = 0; rank < comm->ranks; rank++) {
        if (contains(excluded, count, rank))
            continue;
        if (survivors->count == 0)
            survivors->first = rank;
        if (rank == comm->rank)
            survivors->own = survivors->count;
        survivors->count++;
    }
    if (survivors->own < 0 || survivors->count + count != comm->ranks)
        return cf_nccl_fail(ncclInvalidArgument,
                            "ncclCommShrink: exclude ranks from 0 to %d, each once, and call it "
                            "only on the others",
                            comm->ranks - 1);
    *id = comm->spare_ids[survivors->first];
    return ncclSuccess;
}

static ncclResult_t shrink(struct ncclComm *comm, const int *excluded, int count, ncclComm_t *made,
                           const ncclConfig_t *config, int flags)
{
    struct cf_nccl_job job = {.function = "ncclCommShrink", .run = cf_nccl_join};
    struct survivors survivors;
    bool blocking;
    ncclResult_t result = read_request(comm, job.function, config, made, &blocking);

    if (result != ncclSuccess)
        return result;
    pthread_mutex_lock(&comm->lock);
    result = plan_shrink(comm, excluded, count, &survivors, &job.id);
    pthread_mutex_unlock(&comm->lock);
    if (result != ncclSuccess)
        return result;
    if (flags & NCCL_SHRINK_ABORT)
        cf_nccl_comm_stop(comm);
    job.child = cf_nccl_comm_create(comm->gpu, blocking, survivors.own, survivors.count);
    job.in_background = !blocking;
    /* One in the background outlasts the parent, as its caller has the new handle to abort. */
    if (job.child && blocking) {
        cf_nccl_comm_hold(comm);
        job.watched = comm;
    }
    return cf_nccl_submit_init(&job, made);
}

ncclResult_t pncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *made,
                             ncclConfig_t *config, int flags)
{
    ncclResult_t result;

    if (!cf_nccl_comm_find(comm, "ncclCommShrink"))
        return cf_nccl_group_note(ncclInvalidArgument);
    result = shrink(comm, excluded, count, made, config, flags);
    cf_nccl_comm_drop(comm);
    return cf_nccl_group_note(result);
}
CF_NCCL_EXPORT(ncclCommShrink);

/* The old ranks do not know which of them has the id. The others have zeros. */
static ncclResult_t grow(struct cf_nccl_job *job)
{
    struct ncclComm *comm = job->comm;
    ncclResult_t result = cf_nccl_comm_check_open(comm, job->function);

    if (result == ncclSuccess)
        result =
            cf_nccl_comm_settle(comm, cf_allreduce(comm->inner, &job->id, &job->id, sizeof job->id,
                                                   CF_U8, CF_MAX, CF_MEMORY_HOST, NULL));
    return result == ncclSuccess ? cf_nccl_join(job) : result;
}

ncclResult_t pncclCommGrow(ncclComm_t comm, int ranks, const ncclUniqueId *id, int rank,
                           ncclComm_t *made, ncclConfig_t *config)
{
    struct cf_nccl_job job = {"ncclCommGrow", grow, comm, .id = {{0}}};
    bool blocking;
    ncclResult_t result;

    if (!comm)
        return cf_nccl_init_rank(job.function, id, rank, ranks, config, made);
    if (!cf_nccl_comm_find(comm, job.function))
        return cf_nccl_group_note(ncclInvalidArgument);
    result = read_request(comm, job.function, config, made, &blocking);
    if (result == ncclSuccess)
        result = pncclCommUserRank(comm, &rank);
    if (result != ncclSuccess) {
        cf_nccl_comm_drop(comm);
        return cf_nccl_group_note(result);
    }
    if (id)
        memcpy(&job.id, id, sizeof job.id);
    job.child = cf_nccl_comm_create(comm->gpu, blocking, rank, ranks);
    job.in_background = !blocking;
    return cf_nccl_submit_init(&job, made);
}
CF_NCCL_EXPORT(ncclCommGrow);
