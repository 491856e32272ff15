#include "tools/doctor/collective.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "runtime/gpu/gpu.h"
#include "tools/doctor/apart.h"
#include "tools/doctor/library.h"

enum {
    /* Elements, for the algorithm of small calls and for that of large ones. */
    FEW = 5,
    MANY = (1 << 19) + 3,
    WEIGHTS = 7,
    PERIOD = 251
};

/* The library's own timeout comes first, since it can say whom it waited for. */
#define GRACE_NS (2 * CF_SECOND)

struct rank {
    const struct cf_node *node;
    struct cf_place place;
    struct cf_check *check;
    cf_comm *comm;
    struct cf_gpu gpu;
    CUdeviceptr buffer;
};

static cf_status passed_on(const struct rank *rank, cf_status status)
{
    return status == CF_OK ? CF_OK : cf_fail(status, "%s", cf_library.comm_error(rank->comm));
}

static cf_status sum(const struct rank *rank, void *data, size_t count, cf_memory memory)
{
    cf_status status = cf_library.allreduce(rank->comm, data, data, count, CF_I32, CF_SUM, memory,
                                            memory == CF_MEMORY_GPU ? rank->gpu.stream : NULL);

    return passed_on(rank, status == CF_OK ? cf_library.comm_sync(rank->comm) : status);
}

static cf_status finish_copy(const struct rank *rank, CUresult started)
{
    struct cf_patience patience = {.timeout_ns = rank->node->patience_ns};
    cf_status status = cf_driver_check(started, "copy between host and GPU");

    return status == CF_OK ? cf_gpu_finish(&rank->gpu, &patience) : status;
}

static cf_status sum_on_gpu(const struct rank *rank, int32_t *data, size_t count)
{
    size_t bytes = count * sizeof *data;
    cf_status status =
        finish_copy(rank, cf_cu.copy_to_gpu(rank->buffer, data, bytes, rank->gpu.stream));

    /* A barrier: a rank's waiting kernel may hold up another's driver calls on the same GPU. */
    if (status == CF_OK)
        status = sum(rank, &(int32_t){0}, 1, CF_MEMORY_HOST);
    if (status == CF_OK)
        status = sum(rank, (void *)(uintptr_t)rank->buffer, count, CF_MEMORY_GPU);
    if (status == CF_OK)
        status = finish_copy(rank, cf_cu.copy_to_host(data, rank->buffer, bytes, rank->gpu.stream));
    return status;
}

static cf_status sum_and_compare(const struct rank *rank, int32_t *data, size_t count)
{
    int32_t total = 0;
    cf_status status;

    for (int other = 0; other < rank->place.ranks; other++)
        total += other % WEIGHTS + 1;
    for (size_t i = 0; i < count; i++)
        data[i] = (rank->place.rank % WEIGHTS + 1) * (int32_t)(i % PERIOD + 1);
    status = rank->buffer ? sum_on_gpu(rank, data, count) : sum(rank, data, count, CF_MEMORY_HOST);
    for (size_t i = 0; status == CF_OK && i < count; i++)
        if (data[i] != total * (int32_t)(i % PERIOD + 1))
            return cf_fail(CF_ERROR_SYSTEM,
                           "the result is wrong, with %d for %d in element %zu of %zu: look for "
                           "memory errors in dmesg, and report this if there are none",
                           data[i], total * (int32_t)(i % PERIOD + 1), i, count);
    return status;
}

/* The library has opened the driver, so this finds the same one. The child's end frees it all. */
static cf_status open_gpu(struct rank *rank)
{
    cf_status status = cf_driver_open(rank->node->settings.libcuda, &(bool){false});

    if (status == CF_OK)
        status = cf_gpu_select(&rank->gpu, cf_library.comm_device(rank->comm), 0);
    if (status != CF_OK)
        return status;
    cf_gpu_enter(&rank->gpu);
    status = cf_gpu_open(&rank->gpu);
    if (status != CF_OK)
        return status;
    return cf_driver_check(cf_cu.alloc(&rank->buffer, MANY * sizeof(int32_t)),
                           "allocate GPU memory");
}

static cf_status run_calls(struct rank *rank)
{
    int32_t *data = malloc(MANY * sizeof *data);
    cf_status status = data ? CF_OK : cf_fail_memory();

    if (status == CF_OK && rank->place.device != CF_DEVICE_NONE)
        status = cf_library.comm_device(rank->comm) == CF_DEVICE_NONE
                     ? sum(rank, data, 1, CF_MEMORY_GPU) /* is refused, with the reason */
                     : open_gpu(rank);
    if (status == CF_OK)
        status = sum_and_compare(rank, data, FEW);
    if (status == CF_OK)
        status = sum_and_compare(rank, data, MANY);
    free(data);
    return status;
}

