#include "adapters/nccl/init.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(ncclUniqueId) == sizeof(cf_unique_id), "one holds the other");

static ncclResult_t create_id(ncclUniqueId *id, const char *function)
{
    cf_unique_id made;
    cf_status status;

    if (!id)
        return cf_nccl_fail_null(function, "the id");
    status = cf_unique_id_create(&made);
    if (status == CF_OK)
        memcpy(id, &made, sizeof made);
    return cf_nccl_check(status);
}

ncclResult_t pncclGetUniqueId(ncclUniqueId *id)
{
    return create_id(id, "ncclGetUniqueId");
}
CF_NCCL_EXPORT(ncclGetUniqueId);

/* Any rank may ask, but an id must come from the node of rank 0. */
ncclResult_t pncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id)
{
    static const char function[] = "ncclCommGetUniqueId";
    bool borrows;

    if (!cf_nccl_comm_find(comm, function))
        return ncclInvalidArgument;
    pthread_mutex_lock(&comm->lock);
    borrows = id && comm->spare_ids && cf_comm_node(comm->inner, comm->rank) > 0;
    if (borrows)
        memcpy(id, &comm->spare_ids[0], sizeof *id);
    pthread_mutex_unlock(&comm->lock);
    cf_nccl_comm_drop(comm);
    return borrows ? ncclSuccess : create_id(id, function);
}
CF_NCCL_EXPORT(ncclCommGetUniqueId);

ncclResult_t cf_nccl_read_config(const ncclConfig_t *config, const char *function, bool *blocking)
{
    const char *setting = getenv("NCCL_COMM_BLOCKING");

    if (config && config->magic != NCCL_API_MAGIC)
        return cf_nccl_fail(ncclInvalidArgument, "%s: the config lacks NCCL_CONFIG_INITIALIZER",
                            function);
    if (config && config->blocking != NCCL_CONFIG_UNDEF_INT && (unsigned)config->blocking > 1)
        return cf_nccl_fail(ncclInvalidArgument, "%s: the config's blocking is %d: give 0 or 1",
                            function, config->blocking);
    if (config)
        *blocking = config->blocking != 0;
    if (setting && (strcmp(setting, "0") == 0 || strcmp(setting, "1") == 0))
        *blocking = *setting == '1';
    return ncclSuccess;
}

/* A shrink can count neither on the ranks that it drops nor on the communicator, so its id is
 * agreed now. */
static cf_status gather_spare_ids(struct ncclComm *comm)
{
    cf_unique_id *ids = calloc((size_t)cf_comm_size(comm->inner), sizeof *ids);
    cf_unique_id own = {0};
    cf_status status;

    /* Init need not fail for either: that is left to a shrink, if one comes. */
    if (cf_unique_id_create(&own) == CF_OK)
        cf_unique_id_reserve(&own, &comm->spare_port);
    status = cf_allgather(comm->inner, &own, ids, sizeof own, CF_U8, CF_MEMORY_HOST, NULL);
    if (status != CF_OK) {
        free(ids);
        return status == CF_ERROR_NOT_BUILT ? CF_OK : status;
    }
    pthread_mutex_lock(&comm->lock);
    comm->spare_ids = ids;
    pthread_mutex_unlock(&comm->lock);
    return CF_OK;
}

static ncclResult_t adopt(struct ncclComm *comm, cf_comm *inner)
{
    ncclResult_t result;

    pthread_mutex_lock(&comm->lock);
    comm->inner = inner;
    comm->rank = cf_comm_rank(inner);
    comm->ranks = cf_comm_size(inner);
    pthread_mutex_unlock(&comm->lock);
    result = cf_nccl_check(gather_spare_ids(comm));
    if (result == ncclSuccess)
        return ncclSuccess;
    pthread_mutex_lock(&comm->lock);
    comm->inner = NULL;
    pthread_mutex_unlock(&comm->lock);
    cf_comm_destroy(inner);
    return result;
}

ncclResult_t cf_nccl_make_child(struct cf_nccl_job *job,
                                cf_status (*make)(struct cf_nccl_job *, const cf_comm_config *,
                                                  cf_comm **))
{
    struct ncclComm *child = job->child;
    cf_comm_config config = cf_nccl_comm_config(child);
    struct cf_nccl_visit visit;
    /* With no context, the runtime opens the driver of its choice and takes the primary one. */
    bool entered = child->gpu.context && cf_nccl_gpu_enter(child->gpu, &visit) == ncclSuccess;
    cf_comm *inner = NULL;
    cf_status status;

    child->parent = job->comm ? job->comm : job->watched;
    /* A revoked parent can still be split or shrunk. */
    child->parent_stops = CF_NCCL_STOP_FINAL;
    if (job->comm && !cf_nccl_comm_is_stopped(job->comm))
        child->parent_stops |= CF_NCCL_STOP_WANTED;
    status = make(job, &config, &inner);
    child->parent = NULL;
    if (entered)
        cf_nccl_gpu_leave(&visit);
    if (status == CF_OK)
        return adopt(child, inner);
    if (!cf_nccl_comm_is_stopped(child))
        return cf_nccl_check(status);
    cf_nccl_message_set("%s: the communicator was aborted", job->function);
    return ncclRemoteError;
}

