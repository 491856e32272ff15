/* What a benchmark's command line leaves to the job and the machine. */
#ifndef CF_BENCH_SETTLE_H
#define CF_BENCH_SETTLE_H

#include "tools/bench/options.h"

/* Runs `body` on the ranks that the options ask for, with the options as its context. */
int cf_bench_start(struct cf_bench_options *options, cf_team_body body);

/* Collective. This rank's own copy of the options, with the ranks, memory and sizes decided. */
struct cf_bench_options cf_bench_settle(const struct cf_bench_options *asked,
                                        const struct cf_member *member);

/* The size that stands for a count: one rank's buffer for allreduce, else the root's. */
size_t cf_bench_bytes(const struct cf_bench_options *options, size_t count);

/* The largest of those. */
size_t cf_bench_capacity(const struct cf_bench_options *options);

#endif
