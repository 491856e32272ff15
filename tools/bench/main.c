/* collforge-bench: times a collective over a range of sizes, and checks every sample. */
#include <stdio.h>
#include <stdlib.h>

#include "tools/bench/measure.h"

static const char about[] =
    "Times a collective over a range of sizes. Each sample is compared with a CPU reference,\n"
    "and a wrong one gives exit status 1.";

/* With more ranks than GPUs, processes take turns unless MPS runs them together. */
#define TAKING_TURNS_US 500.0

static void print_heading(const struct cf_bench_options *options, const struct cf_seat *seat)
{
    const struct cf_workload *workload = &options->workload;

    printf("%s of %s", cf_collective_names[workload->collective],
           cf_dtype_name(workload->data.dtype));
    if (workload->collective == CF_ALLREDUCE)
        printf(" (%s)", cf_redop_name(workload->redop));
    printf(", %d %s on %d x %s, %s buffers, %s\n%12s %12s %10s  %s\n", options->ranks,
           options->threads ? "threads" : "processes",
           seat->gpus < options->ranks ? seat->gpus : options->ranks, seat->gpu_name,
           options->registered ? "registered" : "plain", options->graph ? "graph" : "eager",
           "bytes", "time_us", "GB/s", "result");
}

static void print_json(const struct cf_bench_options *options, const double *times)
{
    const struct cf_workload *workload = &options->workload;

    for (size_t i = 0; i < options->size_count; i++)
        printf("%s\n  {\"op\": \"%s\", \"type\": \"%s\", \"count\": %zu, \"bytes\": %zu, "
               "\"ranks\": %d, \"time_us\": %.3f, \"transport\": \"gpu\"}",
               i ? "," : "[", cf_collective_names[workload->collective],
               cf_dtype_name(workload->data.dtype), options->counts[i],
               cf_bench_bytes(options, options->counts[i]), options->ranks, times[i]);
    printf("\n]\n");
}

static int run_rank(const struct cf_member *member, void *context)
{
    const struct cf_bench_options *options = context;
    struct cf_workload workload = options->workload;
    bool prints_rows = member->rank == 0 && !options->json;
    double times[CF_BENCH_SIZES_MAX] = {0};
    struct cf_contender contender;
    struct cf_seat seat;

    cf_seat_take(&seat, member, CF_MEMORY_GPU);
    cf_contender_open(&contender, &seat, options);
    if (prints_rows)
        print_heading(options, &seat);
    for (size_t i = 0; i < options->size_count; i++) {
        size_t bytes = cf_bench_bytes(options, options->counts[i]);

        workload.count = options->counts[i];
        times[i] = cf_measure(&contender, &seat, workload, options->graph);
        if (prints_rows)
            printf("%12zu %12.2f %10.2f  right\n", bytes, times[i], (double)bytes / times[i] / 1e3);
        fflush(stdout);
    }
    if (member->rank == 0 && options->json)
        print_json(options, times);
    if (member->rank == 0 && !member->threads && member->ranks > seat.gpus &&
        options->counts[0] < 1 << 20 && times[0] > TAKING_TURNS_US)
        fprintf(stderr, "note: processes that share a GPU take turns on it, and these times show "
                        "that; start MPS, or use --threads\n");
    contender.close(&contender);
    cf_seat_leave(&seat);
    return 0;
}

int main(int argc, char **argv)
{
    struct cf_bench_options options;

    cf_bench_parse(argc, argv, about, &options);
    return cf_team_run(options.ranks, options.threads, run_rank, &options);
}