static cf_status join_by_id(struct cf_nccl_job *job, const cf_comm_config *config, cf_comm **inner)
{
    return cf_comm_init(&job->id, job->child->rank, job->child->ranks, config, inner);
}

ncclResult_t cf_nccl_join(struct cf_nccl_job *job)
{
    return cf_nccl_make_child(job, join_by_id);
}

ncclResult_t cf_nccl_submit_init(struct cf_nccl_job *job, ncclComm_t *made)
{
    struct ncclComm *child = job->child;
    ncclResult_t result;

    if (!child) {
        if (job->comm)
            cf_nccl_comm_drop(job->comm);
        return cf_nccl_group_note(cf_nccl_fail_memory());
    }
    /* From now on, another thread can abort it. */
    __atomic_store_n(made, child, __ATOMIC_RELEASE);
    cf_nccl_comm_hold(child);
    result = cf_nccl_submit_job(job);
    if (result != ncclSuccess && result != ncclInProgress) {
        __atomic_store_n(made, NULL, __ATOMIC_RELEASE);
        cf_nccl_comm_unlist(child);
    }
    cf_nccl_comm_drop(child);
    return result;
}

struct seat {
    struct cf_nccl_gpu gpu;
    int rank;
    int ranks;
    const ncclUniqueId *id;
};

static ncclResult_t init(const char *function, struct seat seat, bool blocking, ncclComm_t *made)
{
    struct cf_nccl_job job = {function, cf_nccl_join, .in_background = !blocking};

    if (!made)
        return cf_nccl_group_note(cf_nccl_fail_null(function, "the place for the communicator"));
    *made = NULL;
    if (seat.rank < 0 || seat.rank >= seat.ranks)
        return cf_nccl_group_note(cf_nccl_fail(ncclInvalidArgument,
                                               "%s: there is no rank %d among %d", function,
                                               seat.rank, seat.ranks));
    memcpy(&job.id, seat.id, sizeof job.id);
    job.child = cf_nccl_comm_create(seat.gpu, blocking, seat.rank, seat.ranks);
    return cf_nccl_submit_init(&job, made);
}

ncclResult_t cf_nccl_init_rank(const char *function, const ncclUniqueId *id, int rank, int ranks,
                               const ncclConfig_t *config, ncclComm_t *made)
{
    bool blocking = true;
    ncclResult_t result = id ? cf_nccl_read_config(config, function, &blocking)
                             : cf_nccl_fail_null(function, "the id");

    if (result == ncclSuccess)
        return init(function, (struct seat){cf_nccl_gpu_current(), rank, ranks, id}, blocking,
                    made);
    if (made)
        *made = NULL;
    return cf_nccl_group_note(result);
}

ncclResult_t pncclCommInitRank(ncclComm_t *made, int ranks, ncclUniqueId id, int rank)
{
    return init("ncclCommInitRank", (struct seat){cf_nccl_gpu_current(), rank, ranks, &id}, true,
                made);
}
CF_NCCL_EXPORT(ncclCommInitRank);

ncclResult_t pncclCommInitRankConfig(ncclComm_t *made, int ranks, ncclUniqueId id, int rank,
                                     ncclConfig_t *config)
{
    return cf_nccl_init_rank("ncclCommInitRankConfig", &id, rank, ranks, config, made);
}
CF_NCCL_EXPORT(ncclCommInitRankConfig);

/* One id serves any number of ranks, and NCCL has rank 0 make the first. */
ncclResult_t pncclCommInitRankScalable(ncclComm_t *made, int ranks, int rank, int id_count,
                                       ncclUniqueId *ids, ncclConfig_t *config)
{
    return cf_nccl_init_rank("ncclCommInitRankScalable", id_count > 0 ? ids : NULL, rank, ranks,
                             config, made);
}
CF_NCCL_EXPORT(ncclCommInitRankScalable);

static void abort_all(ncclComm_t *comms, int count)
{
    pncclGroupStart();
    for (int i = 0; i < count; i++) {
        pncclCommAbort(comms[i]);
        comms[i] = NULL;
    }
    pncclGroupEnd();
}

ncclResult_t pncclCommInitAll(ncclComm_t *made, int ranks, const int *devices)
{
    static const char function[] = "ncclCommInitAll";
    ncclUniqueId id;
    ncclResult_t result;

    if (!made)
        return cf_nccl_fail_null(function, "the place for the communicators");
    if (ranks < 1)
        return cf_nccl_fail(ncclInvalidArgument, "%s: there are %d devices", function, ranks);
    for (int rank = 0; devices && rank < ranks; rank++)
        if (devices[rank] < 0)
            return cf_nccl_fail(ncclInvalidArgument, "%s: there is no GPU %d", function,
                                devices[rank]);
    result = create_id(&id, function);
    if (result != ncclSuccess)
        return result;
    pncclGroupStart();
    for (int rank = 0; rank < ranks; rank++)
        init(function, (struct seat){{.device = devices ? devices[rank] : rank}, rank, ranks, &id},
             true, &made[rank]);
    result = pncclGroupEnd();
    if (result != ncclSuccess)
        abort_all(made, ranks);
    return result;
}
CF_NCCL_EXPORT(ncclCommInitAll);
