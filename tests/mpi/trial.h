/* An MPI program that checks each call's result, and whether the call reached MPI. */
#ifndef CF_TESTS_MPI_TRIAL_H
#define CF_TESTS_MPI_TRIAL_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) ((condition) ? (void)0 : die(__FILE__, __LINE__, #condition))

_Noreturn void die(const char *file, int line, const char *what);

enum {
    RANKS = 3
};

extern int rank; /* in MPI_COMM_WORLD */

/* memory.c */

enum memory {
    USUAL, /* as the command line says */
    HOST,
    GPU,
    MANAGED,
    POOL,
    PINNED
};

extern enum memory usual;

/* Memory is never freed. The first use of the GPU loads its driver. */
void *memory_new(enum memory memory, size_t bytes);
void memory_copy(enum memory memory, void *to, const void *from, size_t bytes);

/* A copy on the default stream that starts only after a while. */
void memory_copy_late(void *to, const void *from, size_t bytes);

void gpu_use_context(bool second);
void gpu_reset(void);
bool gpu_is_stand_in(void);

/* What the stand-in has copied into GPU memory for this thread; 0 with another driver. */
size_t gpu_bytes_written(void);

/* spies.c */

extern struct spies {
    atomic_int joins;
    atomic_int gpu_joins;
    atomic_int destroyed;
    _Atomic double timeout; /* of the last join */
    bool breaks_join;       /* this rank's init fails without a word to the others */
    bool delays_join;       /* this rank's init stalls after the allgather */
    bool lacks_gather;
} spies;

/* This thread's calls that reached MPI, other than allreduces of one element: the votes. */
extern _Thread_local int calls_in_mpi;
extern _Thread_local int votes;

/* trial.c */

enum function {
    ALLREDUCE,
    SCATTER,
    GATHER,
    SCATTERV,
    GATHERV
};

enum route {
    PASSED,
    TAKEN
};

struct side {
    int count;
    MPI_Datatype type;
    enum memory memory;
};

/*
 * `whole` is the root's long buffer or an allreduce's output, and `part` the other. Both lie in the
 * middle of `room` bytes. Whatever MPI is to ignore is given as garbage.
 */
struct trial {
    enum function function;
    struct side whole;
    struct side part;
    int root;
    int counts[RANKS];
    int displacements[RANKS];
    MPI_Op op;
    bool in_place;
    bool late;     /* the input arrives by work that is still queued on the default stream */
    bool large;    /* by MPI 4's large-count function, if there is one */
    MPI_Comm comm; /* 0 for the world */
    size_t room;   /* 0 for 16 KiB */
};

/* All bytes of both buffers must end up as MPI itself leaves them in host memory. */
void play_at(const char *file, int line, enum route route, struct trial trial);
#define PLAY(route, ...) play_at(__FILE__, __LINE__, route, (struct trial){__VA_ARGS__})
#define REPLAY(route, trial) play_at(__FILE__, __LINE__, route, trial)

/* A sum of five integers. */
#define SUM(route, ...)                                                                            \
    PLAY(route, ALLREDUCE, {5, MPI_INT, USUAL}, {5, MPI_INT, USUAL}, .op = MPI_SUM, __VA_ARGS__)

/* For a call made directly, since this thread's last one was checked. */
void went_at(const char *file, int line, enum route route);
#define WENT(route) went_at(__FILE__, __LINE__, route)

extern atomic_int calls[2]; /* by route */

/* Commits the type that a constructor makes. MPI_Finalize frees it. */
MPI_Datatype committed(MPI_Datatype *type);
#define TYPE(constructor, ...)                                                                     \
    (MPI_Type_##constructor(__VA_ARGS__, &new_type), committed(&new_type))
extern MPI_Datatype new_type;
void free_types(void);

/* X(name) */
#define SCENARIOS(X)                                                                               \
    X(numbers)                                                                                     \
    X(other_reductions)                                                                            \
    X(types_by_rank)                                                                               \
    X(constructors)                                                                                \
    X(in_place)                                                                                    \
    X(uneven)                                                                                      \
    X(bottom)                                                                                      \
    X(big)                                                                                         \
    X(mistakes)                                                                                    \
    X(splits)                                                                                      \
    X(inter)                                                                                       \
    X(many)                                                                                        \
    X(pending)                                                                                     \
    X(duplicating)                                                                                 \
    X(all_ids)                                                                                     \
    X(slow_join)                                                                                   \
    X(threads)                                                                                     \
    X(freeing)                                                                                     \
    X(forking)                                                                                     \
    X(finalizing)                                                                                  \
    X(brief)                                                                                       \
    X(failed_join)                                                                                 \
    X(no_join)                                                                                     \
    X(absent_rank)                                                                                 \
    X(lacking_op)                                                                                  \
    X(no_driver)                                                                                   \
    X(facing)                                                                                      \
    X(empty_without_cuda)                                                                          \
    X(default_stream)                                                                              \
    X(allocators)                                                                                  \
    X(contexts)                                                                                    \
    X(reset)

#define DECLARE(name) void name(void);
SCENARIOS(DECLARE)

#endif
