/* Making communicators. Every step carries each rank's status, so that all fail together. */
#include <stdlib.h>
#include <string.h>

#include <collforge/version.h>

#include "base/text.h"
#include "runtime/communicator.h"
#include "runtime/fork.h"
#include "runtime/reduce/reduce.h"

/* For telling the other ranks that this one's settings are wrong. */
#define FALLBACK_TIMEOUT_NS (30 * CF_SECOND)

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
    memcpy(config, given, cf_smaller(given->size, sizeof *config));
    return CF_OK;
}

cf_status cf_wishes_read(const cf_comm_config *config, struct cf_wishes *wishes)
{
    const cf_comm_config *own = &wishes->config;
    cf_status status = cf_settings_read(CF_SETTINGS_RUNTIME, &wishes->settings);
    cf_status config_status = read_config(config, &wishes->config);
    uint64_t timeout_ns = wishes->settings.timeout_ns;

    wishes->descent = NULL;
    if (own->host_id && *own->host_id)
        wishes->settings.host_id = own->host_id;
    if (own->timeout > 0)
        timeout_ns = cf_seconds_to_ns(own->timeout);
    wishes->patience = (struct cf_patience){timeout_ns ? timeout_ns : FALLBACK_TIMEOUT_NS,
                                            own->progress, own->progress_context, own->cancel};
    return config_status != CF_OK ? config_status : status;
}

/* An index must mean the same op on every rank, and a size the same algorithm. */
static cf_status compare_ops(cf_comm *comm, const struct cf_job *job)
{
    static const int first = 0;
    char own[CF_EXCHANGE_MAX] = "";
    char theirs[CF_EXCHANGE_MAX];
    struct cf_exchange exchange = {own, theirs, sizeof own, .from = &first, .from_count = 1};
    cf_status status = cf_modules_list(&comm->modules);

    if (status == CF_OK)
        status = cf_modules_set_switch_points(&comm->modules, job->settings->switch_points,
                                              job->layout->ranks);
    cf_modules_describe(&comm->modules, own, sizeof own);
    status = cf_bootstrap_exchange(job->world, status, &exchange);
    if (status == CF_OK && strncmp(own, theirs, sizeof own) != 0)
        status = cf_fail(CF_ERROR_MISMATCH,
                         "has the ops and switch points %.800s but rank 0 has %.800s: load the "
                         "same ops, with the same COLLFORGE_SWITCH_POINTS, on every rank",
                         own, theirs);
    return cf_bootstrap_agree(job->world, status);
}

static void log_result(const cf_comm *comm)
{
    const struct cf_layout *layout = &comm->layout;

    cf_log(CF_LOG_INFO,
           "rank %d of %d, local rank %d of %d on node %d of %d: host memory by %s and %s, with "
           "%zu MiB shared",
           layout->rank, layout->ranks, layout->local_rank, layout->local_ranks, layout->node,
           layout->nodes, cf_comm_transport(comm, CF_MEMORY_HOST), cf_reduce_flavour(),
           comm->flow.segment.bytes >> 20);
    if (comm->path != CF_PATH_NONE)
        cf_log(CF_LOG_INFO,
               "rank %d on GPU %d (%s): GPU memory by %s, up to %u blocks, %zu MiB of scratch",
               layout->rank, comm->gpu.device, comm->gpu.name,
               cf_comm_transport(comm, CF_MEMORY_GPU), comm->limits.max_blocks,
               comm->window.stride >> 20);
}