/* The first failure is the cause of the others. */
static void record(struct cf_check *check, const char *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    if (check->outcome != CF_FAILED)
        snprintf(check->error, sizeof check->error, "%s", error);
    check->outcome = CF_FAILED;
    pthread_mutex_unlock(&lock);
}

static void *run_rank(void *context)
{
    struct rank *rank = context;
    const struct cf_place *place = &rank->place;
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    const char *transport;

    config.device = place->device;
    config.timeout = cf_seconds(rank->node->patience_ns);
    if (cf_library.comm_init(&place->id, place->rank, place->ranks, &config, &rank->comm) !=
        CF_OK) {
        record(rank->check, cf_library.last_error());
        return NULL;
    }
    transport = cf_library.comm_transport(
        rank->comm, place->device == CF_DEVICE_NONE ? CF_MEMORY_HOST : CF_MEMORY_GPU);
    if (place->rank == 0 && transport)
        snprintf(rank->check->transport, sizeof rank->check->transport, "%s", transport);
    if (cf_library.allreduce && run_calls(rank) != CF_OK) {
        record(rank->check, cf_last_error());
        cf_library.comm_abort(rank->comm);
    } else if (cf_library.comm_destroy(rank->comm) != CF_OK) {
        record(rank->check, cf_library.last_error());
    }
    return NULL;
}

static void run_alone(void *context)
{
    run_rank(context);
}

static void run_pair(void *context)
{
    struct rank *first = context;
    struct rank second;
    pthread_t thread;

    /* Each rank's stream needs a hardware queue of its own. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
    if (cf_library.unique_id_create(&first->place.id) != CF_OK) {
        record(first->check, cf_library.last_error());
        return;
    }
    second = *first;
    second.place.rank = 1;
    if (pthread_create(&thread, NULL, run_rank, &second) != 0) {
        record(first->check, "no thread can be started: raise `ulimit -u`");
        return;
    }
    run_rank(first);
    pthread_join(thread, NULL);
}

static struct cf_apart start_pair(const struct cf_node *node, int device, struct cf_check *check)
{
    struct rank rank = {node, {.ranks = 2, .device = device}, .check = check};

    return cf_apart_start(run_pair, &rank, cf_node_is_silent(node));
}

static void finish(const struct cf_node *node, struct cf_apart apart, struct cf_check *check)
{
    uint64_t timeout_ns = cf_smaller(node->patience_ns, UINT64_MAX - GRACE_NS) + GRACE_NS;

    if (cf_apart_finish(apart, timeout_ns) != CF_OK) {
        cf_error_set("it %s: look in dmesg, and run again with COLLFORGE_LOG=debug",
                     cf_last_error());
        record(check, cf_last_error());
    }
    if (check->outcome != CF_FAILED)
        check->outcome = cf_library.allreduce ? CF_RIGHT : CF_JOINED;
}

void cf_collective_run_on_node(struct cf_node *node)
{
    struct cf_apart on_host = start_pair(node, CF_DEVICE_NONE, &node->host_check);
    struct cf_apart on_gpus[CF_SEEN_MAX] = {{0}};

    for (int i = 0; i < node->gpu_count; i++)
        if (node->gpus[i].has_code)
            on_gpus[i] = start_pair(node, i, &node->gpus[i].check);
    finish(node, on_host, &node->host_check);
    if (node->host_check.outcome == CF_FAILED)
        cf_node_find(node, true, "the collective on host memory failed: %s",
                     node->host_check.error);
    for (int i = 0; i < node->gpu_count; i++) {
        struct cf_check *check = &node->gpus[i].check;

        if (node->gpus[i].has_code)
            finish(node, on_gpus[i], check);
        if (check->outcome == CF_FAILED)
            cf_node_find(node, true, "the collective on GPU %d failed: %s", i, check->error);
    }
}

struct cf_check cf_collective_run_in_job(const struct cf_node *node, const struct cf_place *place)
{
    struct rank rank = {node, *place, .check = cf_apart_memory(sizeof(struct cf_check))};
    struct cf_check check;

    finish(node, cf_apart_start(run_alone, &rank, cf_node_is_silent(node)), rank.check);
    check = *rank.check;
    munmap(rank.check, sizeof check);
    return check;
}
