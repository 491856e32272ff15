/* From the targets that a list asks for to those that one toolkit builds for one op. */
#ifndef CF_BUILDER_ARCHS_FILTER_H
#define CF_BUILDER_ARCHS_FILTER_H

#include "base/target.h"
#include "builder/util/arena.h"

/* All zero is no limit. */
struct cf_op_limits {
    unsigned min_cc;
    unsigned max_cc;
    unsigned min_cuda;
    bool needs_a;
};

/* An op does not run on a GPU outside min_cc..max_cc, even where its code would load. */
bool cf_op_limits_allow(const struct cf_op_limits *limits, unsigned gpu_cc);

struct cf_filter {
    unsigned cuda; /* 13000 for 13.0 */
    const struct cf_target_set *cuda_cubins;
    const char *op_name; /* for messages; may be NULL where there are no limits */
    struct cf_op_limits limits;
};

/* A target that was asked for and is not built as such. */
struct cf_change {
    struct cf_target wanted;
    bool dropped;
    struct cf_target replacement; /* unless dropped */
    const char *reason;
    const char *loss; /* if dropped: which GPUs have no code because of it; NULL for none */
};

struct cf_selection {
    struct cf_target_set kept;
    struct cf_op_limits limits;
    struct cf_change *changes;
    size_t change_count;
};

void cf_filter_apply(struct cf_arena *arena, const struct cf_filter *filter,
                     const struct cf_target_set *wanted, struct cf_selection *selection);

/* The kept target that a GPU would run. NULL if there is none, or the limits rule the GPU out. */
const struct cf_target *cf_selection_best(const struct cf_selection *selection, unsigned gpu_cc);

/* "7.0", "9.0a" or "PTX for 7.0". */
const char *cf_target_describe(struct cf_arena *arena, struct cf_target target);

/* "dropped 7.0 (from ORIGIN): reason", then the loss on a line of its own. */
const char *cf_change_describe(struct cf_arena *arena, const struct cf_change *change,
                               const char *origin);

#endif
