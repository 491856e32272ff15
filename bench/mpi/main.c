/* collforge-vs-mpi: both libraries, timed by the same code in one run of the MPI's launcher. */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/bench/measure.h"

static const char about[] =
    "Times Collforge's allreduce and the MPI's on host memory in one run, and checks the results\n"
    "of both. Start it with that MPI's launcher. It takes sums of f32, f64, i32 and i64.";

struct row {
    double collforge_us;
    double mpi_us;
};

static MPI_Datatype mpi_type(cf_dtype dtype)
{
    switch (dtype) {
    case CF_F32:
        return MPI_FLOAT;
    case CF_F64:
        return MPI_DOUBLE;
    case CF_I32:
        return MPI_INT32_T;
    case CF_I64:
        return MPI_INT64_T;
    default:
        return MPI_DATATYPE_NULL;
    }
}

/* An error ends the job, as that is MPI's default. */
static void call_mpi(void *state, const struct cf_workload *workload, CUstream stream)
{
    (void)state;
    (void)stream;
    MPI_Allreduce(workload->send, workload->recv, (int)workload->count,
                  mpi_type(workload->data.dtype), MPI_SUM, MPI_COMM_WORLD);
}

/* The two take turns at each size, on the same buffers. */
static void measure(const struct cf_contender *collforge, const struct cf_bench_options *options,
                    struct row *rows)
{
    const struct cf_contender mpi = {.seat = collforge->seat,
                                     .send = collforge->send,
                                     .recv = collforge->recv,
                                     .call = call_mpi};
    struct cf_workload workload = options->workload;

    workload.data.any_order = true;
    for (size_t size = 0; size < options->size_count; size++) {
        workload.count = options->counts[size];
        rows[size].collforge_us = cf_measure(collforge, workload, false);
        rows[size].mpi_us = cf_measure(&mpi, workload, false);
    }
}

static void print_heading(const struct cf_bench_options *options, const char *transport)
{
    char mpi[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;

    MPI_Get_library_version(mpi, &length);
    printf("allreduce of %s, %d ranks; Collforge %s, transport %s; %.*s\n%12s %13s %10s %8s\n",
           cf_dtype_name(options->workload.data.dtype), options->ranks, cf_version(), transport,
           (int)strcspn(mpi, ",\n"), mpi, "bytes", "collforge_us", "mpi_us", "ratio");
}

static void print(const struct cf_bench_options *options, const char *transport,
                  const struct row *rows)
{
    if (!options->json)
        print_heading(options, transport);
    for (size_t i = 0; i < options->size_count; i++) {
        const struct row *row = &rows[i];
        size_t bytes = cf_bench_bytes(options, options->counts[i]);

        if (options->json)
            printf(
                "%s\n  {\"op\": \"allreduce\", \"bytes\": %zu, \"ranks\": %d, \"time_us\": %.3f, "
                "\"mpi_time_us\": %.3f, \"transport\": \"%s\"}",
                i ? "," : "[", bytes, options->ranks, row->collforge_us, row->mpi_us, transport);
        else
            printf("%12zu %13.2f %10.2f %8.2f\n", bytes, row->collforge_us, row->mpi_us,
                   row->mpi_us / row->collforge_us);
    }
    if (options->json)
        printf("\n]\n");
    fflush(stdout);
}

static int run_rank(const struct cf_member *member, void *context)
{
    const struct cf_bench_options options = cf_bench_settle(context, member);
    struct row rows[CF_BENCH_SIZES_MAX] = {0};
    struct cf_contender collforge;
    struct cf_seat seat;
    int ranks;

    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != member->ranks)
        cf_die("the job has %d ranks, but the MPI sees %d: use the launcher of the MPI that this "
               "was built with",
               member->ranks, ranks);
    if (options.counts[options.size_count - 1] > INT_MAX)
        cf_die("an MPI call takes up to %d elements: lower --max", INT_MAX);
    cf_seat_take(&seat, member, CF_MEMORY_HOST);
    cf_contender_open(&collforge, &seat, &options);
    measure(&collforge, &options, rows);
    if (member->rank == 0)
        print(&options, collforge.transport, rows);
    collforge.close(&collforge);
    cf_seat_leave(&seat);
    return 0;
}

int main(int argc, char **argv)
{
    struct cf_bench_options options;
    const struct cf_workload *workload = &options.workload;
    int status;

    cf_bench_parse(argc, argv, about, &options);
    if (options.tune)
        cf_bench_reject("--tune is for collforge-bench: leave it out");
    if (options.ranks)
        cf_bench_reject("the MPI's launcher starts the ranks: leave out --ranks");
    if (workload->collective != CF_ALLREDUCE || workload->memory == CF_MEMORY_GPU ||
        workload->redop != CF_SUM || mpi_type(workload->data.dtype) == MPI_DATATYPE_NULL)
        cf_bench_reject("the comparison is of allreduce on host memory, with sums of f32, f64, i32 "
                        "or i64");
    options.workload.memory = CF_MEMORY_HOST;
    MPI_Init(NULL, NULL);
    status = cf_bench_start(&options, run_rank);
    MPI_Finalize();
    return status;
}
