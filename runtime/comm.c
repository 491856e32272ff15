/* Making and destroying communicators. */
#include <stdlib.h>
#include <string.h>

#include <collforge/version.h>

#include "runtime/bootstrap/layout.h"
#include "runtime/communicator.h"
#include "runtime/region.h"

/* For telling the other ranks that this one's settings are wrong. */
#define FALLBACK_TIMEOUT_NS (30 * CF_SECOND)

const char *cf_version(void)
{
    return CF_VERSION_STRING;
}

cf_status cf_comm_result(cf_comm *comm, cf_status status)
{
    if (status == CF_OK)
        return CF_OK;
    pthread_mutex_lock(&comm->lock);
    memcpy(comm->error, cf_last_error(), strlen(cf_last_error()) + 1);
    pthread_mutex_unlock(&comm->lock);
    return status;
}

cf_status cf_comm_fail_null(const char *function)
{
    return cf_fail(CF_ERROR_ARGUMENT, "%s: the communicator is NULL", function);
}

static cf_status read_config(const cf_comm_config *given, cf_comm_config *config)
{
    *config = (cf_comm_config)CF_COMM_CONFIG_INIT;
    if (!given)
        return CF_OK;
    if (given->size < offsetof(cf_comm_config, progress_context) + sizeof(void *))
        return cf_fail(CF_ERROR_ARGUMENT, "the config has no size: start from CF_COMM_CONFIG_INIT");
    for (size_t i = sizeof *config; i < given->size; i++)
        if (((const char *)given)[i] != 0)
            return cf_fail(CF_ERROR_UNSUPPORTED,
                           "the config sets a field that Collforge %s lacks: use a later release",
                           CF_VERSION_STRING);
    if (!(given->timeout >= 0))
        return cf_fail(CF_ERROR_ARGUMENT, "the config's timeout is %g: give seconds, or 0",
                       given->timeout);
    memcpy(config, given, given->size < sizeof *config ? given->size : sizeof *config);
    return CF_OK;
}

/* What can fail on one rank alone before it has met the others. */
static cf_status prepare(cf_comm *comm, const cf_comm_config *given, int rank,
                         struct cf_settings *settings)
{
    cf_comm_config config;
    cf_status status = read_config(given, &config);

    if (status == CF_OK)
        status = cf_settings_read(CF_SETTINGS_RUNTIME, settings);
    comm->patience =
        (struct cf_patience){FALLBACK_TIMEOUT_NS, config.progress, config.progress_context, NULL};
    if (status != CF_OK)
        return status;
    comm->patience.timeout_ns =
        config.timeout > 0 ? cf_seconds_to_ns(config.timeout) : settings->timeout_ns;
    status = cf_driver_open(settings->libcuda);
    if (status != CF_OK)
        return status;
    return cf_gpu_select(&comm->gpu, config.device, rank);
}

static void free_gpu_side(cf_comm *comm)
{
    cf_regions_free(comm);
    cf_order_close(&comm->order);
    cf_window_close(&comm->window);
    cf_modules_unload(&comm->modules);
    cf_gpu_close(&comm->gpu);
}

/* Returns the error that the calls have left. */
static cf_status tear_down(cf_comm *comm)
{
    cf_status status = CF_OK;

    if (comm->gpu.context) {
        struct cf_visit visit = cf_gpu_enter(&comm->gpu);

        if (comm->order.latest)
            status = cf_comm_drain(comm);
        /* Another thread may still be in the cf_comm_abort that ended those calls. */
        pthread_mutex_lock(&comm->lock);
        pthread_mutex_unlock(&comm->lock);
        if (status == CF_OK && comm->gpu.stream)
            status = cf_comm_leave(comm);
        if (status == CF_ERROR_TIMEOUT || status == CF_ERROR_ABORTED) {
            /* A kernel may yet start, and needs its memory for long enough to see the abort. */
            cf_comm_break(comm);
            cf_log(CF_LOG_WARN, "a call is still queued, so its GPU memory is not freed");
            comm->gpu.retained = false;
        } else {
            if (status == CF_OK && comm->gpu.pinned)
                status = cf_comm_check(comm);
            free_gpu_side(comm);
        }
        cf_gpu_leave(&comm->gpu, visit);
        cf_gpu_release(&comm->gpu);
    }
    cf_bootstrap_close(&comm->bootstrap);
    pthread_mutex_destroy(&comm->lock);
    free(comm);
    return status;
}

