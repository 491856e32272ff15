/*
 * Ninja rebuilds a file only for an input that is newer. These remove a compiled file whose inputs
 * differ in any way from those that it was made of, which OUTPUT.inputs records as a digest. Call
 * them before Ninja runs, to remove, and after it, to record.
 */
#ifndef CF_BUILDER_BUILD_STALE_H
#define CF_BUILDER_BUILD_STALE_H

#include "builder/util/arena.h"

/* For what is compiled from source in the folder of a device build. */
cf_status cf_stale_remove_kernels(struct cf_arena *arena, const char *folder);

/* For the object files in the folder of a configured host build. */
cf_status cf_stale_remove_objects(struct cf_arena *arena, const char *ninja, const char *folder);

#endif
