/* NCCL as a library under test, opened at run time as libnccl.so.2. */
#ifndef CF_BENCH_NCCL_H
#define CF_BENCH_NCCL_H

#include "tools/bench/measure.h"

/* Opens the library and returns its version, as 23203 for 2.32.3. */
int cf_nccl_load(const struct cf_seat *seat);

/* Collective. It has no buffers yet. The blocks are per rank, and 0 leaves that limit to NCCL. */
void cf_nccl_join(struct cf_contender *contender, const struct cf_seat *seat, int least_blocks,
                  int most_blocks);

#endif
