#include "tools/bench/settle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/launch/detect.h"
#include "runtime/launch/process.h"

#define MIB 0x1p20
#define USUAL_MAX ((uint64_t)256 << 20)

/* Without --max, the host buffers of one node take no more than this. */
#define USUAL_NODE_BYTES 0x1p32

static bool has_gpu(const struct cf_member *member)
{
    return member->job ? cf_comm_device(member->job) >= 0 : cf_cuda_open() > 0;
}

/* Rank 0 holds a socket to every rank during init, and threads share one limit. */
static void allow_all_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void reject_other_tasks(void)
{
    const struct cf_scene scene = cf_process_scene();
    struct cf_launch launch;

    if (cf_launch_detect(&scene, &launch) != CF_OK)
        cf_die("%s", cf_failure());
    if (launch.launcher != CF_LAUNCHER_NONE)
        cf_bench_reject("a launcher started this as one of several tasks, and each would start "
                        "ranks of its own: leave out --ranks, or the launcher");
}

int cf_bench_start(struct cf_bench_options *options, cf_team_body body)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    int nodes[CF_TEAM_MAX];

    allow_all_descriptors();
    if (options->ranks == 0) {
        if (options->workload.memory == CF_MEMORY_HOST || cf_cuda_open() == 0)
            config.device = CF_DEVICE_NONE;
        return cf_team_run_job(&config, body, options);
    }
    reject_other_tasks();
    /* Neighbours share a node, as under a launcher. */
    for (int rank = 0; rank < options->ranks; rank++)
        nodes[rank] = rank * options->nodes / options->ranks;
    return cf_team_run_placed(options->ranks, options->threads, options->nodes ? nodes : NULL, body,
                              options);
}

size_t cf_bench_bytes(const struct cf_bench_options *options, size_t count)
{
    size_t parts =
        cf_collective_has_parts(options->workload.collective) ? (size_t)options->ranks : 1;

    return parts * count * cf_dtype_size(options->workload.data.dtype);
}

size_t cf_bench_capacity(const struct cf_bench_options *options)
{
    return cf_bench_bytes(options, options->counts[options->size_count - 1]);
}

/* Sizes round down to whole elements on every rank, but never to none. */
static void add_size(struct cf_bench_options *options, uint64_t bytes)
{
    size_t unit = cf_bench_bytes(options, 1);
    size_t count = bytes < unit ? 1 : bytes / unit;

    if (options->size_count == 0 || options->counts[options->size_count - 1] != count)
        options->counts[options->size_count++] = count;
}

static void list_counts(struct cf_bench_options *options)
{
    uint64_t usual = options->min > USUAL_MAX ? options->min : USUAL_MAX;
    uint64_t max = options->max ? options->max : usual;
    uint64_t min = options->min ? options->min : cf_smaller(max, 8);

    for (size_t i = 0; i < options->listed_count; i++)
        add_size(options, options->listed[i]);
    for (uint64_t bytes = min; !options->listed_count && bytes <= max; bytes *= options->factor)
        add_size(options, bytes);
}

/* The bytes that the kernel can give without swapping; no limit if it does not say. */
static double available_memory(void)
{
    static const char label[] = "MemAvailable:";
    FILE *file = fopen("/proc/meminfo", "re");
    double bytes = 0x1p64;
    char line[128];

    if (!file)
        return bytes;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, label, sizeof label - 1) == 0)
            bytes = 1024 * strtod(line + sizeof label - 1, NULL);
    fclose(file);
    return bytes;
}

/* The buffers of all ranks on this rank's machine, for a count. */
static double machine_bytes(const struct cf_bench_options *options, const struct cf_member *member,
                            size_t count)
{
    struct cf_workload workload = options->workload;
    struct cf_member other = *member;
    double bytes = 0;

    workload.count = count;
    for (other.rank = 0; other.rank < member->ranks; other.rank++)
        if (!member->job || member->nodes[other.rank] == member->nodes[member->rank])
            bytes += (double)(cf_workload_send_bytes(&workload, &other) +
                              cf_workload_recv_bytes(&workload, &other));
    return bytes;
}

/* Collective. Leaves out usual sizes that are too large, and fails for any that were asked for. */
static void fit_in_host_memory(struct cf_bench_options *options, const struct cf_member *member)
{
    double available = available_memory();
    double usual = available / 2 < USUAL_NODE_BYTES ? available / 2 : USUAL_NODE_BYTES;
    size_t fitting = options->size_count;
    char message[CF_MESSAGE_MAX];
    double needed;

    while (!options->max && fitting > 1 &&
           machine_bytes(options, member, options->counts[fitting - 1]) > usual)
        fitting--;
    options->size_count = (size_t)-cf_team_max(member, -(double)fitting);
    needed = machine_bytes(options, member, options->counts[options->size_count - 1]);
    if (needed > available) {
        snprintf(message, sizeof message,
                 "the buffers on this node would take %.0f MiB, and %.0f MiB is available: use "
                 "smaller sizes or fewer ranks",
                 needed / MIB, available / MIB);
        cf_team_die(member, message);
    }
}

struct cf_bench_options cf_bench_settle(const struct cf_bench_options *asked,
                                        const struct cf_member *member)
{
    struct cf_bench_options options = *asked;

    options.ranks = member->ranks;
    cf_bench_check_root(&options);
    if (!options.workload.memory)
        options.workload.memory =
            cf_team_max(member, !has_gpu(member)) > 0 ? CF_MEMORY_HOST : CF_MEMORY_GPU;
    list_counts(&options);
    if (options.workload.memory == CF_MEMORY_HOST)
        fit_in_host_memory(&options, member);
    return options;
}
