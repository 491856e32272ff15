#include <complex.h>
#include <stdint.h>

#include "tests/mpi/trial.h"

enum {
    LENGTH = 7
};

static const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};

/* Of both signs, so that an unsigned type orders them differently. */
static int input(int of_rank, int index)
{
    return (of_rank * 3 + index * (of_rank + 1)) % 7 - 3;
}

static void reduce(void *values, size_t bytes, MPI_Datatype type, MPI_Op op)
{
    static void *send;
    static void *recv;

    if (!send) {
        send = memory_new(USUAL, 256);
        recv = memory_new(USUAL, 256);
    }
    memory_copy(USUAL, send, values, bytes);
    MPI_Allreduce(send, recv, LENGTH, type, op, MPI_COMM_WORLD);
    WENT(TAKEN);
    memory_copy(USUAL, values, recv, bytes);
}

#define DEFINE_CHECK(name, T)                                                                      \
    static void name(MPI_Datatype type)                                                            \
    {                                                                                              \
        for (size_t op = 0; op < COUNT_OF(ops); op++) {                                            \
            T values[LENGTH];                                                                      \
                                                                                                   \
            for (int i = 0; i < LENGTH; i++)                                                       \
                values[i] = (T)input(rank, i);                                                     \
            reduce(values, sizeof values, type, ops[op]);                                          \
            for (int i = 0; i < LENGTH; i++) {                                                     \
                T a = (T)input(0, i), b = (T)input(1, i), c = (T)input(2, i);                      \
                T low = a < b ? a : b, high = a < b ? b : a;                                       \
                T results[] = {a + b + c, a * b * c, low < c ? low : c, high < c ? c : high};      \
                                                                                                   \
                CHECK(values[i] == results[op]);                                                   \
            }                                                                                      \
        }                                                                                          \
    }

DEFINE_CHECK(as_i8, int8_t)
DEFINE_CHECK(as_u8, uint8_t)
DEFINE_CHECK(as_i32, int32_t)
DEFINE_CHECK(as_u32, uint32_t)
DEFINE_CHECK(as_i64, int64_t)
DEFINE_CHECK(as_u64, uint64_t)
DEFINE_CHECK(as_f32, float)
DEFINE_CHECK(as_f64, double)

/* The ranks use different names for one type. */
#define ONE_OF(...) ((MPI_Datatype[RANKS]){__VA_ARGS__})[rank]

void numbers(void)
{
    double complex values[LENGTH];

    as_i8(ONE_OF(MPI_INT8_T, MPI_SIGNED_CHAR, MPI_INT8_T));
    as_u8(ONE_OF(MPI_UINT8_T, MPI_UNSIGNED_CHAR, MPI_UINT8_T));
    as_i32(ONE_OF(MPI_INT32_T, MPI_INT, MPI_INTEGER));
    as_u32(ONE_OF(MPI_UINT32_T, MPI_UNSIGNED, MPI_UNSIGNED));
    as_i64(ONE_OF(MPI_INT64_T, MPI_LONG, MPI_LONG_LONG));
    as_i64(ONE_OF(MPI_AINT, MPI_OFFSET, MPI_COUNT));
    as_u64(ONE_OF(MPI_UINT64_T, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG));
    as_f32(ONE_OF(MPI_FLOAT, MPI_REAL, MPI_FLOAT));
    as_f64(ONE_OF(MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_DOUBLE));
    for (int i = 0; i < LENGTH; i++)
        values[i] = (double)rank + (double)i * I;
    reduce(values, sizeof values, MPI_C_DOUBLE_COMPLEX, MPI_SUM);
    for (int i = 0; i < LENGTH; i++)
        CHECK(values[i] == 3.0 + (double)(RANKS * i) * I);
    PLAY(TAKEN, ALLREDUCE, {0, MPI_INT, USUAL}, {0, MPI_INT, USUAL}, .op = MPI_SUM);
    SUM(TAKEN, .large = rank > 0);
}

/* It does not commute. */
static void keep_first(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (size_t i = 0; i < (size_t)*count; i++)
        ((int *)inout)[2 * i] = ((int *)in)[2 * i];
}

#ifdef OPEN_MPI /* MPICH picks its algorithm by the kind of reduction, and so hangs by itself */
static void add_integers(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((unsigned *)inout)[i] += ((unsigned *)in)[i];
}

/* Both before and after a call that lets the ranks skip their vote. */
static void one_rank_has_its_own_sum(void)
{
    struct side side = {5, MPI_UNSIGNED, USUAL};
    MPI_Comm comm;
    MPI_Op op;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Op_create(add_integers, 1, &op);
    for (int odd = 0; odd < 2; odd++) {
        PLAY(PASSED, ALLREDUCE, side, side, .op = rank == odd ? op : MPI_SUM, .comm = comm);
        SUM(TAKEN, .comm = comm);
    }
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
}
#endif

void other_reductions(void)
{
    const struct {
        MPI_Datatype type;
        MPI_Op op;
    } others[] = {{MPI_INT, MPI_BXOR},
                  {MPI_SHORT, MPI_MAX},
                  {MPI_C_FLOAT_COMPLEX, MPI_PROD},
                  {MPI_2INT, MPI_MAXLOC}};
    struct side spaced = {6, TYPE(create_resized, MPI_INT, 0, 2 * sizeof(int)), USUAL};
    MPI_Op op;

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct side side = {5, others[i].type, USUAL};

        PLAY(PASSED, ALLREDUCE, side, side, .op = others[i].op, .large = i % 2);
        SUM(TAKEN);
    }
    MPI_Op_create(keep_first, 0, &op);
    PLAY(PASSED, ALLREDUCE, spaced, spaced, .op = op);
    PLAY(PASSED, ALLREDUCE, spaced, spaced, .op = op, .in_place = true);
    MPI_Op_free(&op);
#ifdef OPEN_MPI
    one_rank_has_its_own_sum();
#endif
}
