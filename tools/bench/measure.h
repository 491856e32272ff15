/* Timing a collective of any library, always in the same way. docs/bench.md has the method. */
#ifndef CF_BENCH_MEASURE_H
#define CF_BENCH_MEASURE_H

#include "tools/bench/settle.h"

#define CF_CONTENDER_BUFFERS 4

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
    /* Collective. At most CF_CONTENDER_BUFFERS, which last until it closes. */
    char *(*new_buffer)(const struct cf_contender *contender, size_t bytes, bool registered);
    void (*close)(struct cf_contender *contender);
};

/* Collective. Collforge on a new communicator, even in a launcher's job, and with no buffers. */
void cf_contender_join(struct cf_contender *contender, const struct cf_seat *seat);

/* Collective. Collforge, with buffers for the largest size. */
void cf_contender_open(struct cf_contender *contender, const struct cf_seat *seat,
                       const struct cf_bench_options *options);

/*
 * Collective. Microseconds per call: the median of the slowest rank. Every sample has new input
 * and its result checked; a wrong one ends every rank's process.
 */
double cf_measure(const struct cf_contender *contender, struct cf_workload workload, bool graph);

/* For runs of many cases, which cannot give each all the time that cf_measure does. */
struct cf_method {
    bool graph;
    size_t least_samples;
    double sampling_s; /* no further samples are taken after this long */
    double patience_s; /* for a batch of a library that has `abort` */
    double to_beat_us; /* if not 0, a case that is clearly slower ends early */
};

double cf_measure_by(const struct cf_method *method, const struct cf_contender *contender,
                     struct cf_workload workload);

/* Says so on stderr if the time of a small call shows that the ranks take turns on a GPU. */
void cf_note_taking_turns(const struct cf_seat *seat, double time_us);

#endif
