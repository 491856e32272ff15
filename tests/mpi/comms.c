/* Communicators, progress, threads and failures. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/mpi/trial.h"

static int live(void)
{
    return spies.joins - spies.destroyed;
}

static MPI_Comm duplicate(MPI_Comm comm)
{
    MPI_Comm copy;

    MPI_Comm_dup(comm, &copy);
    return copy;
}

/* Ranks 2 and 0, in that order; and rank 1. */
static MPI_Comm halve(void)
{
    MPI_Comm half;

    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    return half;
}

void splits(void)
{
    SUM(TAKEN);
    for (int round = 0; round < 2; round++) {
        int joins = spies.joins;
        int before = live();
        MPI_Comm half = halve();
        MPI_Comm copy;

        SUM(TAKEN, .comm = half);
        copy = duplicate(half);
        CHECK(spies.joins == joins + 1);
        PLAY(TAKEN, GATHER, {3, MPI_INT, USUAL}, {3, MPI_INT, USUAL}, .comm = copy);
        SUM(TAKEN, .comm = half);
        MPI_Comm_free(&half);
        CHECK(live() == before + 1);
        SUM(TAKEN, .comm = copy);
        MPI_Comm_free(&copy);
        SUM(TAKEN);
        CHECK(spies.joins == joins + 2 && live() == before);
    }
    SUM(TAKEN, .comm = MPI_COMM_SELF);
}

void inter(void)
{
    struct side side = {4, MPI_INT, USUAL};
    int roots[RANKS] = {MPI_PROC_NULL, 0, MPI_ROOT};
    int joins = spies.joins;
    MPI_Comm half = halve();
    MPI_Comm bridge;

    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank == 1 ? 2 : 1, 0, &bridge);
    SUM(PASSED, .comm = bridge);
    PLAY(PASSED, SCATTER, side, side, .root = roots[rank], .comm = bridge);
    PLAY(PASSED, GATHER, side, side, .root = rank == 1 ? MPI_ROOT : 0, .comm = bridge);
    CHECK(spies.joins == joins);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&half);
}

/* Only rank 0 reaches the limit, through a communicator of its own. */
void many(void)
{
    const char *setting = getenv("COLLFORGE_MPI_COMMS");
    int most = setting ? (int)strtol(setting, NULL, 10) : 16;
    MPI_Comm comms[40];

    if (rank == 0)
        SUM(TAKEN, .comm = MPI_COMM_SELF);
    for (int i = 0; i < (int)COUNT_OF(comms); i++) {
        comms[i] = duplicate(MPI_COMM_WORLD);
        SUM(i < most - 1 ? TAKEN : PASSED, .comm = comms[i]);
    }
    CHECK(live() == most - (rank != 0));
    MPI_Comm_free(&comms[0]);
    SUM(TAKEN, .comm = comms[30]);
    for (size_t i = 1; i < COUNT_OF(comms); i++)
        MPI_Comm_free(&comms[i]);
}

/*
 * Rank 1 comes to the call only once it has a message too long to leave rank 0 without progress.
 * Each rank also has messages to itself waiting, which a probe might find.
 */
