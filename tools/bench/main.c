/* collforge-bench: times a collective over a range of sizes, and checks every sample. */
#include <stdio.h>
#include <stdlib.h>

#include "tools/bench/measure.h"
#include "tools/bench/tune.h"

static const char about[] =
    "Times a collective over a range of sizes. Each sample is compared with a CPU reference,\n"
    "and a wrong one gives exit status 1.";

static int count_nodes(const struct cf_member *member)
{
    int nodes = 0;

    for (int rank = 0; rank < member->ranks; rank++)
        nodes += member->nodes[rank] == nodes;
    return nodes;
}

static void print_heading(const struct cf_bench_options *options,
                          const struct cf_contender *contender)
{
    const struct cf_workload *workload = &options->workload;
    const struct cf_seat *seat = contender->seat;
    int nodes = count_nodes(seat->member);

    printf("%s of %s", cf_collective_names[workload->collective],
           cf_dtype_name(workload->data.dtype));
    if (cf_collective_reduces(workload->collective))
        printf(" (%s)", cf_redop_name(workload->redop));
    if (options->ranks == 1)
        printf(", 1 rank");
    else
        printf(", %d %s", options->ranks, options->threads ? "threads" : "processes");
    if (nodes > 1)
        printf(" on %d %snodes", nodes, options->nodes ? "pretend " : "");
    if (seat->memory == CF_MEMORY_HOST)
        printf(", host memory");
    else if (seat->member->job)
        printf(", %s", seat->gpu_name);
    else
        printf(", %d x %s", seat->gpus < options->ranks ? seat->gpus : options->ranks,
               seat->gpu_name);
    if (seat->memory == CF_MEMORY_GPU)
        printf(", %s buffers, %s", options->registered ? "registered" : "plain",
               options->graph ? "graph" : "eager");
    printf(", transport %s\n%12s %12s %10s  %s\n", contender->transport, "bytes", "time_us", "GB/s",
           "result");
    fflush(stdout);
}

static void print_json(const struct cf_bench_options *options, const struct cf_contender *contender,
                       const double *times)
{
    const struct cf_workload *workload = &options->workload;

    for (size_t i = 0; i < options->size_count; i++)
        printf("%s\n  {\"op\": \"%s\", \"type\": \"%s\", \"memory\": \"%s\", \"count\": %zu, "
               "\"bytes\": %zu, \"ranks\": %d, \"nodes\": %d, \"time_us\": %.3f, "
               "\"transport\": \"%s\"}",
               i ? "," : "[", cf_collective_names[workload->collective],
               cf_dtype_name(workload->data.dtype),
               workload->memory == CF_MEMORY_HOST ? "host" : "gpu", options->counts[i],
               cf_bench_bytes(options, options->counts[i]), options->ranks,
               count_nodes(contender->seat->member), times[i], contender->transport);
    printf("\n]\n");
    fflush(stdout);
}

static int run_rank(const struct cf_member *member, void *context)
{
    struct cf_bench_options options = cf_bench_settle(context, member);
    struct cf_workload workload = options.workload;
    bool prints_rows = member->rank == 0 && !options.json;
    double times[CF_BENCH_SIZES_MAX] = {0};
    struct cf_contender contender;
    struct cf_seat seat;

    cf_seat_take(&seat, member, workload.memory);
    cf_contender_open(&contender, &seat, &options);
    if (prints_rows)
        print_heading(&options, &contender);
    for (size_t i = 0; i < options.size_count; i++) {
        size_t bytes = cf_bench_bytes(&options, options.counts[i]);

        workload.count = options.counts[i];
        times[i] = cf_measure(&contender, workload, options.graph);
        if (prints_rows)
            printf("%12zu %12.2f %10.2f  right\n", bytes, times[i], (double)bytes / times[i] / 1e3);
        fflush(stdout);
    }
    if (member->rank == 0 && options.json)
        print_json(&options, &contender, times);
    if (member->rank == 0 && options.counts[0] < 1 << 20)
        cf_note_taking_turns(&seat, times[0]);
    contender.close(&contender);
    cf_seat_leave(&seat);
    return 0;
}

int main(int argc, char **argv)
{
    struct cf_bench_options options;

    cf_bench_parse(argc, argv, about, &options);
    return cf_bench_start(&options, options.tune ? cf_tune : run_rank);
}
