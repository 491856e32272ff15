#include "builder/report/report.h"

#include "builder/options.h"
#include "builder/util/file.h"

static cf_status load_ops(const struct cf_context *context, struct cf_op_set *ops)
{
    const char *list = context->options.ops;
    struct cf_strings names = {0};
    const char *source;
    cf_status status = cf_option_items(context->arena, "--ops", list, &names);

    if (cf_source_folder(context->arena, &source) != CF_OK)
        source = NULL;
    return status == CF_OK ? cf_op_set_load(context->arena, source, &names, ops) : status;
}

static void find_host(struct cf_arena *arena, struct cf_report *report)
{
    struct cf_build_plan *plan = &report->plan;

    if (!plan->toolkit.nvcc) {
        report->host_problem = "not checked, since the toolkit is not installed";
    } else if (cf_host_find(arena, &plan->toolkit, &plan->host) != CF_OK) {
        report->host_problem = cf_format(arena, "%s", cf_last_error());
        plan->host = (struct cf_host){0};
    }
}

cf_status cf_report_make(const struct cf_context *context, struct cf_report *report)
{
    const struct cf_verbs verbs = cf_verbs_find(context);
    struct cf_toolkit toolkit;

    *report = (struct cf_report){.old_ib_header = verbs.too_old};
    if (verbs.folder)
        report->ib_header = cf_path_join(context->arena, verbs.folder, CF_VERBS_HEADER);

    cf_status status = load_ops(context, &report->ops);

    if (status == CF_OK)
        status = cf_toolkit_find(context, context->options.cuda, &toolkit);
    if (status == CF_OK)
        status = cf_build_plan_make(context, &toolkit, &report->ops, &report->gpus, &report->plan);
    if (status != CF_OK)
        return status;
    cf_gpus_detect(context, &report->gpus);
    find_host(context->arena, report);
    return CF_OK;
}

const char *cf_code_for_gpu(const struct cf_selection *selection, unsigned cc)
{
    const struct cf_target *best = cf_selection_best(selection, cc);

    if (!best)
        return "none";
    return best->kind == CF_TARGET_CUBIN ? "cubin" : "ptx";
}
