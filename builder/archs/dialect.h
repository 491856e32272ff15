/* Targets in the words of other build systems. */
#ifndef CF_BUILDER_ARCHS_DIALECT_H
#define CF_BUILDER_ARCHS_DIALECT_H

#include "base/target.h"
#include "builder/util/arena.h"

/* In the order of the enum. */
#define CF_DIALECT_NAMES "targets nvcc cmake torch"

enum cf_dialect {
    CF_DIALECT_TARGETS,
    CF_DIALECT_NVCC,
    CF_DIALECT_CMAKE,
    CF_DIALECT_TORCH
};

/* CF_ERROR_UNSUPPORTED where the dialect cannot say exactly these targets. */
cf_status cf_dialect_format(struct cf_arena *arena, enum cf_dialect dialect,
                            const struct cf_target_set *targets, const char **text);

/* What a user of that dialect should know about these targets, or NULL. */
const char *cf_dialect_caveat(enum cf_dialect dialect, const struct cf_target_set *targets);

/* "sm_80 sm_90 compute_90". */
const char *cf_targets_text(struct cf_arena *arena, const struct cf_target_set *targets);

#endif
