/* collforge-vs-nccl: both libraries, timed by the same code in one run. */
#include <stdio.h>

#include "base/text.h"
#include "bench/nccl/nccl.h"

static const char about[] =
    "Times Collforge and NCCL in one run, and checks the results of both. NCCL is opened as\n"
    "libnccl.so.2, and gets the best of several block counts at each size.";

/* Each NCCL block takes a multiprocessor, and ranks on one GPU wait for each other's blocks. */
enum {
    NCCL_BLOCKS_PER_GPU = 128
};

struct row {
    double collforge_us;
    double nccl_us;
    int nccl_blocks;
};

static double measure(const struct cf_contender *contender, const struct cf_seat *seat,
                      const struct cf_bench_options *options, size_t size)
{
    struct cf_workload workload = options->workload;

    workload.count = options->counts[size];
    workload.data.any_order = true;
    return cf_measure(contender, seat, workload, options->graph);
}

static void measure_nccl(const struct cf_seat *seat, const struct cf_bench_options *options,
                         struct row *rows)
{
    static const int tries[] = {0, 8, 16, 32, 64};
    int sharing = (options->ranks + seat->gpus - 1) / seat->gpus;

    /* NCCL's own choice, 0, does not allow for other ranks on the GPU. */
    for (size_t i = sharing > 1; i < CF_COUNT_OF(tries); i++) {
        struct cf_contender nccl;

        if (tries[i] * sharing > NCCL_BLOCKS_PER_GPU)
            break;
        cf_nccl_open(&nccl, seat, options, tries[i]);
        for (size_t size = 0; size < options->size_count; size++) {
            double time = measure(&nccl, seat, options, size);

            if (rows[size].nccl_us == 0 || time < rows[size].nccl_us) {
                rows[size].nccl_us = time;
                rows[size].nccl_blocks = tries[i];
            }
        }
        nccl.close(&nccl);
    }
}

static void print(const struct cf_bench_options *options, const struct cf_seat *seat, int version,
                  const struct row *rows)
{
    const char *op = cf_collective_names[options->workload.collective];

    if (!options->json)
        printf("%s of %s, %d ranks, %s, %s buffers, %s; Collforge %s, NCCL %d\n"
               "%12s %13s %10s %12s %8s\n",
               op, cf_dtype_name(options->workload.data.dtype), options->ranks, seat->gpu_name,
               options->registered ? "registered" : "plain", options->graph ? "graph" : "eager",
               cf_version(), version, "bytes", "collforge_us", "nccl_us", "nccl_blocks", "ratio");
    for (size_t i = 0; i < options->size_count; i++) {
        const struct row *row = &rows[i];
        size_t bytes = cf_bench_bytes(options, options->counts[i]);

        if (options->json)
            printf("%s\n  {\"op\": \"%s\", \"bytes\": %zu, \"ranks\": %d, \"time_us\": %.3f, "
                   "\"nccl_time_us\": %.3f, \"nccl_blocks\": %d, \"nccl_version\": %d}",
                   i ? "," : "[", op, bytes, options->ranks, row->collforge_us, row->nccl_us,
                   row->nccl_blocks, version);
        else
            printf("%12zu %13.2f %10.2f %12d %8.2f\n", bytes, row->collforge_us, row->nccl_us,
                   row->nccl_blocks, row->nccl_us / row->collforge_us);
    }
    if (options->json)
        printf("\n]\n");
}

static int run_rank(const struct cf_member *member, void *context)
{
    const struct cf_bench_options settled = cf_bench_settle(context, member);
    const struct cf_bench_options *options = &settled;
    struct row rows[CF_BENCH_SIZES_MAX] = {0};
    struct cf_contender collforge;
    struct cf_seat seat;
    int version;

    cf_seat_take(&seat, member, CF_MEMORY_GPU);
    version = cf_nccl_load(&seat);
    cf_contender_open(&collforge, &seat, options);
    for (size_t size = 0; size < options->size_count; size++)
        rows[size].collforge_us = measure(&collforge, &seat, options, size);
    collforge.close(&collforge);
    measure_nccl(&seat, options, rows);
    if (member->rank == 0)
        print(options, &seat, version, rows);
    cf_seat_leave(&seat);
    return 0;
}

int main(int argc, char **argv)
{
    struct cf_bench_options options;

    cf_bench_parse(argc, argv, about, &options);
    if (options.threads || options.nodes || options.workload.memory == CF_MEMORY_HOST)
        cf_die("the comparison runs processes on one node's GPUs: leave out --threads, --nodes and "
               "--memory host");
    options.workload.memory = CF_MEMORY_GPU;
    options.ranks = options.ranks ? options.ranks : 1;
    return cf_bench_start(&options, run_rank);
}
