/* Scatter and gather: datatypes and layouts. */
#include <string.h>
#include <sys/mman.h>

#include "tests/mpi/trial.h"

#define INTS(...) ((int[]){__VA_ARGS__})
#define BYTES(...) ((MPI_Aint[]){__VA_ARGS__})
#define TYPES(...) ((MPI_Datatype[]){__VA_ARGS__})

/* With equal parts, which the uneven functions lay out backward. */
static void play_all(enum route route, struct trial trial)
{
    for (int i = 0; i < RANKS; i++) {
        trial.counts[i] = trial.whole.count;
        trial.displacements[i] = (1 - i) * (trial.whole.count + 1);
    }
    for (trial.function = SCATTER; trial.function <= GATHERV; trial.function++)
        REPLAY(route, trial);
}

static MPI_Datatype struct_of_12(void)
{
    return TYPE(create_struct, 2, INTS(5, 7), BYTES(40, -32), TYPES(MPI_INT, MPI_INT));
}

/* Twelve integers, in all sorts of ways. */
void types_by_rank(void)
{
    MPI_Datatype spaced = TYPE(create_resized, MPI_INT, -4, 12);
    MPI_Datatype rows = TYPE(vector, 3, 2, 5, MPI_INT);
    const struct side parts[] = {
        {12, MPI_INT, USUAL},
        {3, TYPE(contiguous, 4, MPI_INT), USUAL},
        {1, TYPE(vector, 4, 3, 5, MPI_INT), USUAL},
        {1, TYPE(create_hvector, 6, 1, 44, MPI_2INT), USUAL},
        {2, TYPE(dup, TYPE(create_resized, rows, 0, 60)), USUAL},
        {1, TYPE(contiguous, 12, spaced), USUAL},
    };
    const struct side wholes[] = {parts[1], parts[4], {12, spaced, USUAL}};

    for (int root = 0; root < RANKS; root++) {
        play_all(TAKEN, (struct trial){.whole = wholes[root],
                                       .part = parts[(2 * root + rank) % COUNT_OF(parts)],
                                       .root = root,
                                       .large = rank == 1});
        play_all(PASSED, (struct trial){.whole = wholes[root],
                                        .part = rank == 1 ? (struct side){1, struct_of_12(), USUAL}
                                                          : parts[rank],
                                        .root = root,
                                        .large = root == 1});
    }
    /* Each is a vector, but the next one starts out of step. */
    play_all(PASSED, (struct trial){.whole = parts[2], .part = parts[0]});
    play_all(PASSED, (struct trial){.whole = parts[0], .part = {2, rows, USUAL}});
    /* The columns of a matrix. */
    PLAY(PASSED, GATHER, {1, TYPE(create_resized, TYPE(vector, 12, 1, 3, MPI_INT), 0, 4), USUAL},
         parts[0]);
}

static void try_type(enum route route, MPI_Datatype type, int count)
{
    struct side side = {count, type, USUAL};

    PLAY(route, SCATTER, side, side, .root = 1);
    PLAY(route, GATHERV, side, side, .root = 2, .counts = {count, count, count},
         .displacements = {count, -2 * count, 0});
}

static MPI_Datatype darray(int order)
{
    return TYPE(create_darray, 6, 4, 3, INTS(7, 3, 5),
                INTS(MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK),
                INTS(2, MPI_DISTRIBUTE_DFLT_DARG, MPI_DISTRIBUTE_DFLT_DARG), INTS(3, 1, 2), order,
                MPI_SHORT);
}

static void large_constructors(void)
{
#if MPI_VERSION >= 4
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})
    try_type(TAKEN, TYPE(create_resized_c, TYPE(vector_c, 3, 2, 5, MPI_INT), 0, 60), 2);
    try_type(PASSED, TYPE(indexed_c, 2, COUNTS(2, 1), COUNTS(4, 0), MPI_INT), 2);
    try_type(
        PASSED,
        TYPE(create_subarray_c, 2, COUNTS(5, 6), COUNTS(2, 3), COUNTS(1, 2), MPI_ORDER_C, MPI_INT),
        2);
    try_type(PASSED,
             TYPE(create_darray_c, 4, 1, 2, COUNTS(5, 7),
                  INTS(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC),
                  INTS(MPI_DISTRIBUTE_DFLT_DARG, 2), INTS(2, 2), MPI_ORDER_C, MPI_INT),
             2);