static cf_status check_arguments(const cf_unique_id *id, int rank, int ranks, cf_comm **result)
{
    if (!id || !result)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_comm_init: %s is NULL", id ? "comm" : "id");
    if (rank < 0 || rank >= ranks)
        return cf_fail(CF_ERROR_ARGUMENT, "there is no rank %d among %d: ranks are numbered from 0",
                       rank, ranks);
    if (ranks > CF_MAX_RANKS)
        return cf_fail(CF_ERROR_UNSUPPORTED, "%d ranks are too many: a node takes up to %d", ranks,
                       CF_MAX_RANKS);
    return CF_OK;
}

static cf_status join_one_node(cf_comm *comm, const struct cf_id *id, int rank, int ranks,
                               const struct cf_settings *settings, cf_status own)
{
    struct cf_bootstrap world;
    struct cf_layout layout = {0};
    cf_status status = cf_bootstrap_join(&world, id, rank, ranks, settings, &comm->patience, own);

    if (status == CF_OK)
        status = cf_layout_make(&layout, &world);
    if (status == CF_OK && layout.nodes > 1)
        status = cf_fail(CF_ERROR_UNSUPPORTED, "all ranks must run on one node");
    if (status == CF_OK)
        status =
            cf_bootstrap_join_node(&comm->bootstrap, &world, &layout, &comm->bootstrap_patience);
    cf_layout_free(&layout);
    cf_bootstrap_close(&world);
    return status;
}

cf_status cf_comm_init(const cf_unique_id *id, int rank, int ranks, const cf_comm_config *config,
                       cf_comm **comm)
{
    struct cf_settings settings = {0};
    struct cf_id fields;
    char cause[CF_MESSAGE_MAX];
    cf_comm *made;
    cf_status status = check_arguments(id, rank, ranks, comm);

    if (comm)
        *comm = NULL;
    if (status == CF_OK)
        status = cf_id_read(id, &fields);
    if (status != CF_OK)
        return status;
    made = calloc(1, sizeof *made);
    if (!made)
        return cf_fail_memory();

    pthread_mutex_init(&made->lock, NULL);
    status = prepare(made, config, rank, &settings);
    made->bootstrap_patience = made->patience;
    status = join_one_node(made, &fields, rank, ranks, &settings, status);
    if (status == CF_OK) {
        struct cf_visit visit = cf_gpu_enter(&made->gpu);

        status = cf_comm_set_up(made, &settings);
        cf_gpu_leave(&made->gpu, visit);
    }
    if (status == CF_OK) {
        *comm = made;
        return CF_OK;
    }
    memcpy(cause, cf_last_error(), strlen(cf_last_error()) + 1);
    tear_down(made);
    return cf_fail(status, "%s", cause);
}

cf_status cf_comm_destroy(cf_comm *comm)
{
    return comm ? tear_down(comm) : CF_OK;
}

int cf_comm_rank(const cf_comm *comm)
{
    return comm ? comm->bootstrap.rank : -1;
}

int cf_comm_size(const cf_comm *comm)
{
    return comm ? comm->bootstrap.ranks : -1;
}

int cf_comm_device(const cf_comm *comm)
{
    return comm ? comm->gpu.device : -1;
}

const char *cf_comm_error(const cf_comm *comm)
{
    /* A copy, since another thread's cf_comm_status may write the message at any time. */
    static _Thread_local char message[CF_MESSAGE_MAX];
    pthread_mutex_t *lock = comm ? (pthread_mutex_t *)&comm->lock : NULL;

    if (!comm)
        return cf_last_error();
    pthread_mutex_lock(lock);
    memcpy(message, comm->error, sizeof message);
    pthread_mutex_unlock(lock);
    return message;
}
