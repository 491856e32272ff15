/* Timing a collective of any library, always in the same way. docs/bench.md has the method. */
#ifndef CF_BENCH_MEASURE_H
#define CF_BENCH_MEASURE_H

#include "tools/bench/settle.h"

/* A library under test, with its communicator and buffers. */
struct cf_contender {
    const struct cf_seat *seat;
    void *state;
    char *send;
    char *recv;
    const char *transport; /* NULL if the library does not say */
    void (*call)(void *state, const struct cf_workload *workload, CUstream stream);
    void (*check)(void *state); /* dies of an error that the finished calls have left */
    void (*abort)(void *state); /* NULL if its kernels end by themselves */
    void (*close)(struct cf_contender *contender);
};

/* Collective. Collforge, with buffers for the largest size. */
void cf_contender_open(struct cf_contender *contender, const struct cf_seat *seat,
                       const struct cf_bench_options *options);

/*
 * Collective. Microseconds per call: the median of the slowest rank. Every sample has new input
 * and its result checked; a wrong one ends every rank's process.
 */
double cf_measure(const struct cf_contender *contender, const struct cf_seat *seat,
                  struct cf_workload workload, bool graph);

#endif
