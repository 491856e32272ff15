#include "builder/report/report.h"

#include "builder/options.h"
#include "builder/util/file.h"
#include "builder/util/process.h"

static void add_folders(struct cf_arena *arena, struct cf_strings *folders, const char *list,
                        const char *below)
{
    struct cf_strings items = cf_strings_split(arena, list, ":");

    for (size_t i = 0; i < items.count; i++)
        cf_strings_add(arena, folders, cf_path_join(arena, items.items[i], below));
}

/* Where CMake and the C compiler look. */
static const char *find_ib_header(struct cf_arena *arena)
{
    struct cf_strings folders = {0};

    add_folders(arena, &folders, cf_environment_get("CMAKE_PREFIX_PATH"), "include");
    add_folders(arena, &folders, cf_environment_get("CPATH"), "");
    add_folders(arena, &folders, cf_environment_get("C_INCLUDE_PATH"), "");
    add_folders(arena, &folders, "/usr/local:/usr", "include");
    for (size_t i = 0; i < folders.count; i++) {
        const char *header = cf_path_join(arena, folders.items[i], "infiniband/verbs.h");

        if (cf_path_is_file(header))
            return header;
    }
    return NULL;
}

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
    struct cf_toolkit toolkit;

    *report = (struct cf_report){.ib_header = find_ib_header(context->arena)};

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
