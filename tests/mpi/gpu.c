/* What only GPU memory brings. */
#include <unistd.h>

#include "tests/mpi/trial.h"

static void sum(enum route route, enum memory input, enum memory output, MPI_Comm comm)
{
    PLAY(route, ALLREDUCE, {5, MPI_INT, output}, {5, MPI_INT, input}, .op = MPI_SUM, .comm = comm);
}

/* After a call of each kind, since the ranks begin by expecting the same again. */
void facing(void)
{
    MPI_Comm world = MPI_COMM_WORLD;

    for (enum memory earlier = HOST; earlier <= GPU; earlier++) {
        for (int odd = 0; odd < RANKS; odd++) {
            enum memory own = (rank == odd) == (odd == 1) ? HOST : GPU;

            sum(TAKEN, earlier, earlier, world);
            sum(PASSED, own, own, world);
        }
        sum(TAKEN, earlier, earlier, world);
        sum(PASSED, HOST, GPU, world);
        sum(TAKEN, earlier, earlier, world);
        PLAY(PASSED, GATHER, {4, MPI_INT, HOST}, {4, MPI_INT, GPU});
        PLAY(PASSED, SCATTER, {4, MPI_INT, GPU}, {4, MPI_INT, rank == 1 ? HOST : GPU});
        sum(TAKEN, earlier, earlier, world);
        sum(TAKEN, HOST + GPU - earlier, HOST + GPU - earlier, world);
    }
}

/* It must come first, so that rank 1 has not loaded the driver. */
void empty_without_cuda(void)
{
    enum memory own = rank == 1 ? HOST : GPU;

    sum(TAKEN, HOST, HOST, MPI_COMM_WORLD);
    CHECK(spies.gpu_joins == 0);
    for (enum function function = SCATTERV; function <= GATHERV; function++)
        PLAY(TAKEN, function, {0, MPI_INT, own}, {rank == 1 ? 0 : 6, MPI_INT, own},
             .counts = {6, 0, 6}, .displacements = {0, 0, 6});
    CHECK(spies.gpu_joins == 1);
}

void default_stream(void)
{
    struct side side = {5, MPI_INT, GPU};

    SUM(TAKEN);
    SUM(TAKEN, .late = rank == 1);
    PLAY(TAKEN, SCATTER, side, side, .late = true);
    PLAY(PASSED, ALLREDUCE, side, side, .op = MPI_BXOR, .late = true);
}

void allocators(void)
{
    for (enum memory memory = MANAGED; memory <= POOL; memory++) {
        struct side side = {5, TYPE(vector, 2, 1, -2, MPI_INT), memory};

        sum(TAKEN, memory, rank ? memory : GPU, MPI_COMM_WORLD);
        PLAY(PASSED, GATHER, side, side);
    }
    sum(TAKEN, PINNED, HOST, MPI_COMM_WORLD);
}

/* Rank 1 keeps changing its context, and is followed three times. */
void contexts(void)
{
    int joins = spies.gpu_joins;
    MPI_Comm comm;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < 6; i++) {
        if (rank == 1)
            gpu_use_context(i % 2 == 0);
        SUM(i == 4 ? PASSED : TAKEN, .comm = comm);
    }
    CHECK(spies.gpu_joins == joins + 4);
    MPI_Comm_free(&comm);
}

/* As cudaDeviceReset does, in the midst of a program and before MPI_Finalize. */
void reset(void)
{
    SUM(TAKEN);
    gpu_reset();
    MPI_Barrier(MPI_COMM_WORLD);
    SUM(TAKEN);
    if (rank == 0) {
        gpu_reset();
        /* It lives to see the others go. */
        usleep(500000);
    }
}
