/* NCCL as a library under test, opened at run time as libnccl.so.2. */
#ifndef CF_BENCH_NCCL_H
#define CF_BENCH_NCCL_H

#include "tools/bench/measure.h"

/* Opens the library and returns its version, as 23203 for 2.32.3. */
int cf_nccl_load(const struct cf_seat *seat);

/* Collective. `blocks` is the number per rank, or 0 for NCCL's own choice. */
void cf_nccl_open(struct cf_contender *contender, const struct cf_seat *seat,
                  const struct cf_bench_options *options, int blocks);

#endif
