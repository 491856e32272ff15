/*
 * The harness for the adapter's scenarios. The main thread drives all ranks, on GPU 0. Buffers are
 * pinned host memory, so that a scenario reads and writes them itself.
 *
 * usage: gpu_nccl [--stand-in LIBCUDA] [SCENARIO...]
 */
#ifndef CF_TESTS_NCCL_CREW_H
#define CF_TESTS_NCCL_CREW_H

#include <pthread.h>
#include <stdbool.h>

#include "adapters/nccl/api.h"
#include "tools/kit/cuda.h"

enum {
    RANKS = 3,
    COUNT = 1000,    /* elements for each rank */
    ROOM = 8 * COUNT /* of a buffer */
};

struct member {
    ncclComm_t comm; /* the harness aborts it afterwards, unless it is NULL */
    CUstream stream;
    CUstream other_stream;
    int32_t *send; /* starts with input(rank, i) */
    int32_t *recv; /* starts with UNTOUCHED */
};

extern struct member crew[RANKS];
extern bool on_stand_in;

enum {
    JOINED = 1,        /* the ranks have a communicator from the start */
    NEEDS_GPU = 2,     /* the stand-in has no graphs */
    NEEDS_STAND_IN = 4 /* for several GPUs, or to look at a launch */
};

struct scenario {
    const char *name;
    void (*run)(void);
    unsigned flags;
};

/* Each ends with one that has no name. */
extern const struct scenario value_scenarios[], group_scenarios[], life_scenarios[],
    fault_scenarios[];

#define UNTOUCHED (-7)

static inline int32_t input(int rank, size_t i)
{
    return (rank + 1) * 100000 + (int32_t)i;
}

static inline int32_t sum_of_inputs(size_t i)
{
    return input(0, i) + input(1, i) + input(2, i);
}

#define EACH_RANK(r) for (int(r) = 0; (r) < RANKS; (r)++)

/* Makes the call for each rank `r`, with `m` its member, in one group. */
#define ALL(call)                                                                                  \
    do {                                                                                           \
        OK(ncclGroupStart());                                                                      \
        EACH_RANK (r) {                                                                            \
            struct member *m = &crew[r];                                                           \
            OK(call);                                                                              \
        }                                                                                          \
        OK(ncclGroupEnd());                                                                        \
    } while (0)

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : cf_die("%s:%d: %s is false", __FILE__, __LINE__, #condition))

/* Checks `got[i] == wanted` for each i below `count`. */
#define VALUES(got, count, wanted)                                                                 \
    for (size_t i = 0; i < (size_t)(count); i++)                                                   \
    (got)[i] == (wanted) ? (void)0                                                                 \
                         : cf_die("%s:%d: element %zu is %g, not %g", __FILE__, __LINE__, i,       \
                                  (double)(got)[i], (double)(wanted))

/* Checks the result, and that the thread's last message holds `text`. */
#define EXPECT(call, wanted, text) crew_expect(call, wanted, text, __FILE__, __LINE__)
#define OK(call) EXPECT(call, ncclSuccess, "")
void crew_expect(ncclResult_t result, ncclResult_t wanted, const char *text, const char *file,
                 int line);

/* The COLLFORGE_TIMEOUT that scenarios start with. */
static inline const char *crew_timeout(void)
{
    return on_stand_in ? "60" : "10";
}

ncclConfig_t crew_config(int blocking);

/* One more communicator of all ranks. */
void crew_join(ncclComm_t comms[RANKS]);

void crew_reset_buffers(void);

/* Waits for each rank's first stream. */
void crew_finish(void);

/* An allreduce on communicators that number their ranks as they like. It checks the sums. */
void crew_try(const ncclComm_t *comms, int count);

ncclResult_t crew_async_error(ncclComm_t comm);

/* Polls until the async error is no longer `state`, and returns it. */
ncclResult_t crew_await_change(ncclComm_t comm, ncclResult_t state);

/* Holds a stream up for a while, and then runs `function` in its order. */
void crew_later(CUstream stream, void (*function)(void *), void *argument);

bool crew_is_busy(CUstream stream);
void crew_pause(void);

pthread_t crew_start_thread(void *(*body)(void *), void *argument);

#endif
