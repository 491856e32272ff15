/* The command line of the benchmarks, and the sizes that it asks for. */
#ifndef CF_BENCH_OPTIONS_H
#define CF_BENCH_OPTIONS_H

#include "tools/kit/workload.h"

#define CF_BENCH_SIZES_MAX 64

struct cf_bench_options {
    struct cf_workload workload; /* all but its count and buffers */
    int ranks;
    bool threads;
    bool graph;
    bool registered;
    bool json;
    size_t counts[CF_BENCH_SIZES_MAX]; /* rising */
    size_t size_count;
};

/* Exits with 0 after --help, which prints `about` too, and with 2 on input it does not understand.
 */
void cf_bench_parse(int argc, char **argv, const char *about, struct cf_bench_options *options);

/* The size that stands for a count: one rank's buffer for allreduce, else the root's. */
size_t cf_bench_bytes(const struct cf_bench_options *options, size_t count);

/* The largest of those. */
size_t cf_bench_capacity(const struct cf_bench_options *options);

#endif
