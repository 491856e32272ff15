/* The command line of the benchmarks. */
#ifndef CF_BENCH_OPTIONS_H
#define CF_BENCH_OPTIONS_H

#include "tools/kit/workload.h"

#define CF_BENCH_SIZES_MAX 64

struct cf_bench_options {
    struct cf_workload workload; /* all but its count and buffers; memory is 0 if not given */
    int ranks;                   /* 0 to join the launcher's job */
    int nodes;                   /* pretend ones; 0 for none */
    bool threads;
    bool graph;
    bool registered;
    bool json;
    bool tune;
    bool every_op;                       /* none was named, which only --tune allows */
    size_t offset;                       /* of both buffers, in elements */
    uint64_t listed[CF_BENCH_SIZES_MAX]; /* --sizes, rising; `max` is then the last */
    size_t listed_count;
    uint64_t min; /* bytes; 0 if not given */
    uint64_t max;
    uint64_t factor;
    size_t counts[CF_BENCH_SIZES_MAX]; /* rising; cf_bench_settle lists them */
    size_t size_count;
};

/* Exits with 0 after --help, which prints `about` too, and with 2 on input it does not understand.
 */
void cf_bench_parse(int argc, char **argv, const char *about, struct cf_bench_options *options);

/* Prints the complaint about the command line, and exits with 2. */
_Noreturn void cf_bench_reject(const char *format, ...) CF_PRINTF(1, 2);

/* Rejects a root that is not among options->ranks. */
void cf_bench_check_root(const struct cf_bench_options *options);

#endif
