#include <stdio.h>

#include "builder/archs/dialect.h"
#include "builder/cli.h"
#include "builder/options.h"
#include "builder/plan.h"
#include "builder/util/note.h"

/* Leaves `ops` with just the op that --op names, or empty. */
static cf_status load_op(const struct cf_context *context, struct cf_op_set *ops)
{
    struct cf_strings names = cf_strings_split(context->arena, context->options.op, "");
    const char *source;

    *ops = (struct cf_op_set){0};
    if (names.count == 0)
        return CF_OK;
    if (cf_source_folder(context->arena, &source) != CF_OK)
        source = NULL;

    cf_status status = cf_op_set_load(context->arena, source, &names, ops);

    if (status != CF_OK)
        return status;
    while (!ops->items->named)
        ops->items++;
    ops->count = 1;
    return CF_OK;
}

static cf_status print_result(const struct cf_context *context, const struct cf_build_plan *plan,
                              enum cf_dialect dialect)
{
    const struct cf_selection *selection =
        plan->op_count ? &plan->ops[0].selection : &plan->selection;
    const char *caveat = cf_dialect_caveat(dialect, &selection->kept);
    struct cf_json json = {.buffer.arena = context->arena};
    const char *text;
    cf_status status = cf_dialect_format(context->arena, dialect, &selection->kept, &text);

    if (status != CF_OK)
        return status;
    if (caveat)
        cf_note("%s", caveat);
    if (!context->options.json) {
        puts(text);
        return CF_OK;
    }
    cf_json_begin_object(&json, NULL);
    cf_json_number(&json, "format", 1);
    cf_build_plan_inputs_json(&json, plan);
    cf_json_string(&json, "op", plan->op_count ? plan->ops[0].op->spec.name : NULL);
    cf_selection_json(&json, selection);
    cf_json_string(&json, "text", text);
    cf_json_end_object(&json);
    cf_json_print(&json);
    return CF_OK;
}

cf_status cf_command_archs(struct cf_context *context)
{
    const char *format = context->options.format ? context->options.format : "targets";
    struct cf_gpus gpus = {0};
    struct cf_toolkit toolkit;
    struct cf_build_plan plan;
    struct cf_op_set ops;
    size_t dialect;
    cf_status status =
        cf_option_choice(context->arena, "--format", format, CF_DIALECT_NAMES, &dialect);

    if (status == CF_OK)
        status = load_op(context, &ops);
    if (status == CF_OK)
        status = cf_toolkit_find(context, context->options.cuda, &toolkit);
    if (status == CF_OK)
        status = cf_build_plan_make(context, &toolkit, &ops, &gpus, &plan);
    if (status == CF_OK)
        status = cf_build_plan_accept(context, &plan);
    return status == CF_OK ? print_result(context, &plan, (enum cf_dialect)dialect) : status;
}
