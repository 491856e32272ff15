/* Calls with a bad argument on rank 1, which every path must refuse alike. */
#ifndef CF_TESTS_GPU_REFUSALS_H
#define CF_TESTS_GPU_REFUSALS_H

#include "tests/gpu/rig.h"

/* Collective. Rank 1 calls `bad` and must get `detail` in its error, and the others call `good`. */
typedef void (*rig_refusal_check)(struct rig *rig, struct cf_workload good, struct cf_workload bad,
                                  const char *detail);

void rig_try_bad_calls(struct rig *rig, size_t allreduce_count, size_t other_count,
                       rig_refusal_check expect);

#endif
