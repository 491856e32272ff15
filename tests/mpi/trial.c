#include "tests/mpi/trial.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : die(file, line, #condition))
#define GARBAGE ((void *)8)

atomic_int calls[2];
MPI_Datatype new_type;

static MPI_Datatype types[256];
static size_t type_count;
static _Thread_local int calls_accounted;

void die(const char *file, int line, const char *what)
{
    fprintf(stderr, "rank %d: %s:%d: failed: %s\n", rank, file, line, what);
    _Exit(1);
}

MPI_Datatype committed(MPI_Datatype *type)
{
    CHECK(type_count < COUNT_OF(types));
    MPI_Type_commit(type);
    return types[type_count++] = *type;
}

void free_types(void)
{
    while (type_count > 0)
        MPI_Type_free(&types[--type_count]);
}

void went_at(const char *file, int line, enum route route)
{
    REQUIRE(calls_in_mpi - calls_accounted == (route == PASSED));
    calls_accounted = calls_in_mpi;
    calls[route]++;
}

struct arguments {
    void *whole, *part;
    struct side whole_side, part_side;
    const int *counts, *displacements;
};

#define CALL(PREFIX, SUFFIX, counts, displacements)                                                \
    switch (t->function) {                                                                         \
    case ALLREDUCE:                                                                                \
        return PREFIX##Allreduce##SUFFIX(a.part, a.whole, w.count, w.type, t->op, t->comm);        \
    case SCATTER:                                                                                  \
        return PREFIX##Scatter##SUFFIX(a.whole, w.count, w.type, a.part, p.count, p.type, t->root, \
                                       t->comm);                                                   \
    case GATHER:                                                                                   \
        return PREFIX##Gather##SUFFIX(a.part, p.count, p.type, a.whole, w.count, w.type, t->root,  \
                                      t->comm);                                                    \
    case SCATTERV:                                                                                 \
        return PREFIX##Scatterv##SUFFIX(a.whole, counts, displacements, w.type, a.part, p.count,   \
                                        p.type, t->root, t->comm);                                 \
    default:                                                                                       \
        return PREFIX##Gatherv##SUFFIX(a.part, p.count, p.type, a.whole, counts, displacements,    \
                                       w.type, t->root, t->comm);                                  \
    }

static int call(const struct trial *t, struct arguments a, bool as_reference)
{
    struct side w = a.whole_side;
    struct side p = a.part_side;

    if (as_reference)
        CALL(PMPI_, , a.counts, a.displacements)
#if MPI_VERSION >= 4
    MPI_Count counts[] = {t->counts[0], t->counts[1], t->counts[2]};
    MPI_Aint displacements[] = {t->displacements[0], t->displacements[1], t->displacements[2]};

    if (t->large)
        CALL(MPI_, _c, counts, displacements)
#endif
    CALL(MPI_, , a.counts, a.displacements)
}

static struct arguments arguments_of(const struct trial *t, char *whole, char *part)
{
    static const struct side ignored = {-1, MPI_DATATYPE_NULL, HOST};
    struct arguments a = {whole + t->room / 2, part + t->room / 2, t->whole, t->part,
                          t->counts,           t->displacements};
    int own = 0;
    int is_inter = 0;

    MPI_Comm_rank(t->comm, &own);
    MPI_Comm_test_inter(t->comm, &is_inter);
    if (t->function != ALLREDUCE && t->root != (is_inter ? MPI_ROOT : own))
        a = (struct arguments){GARBAGE, a.part, ignored, a.part_side, GARBAGE, GARBAGE};
    else if (t->in_place)
        a = (struct arguments){a.whole, MPI_IN_PLACE, a.whole_side,
                               ignored, a.counts,     a.displacements};
    if (a.part != MPI_IN_PLACE && t->part.count == 0)
        a.part = rank % 2 ? NULL : GARBAGE;
    return a;
}

static size_t output_bytes(const struct trial *t, const struct arguments *a)
{
    bool scatters = t->function == SCATTER || t->function == SCATTERV;
    struct side side = scatters ? a->part_side : a->whole_side;
    enum memory memory = side.memory == USUAL ? usual : side.memory;
    int size = 0;

    if (side.count < 0 || (memory != GPU && memory != POOL))
        return 0;
    MPI_Type_size(side.type, &size);
    if (t->function == GATHERV)
        side.count = t->counts[0] + t->counts[1] + t->counts[2];
    return (size_t)side.count * (size_t)size * (t->function == GATHER ? RANKS : 1);
}

static char *filled(size_t bytes)
{
    static _Thread_local uint32_t state;
    char *memory = malloc(bytes);

    CHECK(memory);
    for (size_t i = 0; i < bytes; i++) {
        state = state * 1664525 + 1013904223 + 2 * (uint32_t)rank;
        memory[i] = (char)(state >> 24);
    }
    return memory;
}

static char *copy_of(enum memory memory, const char *from, size_t bytes, bool late)
{
    char *copy = memory_new(memory, bytes);
    char *source = late ? memory_new(memory, bytes) : copy;

    memory_copy(memory, source, from, bytes);
    if (late)
        memory_copy_late(copy, source, bytes);
    return copy;
}

static bool holds(enum memory memory, char *actual, const char *expected, size_t bytes)
{
    char *copy = malloc(bytes);
    bool same;

    CHECK(copy);
    memory_copy(memory, copy, actual, bytes);
    same = memcmp(copy, expected, bytes) == 0;
    free(copy);
    if ((memory == USUAL ? usual : memory) == HOST)
        free(actual); /* NOLINT(clang-analyzer-unix.Malloc): it is never MPI_IN_PLACE */
    return same;
}

void play_at(const char *file, int line, enum route route, struct trial t)
{
    bool scatters = t.function == SCATTER || t.function == SCATTERV;

    t.comm = t.comm ? t.comm : MPI_COMM_WORLD;
    t.room = t.room ? t.room : 16384;

    char *expected_whole = filled(t.room);
    char *expected_part = filled(t.room);
    char *whole = copy_of(t.whole.memory, expected_whole, t.room, t.late && scatters);
    char *part = copy_of(t.part.memory, expected_part, t.room, t.late && !scatters);
    struct arguments arguments = arguments_of(&t, whole, part);
    size_t written = gpu_bytes_written();

    REQUIRE(call(&t, arguments, false) == MPI_SUCCESS);
    went_at(file, line, route);
    /* Gaps that were written back unchanged would compare equal. */
    if (gpu_is_stand_in() && route == PASSED && t.comm == MPI_COMM_WORLD && !t.late)
        REQUIRE(gpu_bytes_written() - written == output_bytes(&t, &arguments));
    call(&t, arguments_of(&t, expected_whole, expected_part), true);
    calls_accounted = calls_in_mpi;
    REQUIRE(holds(t.whole.memory, whole, expected_whole, t.room));
    REQUIRE(holds(t.part.memory, part, expected_part, t.room));
    free(expected_whole);
    free(expected_part); /* NOLINT(clang-analyzer-unix.Malloc): nor is this */
}
