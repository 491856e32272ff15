#include "builder/plan.h"

#include <string.h>

#include "builder/util/note.h"

static const char *why_skipped(struct cf_arena *arena, const struct cf_selection *selection)
{
    struct cf_strings reasons = {0};

    for (size_t i = 0; i < selection->change_count; i++)
        if (!cf_strings_contain(&reasons, selection->changes[i].reason))
            cf_strings_add(arena, &reasons, selection->changes[i].reason);
    return cf_format(arena, "no target of the list is left: %s",
                     cf_strings_join(arena, &reasons, "; "));
}

static bool same_limits(const struct cf_op_limits *a, const struct cf_op_limits *b)
{
    return a->min_cc == b->min_cc && a->max_cc == b->max_cc && a->min_cuda == b->min_cuda &&
           a->needs_a == b->needs_a;
}

/* Fills in `alike`, and returns how a reason names those ops. */
static const char *find_alike(struct cf_arena *arena, const struct cf_op_set *ops,
                              struct cf_op_plan *result)
{
    struct cf_strings names = {0};
    size_t wanted = 0;

    for (size_t i = 0; i < ops->count; i++) {
        const struct cf_op_choice *other = &ops->items[i];

        wanted += other->wanted;
        if (other->wanted && same_limits(&other->spec.limits, &result->op->spec.limits))
            cf_strings_add(arena, &names, other->spec.name);
    }
    result->alike = cf_strings_join(arena, &names, ", ");
    if (names.count == 1)
        return result->alike;
    return names.count == wanted ? "each op" : cf_format(arena, "each of %s", result->alike);
}

static void plan_op(struct cf_arena *arena, const struct cf_build_plan *plan,
                    const struct cf_op_set *ops, const struct cf_op_choice *op,
                    struct cf_op_plan *result)
{
    struct cf_filter filter = {plan->toolkit.version, &plan->toolkit.cubins, op->spec.name,
                               op->spec.limits};

    result->op = op;
    if (!op->wanted) {
        result->skip_reason = "it was not among the ops asked for";
        return;
    }
    cf_filter_apply(arena, &filter, &plan->wanted, &result->selection);
    if (result->selection.kept.count == 0)
        result->skip_reason = why_skipped(arena, &result->selection);
    filter.op_name = find_alike(arena, ops, result);
    cf_filter_apply(arena, &filter, &plan->wanted, &result->told);
}

cf_status cf_build_plan_make(const struct cf_context *context, const struct cf_toolkit *toolkit,
                             const struct cf_op_set *ops, struct cf_gpus *gpus,
                             struct cf_build_plan *plan)
{
    struct cf_arena *arena = context->arena;
    const struct cf_filter filter = {.cuda = toolkit->version, .cuda_cubins = &toolkit->cubins};

    *plan = (struct cf_build_plan){
        .toolkit = *toolkit,
        .source = cf_arch_source_find(context, gpus),
        .ops = cf_arena_alloc(arena, ops->count * sizeof *plan->ops),
        .op_count = ops->count,
    };

    cf_status status =
        cf_arch_source_read(context, &plan->source, &toolkit->cubins, gpus, &plan->wanted);

    if (status != CF_OK)
        return status;
    cf_filter_apply(arena, &filter, &plan->wanted, &plan->selection);
    for (size_t i = 0; i < ops->count; i++)
        plan_op(arena, plan, ops, &ops->items[i], &plan->ops[i]);
    return CF_OK;
}

const char *cf_build_plan_source(struct cf_arena *arena, const struct cf_build_plan *plan)
{
    const struct cf_arch_source *source = &plan->source;

    if (source->why)
        return cf_format(arena, "\"%s\", the default, since no list is given and %s", source->text,
                         source->why);
    return cf_format(arena, "\"%s\" from %s", source->text, source->origin);
}

/* Several ops often lose the same target for the same reason; `said` keeps that to one note. */
static void note_once(struct cf_arena *arena, const char *note, struct cf_strings *said)
{
    if (!cf_strings_contain(said, note)) {
        cf_note("%s", note);
        cf_strings_add(arena, said, note);
    }
}

static bool note_changes(struct cf_arena *arena, const struct cf_selection *selection,
                         const char *origin, struct cf_strings *said)
{
    bool dropped = false;

    for (size_t i = 0; i < selection->change_count; i++) {
        dropped |= selection->changes[i].dropped;
        note_once(arena, cf_change_describe(arena, &selection->changes[i], origin), said);
    }
    return dropped;
}