#endif
}

void constructors(void)
{
    MPI_Datatype rows = TYPE(vector, 3, 2, 3, MPI_SHORT);
    const MPI_Datatype irregular[] = {
        MPI_SHORT_INT,
        TYPE(create_struct, 2, INTS(1, 1), BYTES(0, 4), TYPES(MPI_INT, MPI_FLOAT)),
        TYPE(create_struct, 4, INTS(1, 0, 2, 1), BYTES(0, 4, 8, 48),
             TYPES(MPI_CHAR, MPI_INT, MPI_DOUBLE_INT, rows)),
        TYPE(vector, 4, 1, -2, MPI_INT),
        TYPE(vector, 5, 2, 3, rows),
        TYPE(create_hvector, 2, 1, 100, rows),
        TYPE(create_resized, MPI_INT, 0, -8),
        TYPE(indexed, 3, INTS(2, 0, 3), INTS(7, 1, -4), MPI_INT),
        TYPE(create_hindexed, 2, INTS(2, 1), BYTES(6, 70), rows),
        TYPE(create_indexed_block, 3, 2, INTS(5, 0, 2), MPI_DOUBLE),
        TYPE(create_hindexed_block, 2, 3, BYTES(9, -5), MPI_CHAR),
        TYPE(create_subarray, 3, INTS(4, 5, 6), INTS(2, 3, 2), INTS(1, 2, 3), MPI_ORDER_C, MPI_INT),
        TYPE(create_subarray, 2, INTS(4, 5), INTS(3, 2), INTS(1, 2), MPI_ORDER_FORTRAN, rows),
        darray(MPI_ORDER_C),
        darray(MPI_ORDER_FORTRAN),
    };

    for (size_t i = 0; i < COUNT_OF(irregular); i++)
        try_type(PASSED, irregular[i], i < 6 ? 5 : 2);
    try_type(TAKEN, MPI_DOUBLE_INT, 3);
    try_type(TAKEN, MPI_LONG_DOUBLE, 3);
    try_type(TAKEN, TYPE(contiguous, 0, MPI_INT), 3);
    large_constructors();
}

static void scatter_from_read_only_memory(void)
{
    int *all = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int own[2] = {1, 1};

    MPI_Scatter(all, 2, MPI_INT, rank == 1 ? MPI_IN_PLACE : own, 2, MPI_INT, 1, MPI_COMM_WORLD);
    WENT(TAKEN);
    CHECK(own[1] == (rank == 1));
    munmap(all, 4096);
}

void in_place(void)
{
    struct side plain = {12, MPI_INT, USUAL};
    struct side strided = {4, TYPE(create_resized, TYPE(contiguous, 3, MPI_INT), 0, 20), USUAL};
    struct side irregular = {1, struct_of_12(), USUAL};

    SUM(TAKEN, .in_place = true);
    play_all(TAKEN, (struct trial){.whole = plain, .part = strided, .root = 1, .in_place = true});
    play_all(TAKEN, (struct trial){.whole = strided, .part = plain, .root = 2, .in_place = true});
    play_all(PASSED, (struct trial){.whole = plain, .part = irregular, .in_place = true});
    play_all(PASSED, (struct trial){.whole = irregular, .part = plain, .in_place = true});
    scatter_from_read_only_memory();
}

void uneven(void)
{
    static const int counts[][RANKS] = {{3, 0, 40}, {0, 5, 0}, {0, 0, 0}, {0, 9, 2}};
    static const int displacements[][RANKS] = {
        {50, -2000000000, -45}, {0, -7, 0}, {5, 5, 5}, {2000000000, 20, 3}};
    MPI_Datatype spaced = TYPE(create_resized, MPI_DOUBLE, 0, 24);

    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        struct trial trial = {i % 2 ? SCATTERV : GATHERV,
                              {0, i % 3 ? MPI_DOUBLE : spaced, USUAL},
                              {counts[i / 2][rank], MPI_DOUBLE, USUAL},
                              .in_place = i == 1 || i == 6};

        memcpy(trial.counts, counts[i / 2], sizeof trial.counts);
        memcpy(trial.displacements, displacements[i / 2], sizeof trial.displacements);
        REPLAY(TAKEN, trial);
    }
    /* The parts of a scatter may overlap. */
    PLAY(TAKEN, SCATTERV, {0, MPI_INT, USUAL}, {4, MPI_INT, USUAL}, .counts = {4, 4, 4},
         .displacements = {0, 0, 2});
    PLAY(TAKEN, GATHER, {0, MPI_INT, USUAL}, {0, MPI_INT, USUAL});
}

