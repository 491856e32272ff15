/* What a communicator tells of itself, and its end. */
#include <stdlib.h>
#include <string.h>

#include <collforge/version.h>

#include "runtime/fork.h"
#include "runtime/region.h"

const char *cf_version(void)
{
    return CF_VERSION_STRING;
}

cf_status cf_comm_result(cf_comm *comm, cf_status status)
{
    if (status == CF_OK)
        return CF_OK;
    pthread_mutex_lock(&comm->lock);
    cf_error_copy(comm->error, sizeof comm->error);
    pthread_mutex_unlock(&comm->lock);
    return status;
}

cf_status cf_comm_usable(const cf_comm *comm, const char *function)
{
    if (!comm)
        return cf_fail(CF_ERROR_ARGUMENT, "%s: the communicator is NULL", function);
    if (comm->forks != cf_fork_count())
        return cf_fail(CF_ERROR_ARGUMENT,
                       "%s: the communicator belongs to the process that forked this one: make a "
                       "new one here",
                       function);
    return CF_OK;
}

static void free_memory(cf_comm *comm)
{
    cf_regions_free(comm);
    cf_proxy_close(&comm->proxy);
    cf_flow_close(&comm->flow);
    cf_order_close(&comm->order);
    cf_window_close(&comm->window);
    cf_modules_free(&comm->modules);
    cf_gpu_close(&comm->gpu);
}

/* Returns the error that the calls have left. */
static cf_status wind_up(cf_comm *comm)
{
    cf_status status = cf_comm_drain(comm);
    bool stuck;

    /* Another thread may still be in the cf_comm_abort that ended those calls. */
    pthread_mutex_lock(&comm->lock);
    pthread_mutex_unlock(&comm->lock);
    if (status == CF_OK && comm->gpu.stream)
        status = cf_gpu_finish(&comm->gpu, &comm->patience);
    stuck = status == CF_ERROR_TIMEOUT || status == CF_ERROR_ABORTED;
    if (status != CF_OK)
        cf_comm_break(comm);
    else if (comm->flow.segment.hall)
        status = cf_comm_check(comm);
    cf_proxy_stop(&comm->proxy);
    cf_watchdog_stop(&comm->watchdog);
    cf_flow_leave(&comm->flow);
    if (!stuck) {
        free_memory(comm);
        return status;
    }
    /* A kernel may yet start, and needs its memory for long enough to see the abort. */
    cf_log(CF_LOG_WARN, "a call is still queued, so the memory that it may use is not freed");
    comm->gpu.retained = false;
    return status;
}

cf_status cf_comm_destroy(cf_comm *comm)
{
    struct cf_visit visit;
    cf_status status;

    /* In a forked child, as from an exit handler, it is the parent's to destroy. */
    if (!comm || comm->forks != cf_fork_count())
        return CF_OK;
    visit = cf_gpu_enter(&comm->gpu);
    status = wind_up(comm);
    cf_gpu_leave(&comm->gpu, visit);
    cf_gpu_release(&comm->gpu);
    cf_bootstrap_close(&comm->bootstrap);
    free(comm->host_id);
    free(comm->legs);
    free(comm->parts);
    cf_layout_free(&comm->layout);
    pthread_mutex_destroy(&comm->lock);
    free(comm);
    return status;
}

int cf_comm_rank(const cf_comm *comm)
{
    return comm ? comm->layout.rank : -1;
}

int cf_comm_size(const cf_comm *comm)
{
    return comm ? comm->layout.ranks : -1;
}

int cf_comm_device(const cf_comm *comm)
{
    if (!comm)
        return -1;
    return comm->path == CF_PATH_NONE ? CF_DEVICE_NONE : comm->gpu.device;
}

int cf_comm_node(const cf_comm *comm, int rank)
{
    return comm && rank >= 0 && rank < comm->layout.ranks ? comm->layout.node_of[rank] : -1;
}

const char *cf_comm_transport(const cf_comm *comm, cf_memory memory)
{
    bool gpu = memory == CF_MEMORY_GPU;

    if (!comm || (gpu ? comm->path == CF_PATH_NONE : memory != CF_MEMORY_HOST))
        return NULL;
    if (comm->layout.nodes > 1)
        return cf_network_name(&comm->flow.network);
    return gpu && comm->path == CF_PATH_KERNELS ? "gpu" : "shm";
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