static cf_status set_up(cf_comm *comm, struct cf_bootstrap *world, const struct cf_wishes *wishes)
{
    struct cf_job job = {world, &comm->layout, &wishes->settings};
    struct cf_visit visit;
    cf_status status = cf_layout_make(&comm->layout, world);

    comm->proven_address = cf_job_proven_address(&job);
    if (status == CF_OK)
        status = compare_ops(comm, &job);
    if (status != CF_OK)
        return status;
    status = cf_bootstrap_join_node(&comm->bootstrap, world, job.layout, &comm->bootstrap_patience);
    if (status == CF_OK)
        status = cf_flow_open(&comm->flow, job.layout, &comm->bootstrap);
    status = cf_comm_open_gpu(comm, &job, wishes->config.device, status);
    if (status != CF_OK)
        return status;

    visit = cf_gpu_enter(&comm->gpu);
    status = cf_flow_connect(&comm->flow, &job, comm->path == CF_PATH_NONE ? NULL : &comm->gpu);
    if (status == CF_OK)
        status = cf_bootstrap_agree(
            world, cf_watchdog_start(&comm->watchdog, &comm->flow, cf_comm_report(comm)));
    if (status == CF_OK && comm->path != CF_PATH_NONE)
        status = cf_comm_start_gpu(comm, world);
    cf_gpu_leave(&comm->gpu, visit);
    comm->bootstrap_patience.cancel = &cf_flow_alarm(&comm->flow)->broken;
    return status;
}

static cf_comm *create(const struct cf_wishes *wishes, int ranks)
{
    cf_comm *comm = calloc(1, sizeof *comm);
    cf_part *parts = calloc((size_t)ranks, sizeof *parts);
    size_t most_legs = cf_pairwise_max_legs(ranks);
    cf_leg *legs = malloc(most_legs * (sizeof *legs + sizeof *comm->leg_keys));
    char *host_id = wishes->settings.host_id ? strdup(wishes->settings.host_id) : NULL;

    if (!comm || !parts || !legs || (wishes->settings.host_id && !host_id)) {
        free(host_id);
        free(legs);
        free(parts);
        free(comm);
        return NULL;
    }
    comm->parts = parts;
    comm->host_id = host_id;
    comm->descent = wishes->descent;
    comm->legs = legs;
    comm->leg_keys = (uint64_t *)(legs + most_legs);
    pthread_mutex_init(&comm->lock, NULL);
    comm->forks = cf_fork_watch();
    comm->patience = wishes->patience;
    comm->patience.progress = wishes->config.progress;
    comm->patience.context = wishes->config.progress_context;
    comm->bootstrap_patience = wishes->patience;
    return comm;
}

cf_status cf_comm_join(const struct cf_id *id, int rank, int ranks, const struct cf_wishes *wishes,
                       cf_status own, cf_comm **comm)
{
    struct cf_bootstrap world;
    char cause[CF_MESSAGE_MAX];
    cf_comm *made;
    cf_status status;

    *comm = NULL;
    if (rank < 0 || rank >= ranks)
        return cf_fail(CF_ERROR_ARGUMENT, "there is no rank %d among %d: ranks are numbered from 0",
                       rank, ranks);
    if (ranks > CF_MAX_JOB_RANKS)
        return cf_fail(CF_ERROR_UNSUPPORTED, "%d ranks are too many: a job takes up to %d", ranks,
                       CF_MAX_JOB_RANKS);
    made = create(wishes, ranks);
    if (!made && own == CF_OK)
        own = cf_fail_memory();
    status = cf_bootstrap_join(&world, id, rank, ranks, &wishes->settings, &wishes->patience, own);
    if (status == CF_OK)
        status = made ? set_up(made, &world, wishes) : own;
    cf_bootstrap_close(&world);
    /* After a failure too: a destroy that cannot wait for the test kernel must keep its memory. */
    if (made)
        made->patience.cancel = NULL;
    if (status == CF_OK) {
        made->bootstrap_patience.progress = made->patience.progress;
        made->bootstrap_patience.context = made->patience.context;
        made->descent = NULL;
        log_result(made);
        *comm = made;
        return CF_OK;
    }
    cf_error_copy(cause, sizeof cause);
    cf_comm_destroy(made);
    return cf_fail(status, "%s", cause);
}

cf_status cf_comm_init(const cf_unique_id *id, int rank, int ranks, const cf_comm_config *config,
                       cf_comm **comm)
{
    struct cf_wishes wishes;
    struct cf_id fields;
    cf_status status;

    if (comm)
        *comm = NULL;
    if (!id || !comm)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_comm_init: %s is NULL", id ? "comm" : "id");
    status = cf_id_read(id, &fields);
    if (status != CF_OK)
        return status;
    status = cf_wishes_read(config, &wishes);
    return cf_comm_join(&fields, rank, ranks, &wishes, status, comm);
}
