/*
 * The harness for tests of collectives. It needs no test library, so the programs run on any node
 * with a driver.
 *
 * A program runs the scenarios that its arguments name, or all. With no GPU it
 * exits with 77, which means skipped. CF_TEST_PLACEMENT=processes or threads overrides each
 * scenario's own. CF_TEST_NODES picks those on certain pretend nodes, or with "-" on none.
 */
#ifndef CF_TESTS_GPU_RIG_H
#define CF_TESTS_GPU_RIG_H

#include <collforge.h>

#include "base/text.h"
#include "tools/kit/workload.h"

enum placement {
    THREADS,
    PROCESSES, /* slow where they share a GPU without MPS, so these make few calls */
};

/* One rank. Buffers are cut from two arenas, which start as plain cuMemAlloc memory. */
struct rig {
    struct cf_seat seat;
    int rank;
    int ranks;
    cf_comm *comm;
    char *arena[2];
    size_t arena_bytes;
    uint64_t seed;
};

struct scenario {
    const char *name;
    void (*run)(struct rig *rig);
    int ranks;
    enum placement placement;
    size_t arena_bytes; /* 0 for RIG_ARENA */
    /*
     * Pretend nodes, as a letter per rank, repeated as need be; NULL for none. A "!" in front keeps
     * the GPUs from mapping each other.
     */
    const char *nodes;
};

#define RIG_ARENA ((size_t)80 << 20)
#define RIG_GUARD 256

/* Counts that take the one-shot algorithms, and the pipelines, for any type and number of ranks. */
enum {
    SMALL = 301,
    LARGE = 1100009
};

/* The size of an allreduce that takes the flagged two-shot algorithm, on 3 or more ranks. */
enum {
    MEDIUM_BYTES = 300007
};

struct layout {
    bool in_place;
    size_t send_skew; /* elements past a 256-byte boundary */
    size_t recv_skew;
};

/* Set before rig_main by a program whose op needs a newer GPU than the built-in ones. */
extern bool rig_may_lack_code;

/* The same by one that runs on host memory, and then needs no driver. */
extern cf_memory rig_memory;

int rig_main(int argc, char **argv, const struct scenario *scenarios, size_t count);

#define CHECK(condition, ...)                                                                      \
    ((condition) ? (void)0 : rig_fail(__FILE__, __LINE__, #condition, __VA_ARGS__))
_Noreturn void rig_fail(const char *file, int line, const char *condition, const char *format, ...)
    CF_PRINTF(4, 5);

/* Checks the status, and that the communicator's message holds `text` if it is an error. */
#define EXPECT(rig, call, wanted, text) rig_expect(rig, call, wanted, text, __FILE__, __LINE__)
#define OK(rig, call) EXPECT(rig, call, CF_OK, "")
void rig_expect(const struct rig *rig, cf_status status, cf_status wanted, const char *text,
                const char *file, int line);

void rig_barrier(const struct rig *rig);

/* Collective. Replaces the communicator with a new one. */
void rig_rejoin(struct rig *rig, double timeout);

/* Collective. Registers both arenas, or on this rank nothing. */
void rig_register(struct rig *rig, bool offer, cf_region *regions[2]);

/* A call of f32 sums, which the caller may alter. */
struct cf_workload rig_workload(enum cf_collective collective, size_t count, int root);

/* Places the buffers in the arenas. Those that this rank does not need are NULL. */
void rig_place(const struct rig *rig, struct cf_workload *workload, struct layout layout);

/* Poisons the output and the bytes around it, and loads new input. */
void rig_prepare(struct rig *rig, struct cf_workload *workload);

/* Checks the output, that the bytes around it are untouched, and the input where it survives. */
void rig_verify(const struct rig *rig, const struct cf_workload *workload);

void rig_verify_untouched(const struct rig *rig, const char *buffer, size_t bytes);

void rig_verify_no_output(const struct rig *rig, const struct cf_workload *workload);

/* Collective. All of the above around one call. */
void rig_run(struct rig *rig, struct cf_workload workload, struct layout layout);

/* Collective. Runs each collective at SMALL and LARGE. */
void rig_run_each(struct rig *rig, struct layout layout);

/* Captures `count` placed calls on the rank's stream. */
CUgraphExec rig_capture(const struct rig *rig, const struct cf_workload *workloads, size_t count);

#endif
