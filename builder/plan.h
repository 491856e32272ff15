/* What one toolkit builds of each op, and why. Every command starts from this. */
#ifndef CF_BUILDER_PLAN_H
#define CF_BUILDER_PLAN_H

#include "builder/archs/list.h"
#include "builder/ops/op_set.h"
#include "builder/toolchain/host.h"
#include "builder/util/json.h"

struct cf_op_plan {
    const struct cf_op_choice *op;
    struct cf_selection selection;
    const char *skip_reason;  /* NULL if it is built */
    const char *alike;        /* the names of all wanted ops with its limits, its own too */
    struct cf_selection told; /* `selection`, with reasons that speak for all of those */
};

struct cf_build_plan {
    struct cf_toolkit toolkit;
    struct cf_host host; /* all zero until the caller runs cf_host_find */
    struct cf_arch_source source;
    struct cf_target_set wanted;
    struct cf_selection selection; /* by the toolkit's limits alone */
    struct cf_op_plan *ops;
    size_t op_count;
};

/*
 * Reads the arch list and filters it for the toolkit and each op. Prints nothing, and an empty
 * result is no error. `gpus` is filled in only if the list needs it, and may serve several plans.
 */
cf_status cf_build_plan_make(const struct cf_context *context, const struct cf_toolkit *toolkit,
                             const struct cf_op_set *ops, struct cf_gpus *gpus,
                             struct cf_build_plan *plan);

/*
 * Notes where the list came from and what became of it. CF_ERROR_UNSUPPORTED if nothing is left, if
 * nothing is left of an op that was named, or if --strict is given and a target was dropped.
 */
cf_status cf_build_plan_accept(const struct cf_context *context, const struct cf_build_plan *plan);

/* The part of that which is about nothing being left. */
cf_status cf_build_plan_check_left(struct cf_arena *arena, const struct cf_build_plan *plan);

/* "\"8.0;9.0\" from --archs", or the default with the reason for it. */
const char *cf_build_plan_source(struct cf_arena *arena, const struct cf_build_plan *plan);

/* Each writes members into an open object. This one: targets, dropped and changed. */
void cf_selection_json(struct cf_json *json, const struct cf_selection *selection);

/* cuda, nvcc, host_compiler, list and list_source. */
void cf_build_plan_inputs_json(struct cf_json *json, const struct cf_build_plan *plan);

/* Those, and ops. */
void cf_build_plan_json(struct cf_json *json, const struct cf_build_plan *plan);

#endif