cf_status cf_build_plan_check_left(struct cf_arena *arena, const struct cf_build_plan *plan)
{
    size_t built = plan->op_count == 0 ? plan->selection.kept.count : 0;
    struct cf_strings said = {0};

    for (size_t i = 0; i < plan->op_count; i++) {
        const struct cf_op_plan *op = &plan->ops[i];

        if (op->skip_reason && op->op->named)
            return cf_fail(CF_ERROR_UNSUPPORTED, "cannot build %s: %s", op->op->spec.name,
                           op->skip_reason);
        if (op->skip_reason && op->op->wanted)
            note_once(arena,
                      cf_format(arena, "skipped %s: %s", op->alike, why_skipped(arena, &op->told)),
                      &said);
        built += !op->skip_reason;
    }
    if (built == 0)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "no target is left of the list %s with CUDA %u.%u: change the list, or "
                       "choose another toolkit with --cuda",
                       cf_build_plan_source(arena, plan), CF_CUDA_PARTS(plan->toolkit.version));
    return CF_OK;
}

cf_status cf_build_plan_accept(const struct cf_context *context, const struct cf_build_plan *plan)
{
    struct cf_arena *arena = context->arena;
    const char *origin = plan->source.origin;
    struct cf_strings said = {0};
    bool dropped = false;

    cf_note("the arch list is %s", cf_build_plan_source(arena, plan));
    if (plan->op_count == 0)
        dropped = note_changes(arena, &plan->selection, origin, &said);
    for (size_t i = 0; i < plan->op_count; i++)
        dropped |= note_changes(arena, &plan->ops[i].told, origin, &said);

    cf_status status = cf_build_plan_check_left(arena, plan);

    if (status == CF_OK && dropped && context->options.strict)
        return cf_fail(CF_ERROR_UNSUPPORTED, "--strict forbids dropping a target: take it off the "
                                             "list, or choose another toolkit with --cuda");
    return status;
}

static void changes_json(struct cf_json *json, const char *key,
                         const struct cf_selection *selection, bool dropped)
{
    char name[CF_TARGET_NAME_MAX];

    cf_json_begin_array(json, key);
    for (size_t i = 0; i < selection->change_count; i++) {
        const struct cf_change *change = &selection->changes[i];

        if (change->dropped != dropped)
            continue;
        cf_json_begin_object(json, NULL);
        cf_json_string(json, "target", cf_target_name(change->wanted, name));
        if (dropped)
            cf_json_string(json, "loss", change->loss);
        else
            cf_json_string(json, "became", cf_target_name(change->replacement, name));
        cf_json_string(json, "reason", change->reason);
        cf_json_end_object(json);
    }
    cf_json_end_array(json);
}

void cf_selection_json(struct cf_json *json, const struct cf_selection *selection)
{
    cf_json_targets(json, "targets", &selection->kept);
    changes_json(json, "dropped", selection, true);
    changes_json(json, "changed", selection, false);
}

void cf_build_plan_inputs_json(struct cf_json *json, const struct cf_build_plan *plan)
{
    struct cf_arena *arena = json->buffer.arena;

    cf_json_string(json, "cuda", cf_format(arena, "%u.%u", CF_CUDA_PARTS(plan->toolkit.version)));
    cf_json_string(json, "nvcc", plan->toolkit.nvcc);
    cf_json_string(json, "host_compiler", plan->host.compiler);
    cf_json_string(json, "list", plan->source.text);
    cf_json_string(json, "list_source", plan->source.origin);
}

void cf_build_plan_json(struct cf_json *json, const struct cf_build_plan *plan)
{
    cf_build_plan_inputs_json(json, plan);
    cf_json_begin_array(json, "ops");
    for (size_t i = 0; i < plan->op_count; i++) {
        const struct cf_op_plan *op = &plan->ops[i];

        if (!op->op->wanted)
            continue;
        cf_json_begin_object(json, NULL);
        cf_json_string(json, "name", op->op->spec.name);
        cf_json_string(json, "skipped", op->skip_reason);
        cf_selection_json(json, &op->selection);
        cf_json_end_object(json);
    }
    cf_json_end_array(json);
}
