/* How many compilers this process may run at once. */
#ifndef CF_BUILDER_TOOLCHAIN_JOBS_H
#define CF_BUILDER_TOOLCHAIN_JOBS_H

#include <stdint.h>

#include "builder/util/arena.h"

/* What cicc or ptxas may take on a large file of kernels. */
#define CF_JOB_BYTES (UINT64_C(3) << 29)

/*
 * No more than `cores`, the control group's CPU quota, or what fits in the memory that is free on
 * the machine and in the control group; at least 1. `root` is the folder that holds proc and sys.
 */
unsigned cf_jobs_within(struct cf_arena *arena, const char *root, unsigned cores);

/* That, for this machine and the cores that this process may use. */
unsigned cf_jobs_default(struct cf_arena *arena);

#endif
