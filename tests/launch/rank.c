/*
 * One rank of a test's job. Each argument is a step, and each join prints one line:
 *
 *     joined: rank 1 of 2, nodes 1, sum 15
 *     failed: the message
 *
 * A rank adds CF_TEST_TAG and its own number to the sum. A failed join does not fail the program.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <collforge/allreduce.h>
#include <collforge/launch.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static unsigned long progress_calls;

static void count_progress(void *context)
{
    (void)context;
    progress_calls++;
}

static const cf_comm_config *config(void)
{
    static cf_comm_config wanted = CF_COMM_CONFIG_INIT;

    wanted.device = CF_DEVICE_NONE;
    wanted.progress = count_progress;
    return &wanted;
}

static void report(cf_status status, cf_comm *comm)
{
    const char *tag = getenv("CF_TEST_TAG");
    long long mine = (tag ? strtoll(tag, NULL, 10) : 0) + cf_comm_rank(comm);
    long long sum = 0;
    int nodes = 0;

    if (status == CF_OK)
        status = cf_allreduce(comm, &mine, &sum, 1, CF_I64, CF_SUM, CF_MEMORY_HOST, NULL);
    for (int rank = 0; rank < cf_comm_size(comm); rank++)
        nodes += cf_comm_node(comm, rank) == nodes;
    if (status == CF_OK)
        printf("joined: rank %d of %d, nodes %d, sum %lld\n", cf_comm_rank(comm),
               cf_comm_size(comm), nodes, sum);
    else
        printf("failed: %s\n", cf_last_error());
    fflush(stdout);
    cf_comm_destroy(comm);
}

static void join(void)
{
    cf_comm *comm;
    cf_status status = cf_comm_init_env(config(), &comm);

    report(status, comm);
}

static void show_progress(void)
{
    printf("progress: %s\n", progress_calls > 10 ? "called" : "neglected");
}

/* The child runs the exit handlers, and must not end its parent's use of the launcher. */
static void fork_and_exit(void)
{
    pid_t child = fork();

    if (child == 0)
        exit(0);
    waitpid(child, NULL, 0);
}

static void fail(void)
{
    exit(3);
}

/* Gives the numbers of closed descriptors to sockets that have nothing to do with the launcher. */
static void reuse_descriptors(void)
{
    int pair[2];

    for (int i = 0; i < 40; i++)
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) != 0)
            exit(2);
}

#ifdef WITH_MPI
static void mpi_init(void)
{
    MPI_Init(NULL, NULL);
}

static void mpi_finalize(void)
{
    MPI_Finalize();
}

static void mpi_finalize_at_exit(void)
{
    atexit(mpi_finalize);
}

static void mpi_count(void)
{
    int one = 1;
    int ranks = 0;

    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("mpi: %d ranks\n", ranks);
    fflush(stdout);
}

static int allgather(const void *mine, void *all, size_t bytes, void *context)
{
    return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                         *(MPI_Comm *)context);
}

/* The even ranks and the odd ones each make a communicator. */
static void join_halves(void)
{
    MPI_Comm half;
    cf_comm *comm;
    cf_status status;
    int rank;
    int ranks;

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    MPI_Comm_rank(half, &rank);
    MPI_Comm_size(half, &ranks);
    status = cf_comm_init_allgather(allgather, (void *)&half, rank, ranks, config(), &comm);
    report(status, comm);
    MPI_Comm_free(&half);
}
#endif

static const struct step {
    const char *name;
    void (*run)(void);
} steps[] = {
    {"join", join},       {"progress", show_progress},  {"fork", fork_and_exit},
    {"fail", fail},       {"reuse", reuse_descriptors},
#ifdef WITH_MPI
    {"init", mpi_init},   {"finalize", mpi_finalize},   {"finalize-at-exit", mpi_finalize_at_exit},
    {"count", mpi_count}, {"halves", join_halves},
#endif
    {NULL, NULL},
};

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const struct step *step = steps;

        while (step->name && strcmp(step->name, argv[i]) != 0)
            step++;
        if (!step->name)
            return 2;
        step->run();
    }
    return 0;
}