/* One datatype of absolute addresses, over three allocations. */
static void from_bottom(const enum memory memories[3])
{
    enum {
        EACH = 128
    };
    int *pieces[3];
    MPI_Aint addresses[3];
    int all[RANKS][3][EACH];
    int own[EACH];
    MPI_Datatype type;

    for (int i = 0; i < 3; i++) {
        pieces[i] = memory_new(memories[i], sizeof own);
        MPI_Get_address(pieces[i], &addresses[i]);
    }
    for (size_t i = 0; i < sizeof all / sizeof(int); i++)
        ((int *)all)[i] = (int)i;
    type = TYPE(create_hindexed_block, 3, EACH, addresses, MPI_INT);
    MPI_Scatter(all, 3 * EACH, MPI_INT, MPI_BOTTOM, 1, type, 0, MPI_COMM_WORLD);
    WENT(PASSED);
    for (int i = 0; i < 3; i++) {
        memory_copy(memories[i], own, pieces[i], sizeof own);
        CHECK(memcmp(own, all[rank][i], sizeof own) == 0);
    }
    memset(all, 0, sizeof all);
    /* Open MPI's MPI_Gather would allocate the type's whole extent. */
    MPI_Gatherv(MPI_BOTTOM, 1, type, all, INTS(3 * EACH, 3 * EACH, 3 * EACH),
                INTS(0, 3 * EACH, 6 * EACH), MPI_INT, 2, MPI_COMM_WORLD);
    WENT(PASSED);
    for (size_t i = 0; rank == 2 && i < sizeof all / sizeof(int); i++)
        CHECK(((int *)all)[i] == (int)i);
}

void bottom(void)
{
    from_bottom((enum memory[]){USUAL, USUAL, USUAL});
    /* The stand-in's GPU addresses are further from the host's than any mapping reaches. */
    if (usual == GPU)
        from_bottom((enum memory[]){HOST, gpu_is_stand_in() ? MANAGED : GPU, HOST});
}

void big(void)
{
    struct side ints = {150001, MPI_INT, USUAL};
    struct side rows = {1, TYPE(vector, 150001, 1, 2, MPI_INT), USUAL};
    size_t room = 4 << 20;

    PLAY(TAKEN, ALLREDUCE, ints, ints, .op = MPI_MAX, .room = room);
    PLAY(TAKEN, SCATTER, ints, rank ? rows : ints, .root = 1, .room = room);
    PLAY(PASSED, ALLREDUCE, ints, ints, .op = MPI_BXOR, .room = room);
}

static void expect_error(int code, int expected)
{
    int class = MPI_SUCCESS;

    MPI_Error_class(code, &class);
    CHECK(class == expected);
    WENT(PASSED);
}

/* MPI's answers to them stay as they are. */
void mistakes(void)
{
    MPI_Comm world = MPI_COMM_WORLD;
    int *send = memory_new(USUAL, 64);
    int *recv = memory_new(USUAL, 64);

    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
#ifdef OPEN_MPI /* MPICH 4.0 crashes on it */
    expect_error(MPI_Allreduce(send, recv, -1, MPI_INT, MPI_SUM, world), MPI_ERR_COUNT);
#endif
    expect_error(MPI_Allreduce(send, recv, 2, MPI_INT, MPI_OP_NULL, world), MPI_ERR_OP);
    expect_error(MPI_Allreduce(send, recv, 2, MPI_INT, MPI_SUM, MPI_COMM_NULL), MPI_ERR_COMM);
    expect_error(MPI_Gather(send, 2, MPI_INT, recv, 2, MPI_INT, RANKS, world), MPI_ERR_ROOT);
    expect_error(MPI_Scatter(send, 2, MPI_INT, recv, 2, MPI_DATATYPE_NULL, 0, world), MPI_ERR_TYPE);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);

    /* A receiver with room to spare, which both MPIs let pass. */
    PLAY(PASSED, SCATTERV, {0, MPI_INT, USUAL}, {rank == 2 ? 9 : 4, MPI_INT, USUAL},
         .counts = {4, 4, 4}, .displacements = {0, 4, 8});
    SUM(TAKEN);
}