void pending(void)
{
    enum {
        BYTES = 8 << 20,
        NOTES = 3
    };
    MPI_Datatype sparse = TYPE(vector, BYTES / 2048, 1024, 2048, MPI_CHAR);
    char *message = calloc(1, BYTES);
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    MPI_Request notes[NOTES];

    CHECK(message);
    for (int tag = 0; tag < NOTES; tag++)
        PMPI_Isend(NULL, 0, MPI_INT, rank, tag, comm, &notes[tag]);
    /* The first call also joins. */
    for (char round = 1; round <= 2; round++) {
        MPI_Request request = MPI_REQUEST_NULL;

        if (rank == 0) {
            message[BYTES - 2048] = round;
            /* By the name MPI_Issend, this crashes clang-tidy 22. */
            PMPI_Issend(message, 1, sparse, 1, 0, MPI_COMM_WORLD, &request);
        } else if (rank == 1) {
            MPI_Recv(message, 1, sparse, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(message[BYTES - 2048] == round);
        }
        SUM(TAKEN, .comm = comm);
        if (rank == 0)
            PMPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int tag = 0; tag < NOTES; tag++) {
        MPI_Recv(NULL, 0, MPI_INT, rank, tag, comm, MPI_STATUS_IGNORE);
        PMPI_Wait(&notes[tag], MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&comm);
    free(message);
}

/* Ranks join while rank 0 duplicates an older communicator, and while all duplicate this one. */
void duplicating(void)
{
    for (int all = 0; all < 2; all++) {
        MPI_Comm comm = duplicate(MPI_COMM_WORLD);
        MPI_Comm parent = all ? comm : MPI_COMM_WORLD;
        MPI_Comm copy;
        MPI_Request request;

        if (rank == 0 || all)
            PMPI_Comm_idup(parent, &copy, &request);
        SUM(TAKEN, .comm = comm);
        if (rank != 0 && !all)
            PMPI_Comm_idup(parent, &copy, &request);
        PMPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_free(&copy);
        MPI_Comm_free(&comm);
    }
}

/* MPICH has about 2,000 communicators, and the program takes them all. */
void all_ids(void)
{
    static MPI_Comm copies[2100];
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    size_t made = 0;

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (made < COUNT_OF(copies) && MPI_Comm_dup(MPI_COMM_SELF, &copies[made]) == MPI_SUCCESS)
        made++;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    SUM(TAKEN, .comm = comm);
    while (made > 0)
        MPI_Comm_free(&copies[--made]);
    MPI_Comm_free(&comm);
}

static void *work(void *comm)
{
    struct side side = {4, MPI_INT, USUAL};

    for (int i = 0; i < 5; i++) {
        SUM(TAKEN, .comm = *(MPI_Comm *)comm);
        PLAY(PASSED, ALLREDUCE, side, side, .op = MPI_BXOR, .comm = *(MPI_Comm *)comm);
        PLAY(TAKEN, SCATTER, side, side, .root = i % RANKS, .comm = *(MPI_Comm *)comm);
    }
    MPI_Comm_free(comm);
    return NULL;
}

void threads(void)
{
    MPI_Comm comms[3];
    pthread_t workers[COUNT_OF(comms)];

    SUM(TAKEN);
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        comms[i] = duplicate(MPI_COMM_WORLD);
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        CHECK(pthread_create(&workers[i], NULL, work, &comms[(i + rank) % COUNT_OF(comms)]) == 0);
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        pthread_join(workers[i], NULL);
}

static void upon_deletion(MPI_Comm comm, MPI_Comm_delete_attr_function *function)
{
    int keyval;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, function, &keyval, NULL);
    MPI_Comm_set_attr(comm, keyval, NULL);
    MPI_Comm_free_keyval(&keyval);
}

static int call_while_freed(MPI_Comm comm, int keyval, void *value, void *extra)
{
    (void)keyval, (void)value, (void)extra;
    SUM(PASSED, .comm = comm);
    SUM(TAKEN);
    return MPI_SUCCESS;
}

/* The program's attribute is alone, older than the adapter's, and newer. */
void freeing(void)
{
    int before;

    SUM(TAKEN);
    before = live();
    for (int round = 0; round < 3; round++) {
        MPI_Comm comm = duplicate(MPI_COMM_WORLD);

        if (round == 2)
            SUM(TAKEN, .comm = comm);
        upon_deletion(comm, call_while_freed);
        if (round == 1)
            SUM(TAKEN, .comm = comm);
        (round == 0 ? MPI_Comm_disconnect : MPI_Comm_free)(&comm);
        CHECK(live() == before);
    }
}

static int call_at_the_end(MPI_Comm comm, int keyval, void *value, void *extra)
{
    (void)keyval, (void)value, (void)extra;
    SUM(TAKEN);
    SUM(TAKEN, .comm = comm);
    return MPI_SUCCESS;
}

/*
 * As libraries do that clean up in MPI_Finalize, unless the program has told them to, as rank 1
 * does. One communicator is never freed. No scenario can follow this one with a call.
 */
void finalizing(void)
{
    SUM(TAKEN, .comm = duplicate(MPI_COMM_WORLD));
    if (rank == 1)
        call_at_the_end(MPI_COMM_SELF, 0, NULL, NULL);
    else
        upon_deletion(MPI_COMM_SELF, call_at_the_end);
}

/* A child that exits has no counts of its own. */
void forking(void)
{
    pid_t child;

    SUM(TAKEN);
    child = fork();
    if (child == 0)
        exit(EXIT_SUCCESS);
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
    SUM(TAKEN);
}

/* A run of calls on host memory costs no call of MPI. */
void brief(void)
{
    int before;

    SUM(TAKEN);
    before = votes;
    SUM(TAKEN);
    SUM(TAKEN);
    CHECK(votes == before && isinf(spies.timeout));
    PLAY(PASSED, ALLREDUCE, {2, MPI_INT, USUAL}, {2, MPI_INT, USUAL}, .op = MPI_BAND);
}

void failed_join(void)
{
    for (int culprit = 0; culprit < RANKS; culprit++) {
        MPI_Comm comm = duplicate(MPI_COMM_WORLD);

        spies.breaks_join = rank == (culprit + 1) % RANKS;
        SUM(PASSED, .comm = comm);
        spies.breaks_join = false;
        SUM(PASSED, .comm = comm);
        MPI_Comm_free(&comm);
    }
    SUM(TAKEN);
}

/* The others compare their states meanwhile. */
void slow_join(void)
{
    spies.delays_join = rank == 1;
    SUM(TAKEN);
    spies.delays_join = false;
    SUM(TAKEN);
}

void no_join(void)
{
    SUM(PASSED);
    SUM(PASSED, .in_place = true);
}

static int errors_handled;

static void handle(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    errors_handled += *code == MPI_ERR_OTHER;
}

/* Rank 2 comes only when the others have given up. */
void absent_rank(void)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    MPI_Errhandler handler;
    int values[2] = {0};

    MPI_Comm_create_errhandler(handle, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    SUM(TAKEN, .comm = comm);
    if (rank == 2)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++)
        CHECK(MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INT, MPI_SUM, comm) == MPI_ERR_OTHER);
    CHECK(errors_handled == 2);
    if (rank != 2)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&comm);
    SUM(TAKEN);
}

/* As with a runtime that was built with --ops allreduce,scatter. */
void lacking_op(void)
{
    struct side side = {2, MPI_INT, USUAL};
    struct side backward = {1, TYPE(vector, 2, 1, -1, MPI_INT), USUAL};

    spies.lacks_gather = true;
    SUM(TAKEN);
    PLAY(PASSED, GATHER, side, side);
    PLAY(PASSED, GATHER, side, rank == 1 ? backward : side);
    SUM(TAKEN);
    spies.lacks_gather = false;
}

void no_driver(void)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): it loads nothing */
    CHECK(!dlopen(getenv("COLLFORGE_LIBCUDA"), RTLD_LAZY | RTLD_NOLOAD));
    CHECK(spies.joins > 0 && spies.gpu_joins == 0);
}
