/* `collforge build` and `collforge fetch`, which is its first half. */
#include <stdio.h>

#include "base/text.h"
#include "builder/archs/dialect.h"
#include "builder/build/leftovers.h"
#include "builder/build/steps.h"
#include "builder/cli.h"
#include "builder/cmake/plan_file.h"
#include "builder/util/file.h"
#include "builder/util/process.h"

static struct cf_strings format_names(struct cf_arena *arena, unsigned formats)
{
    struct cf_strings names = {0};

    for (size_t i = 0; i < CF_PACKAGE_FORMAT_COUNT; i++)
        if (formats >> i & 1)
            cf_strings_add(arena, &names, cf_package_formats[i].name);
    return names;
}

static struct cf_strings package_names(struct cf_arena *arena, const struct cf_variant *variant)
{
    const struct cf_build_plan *plan = variant->plan;
    struct cf_strings names = {0};

    if (cf_plan_has_runtime(plan))
        cf_strings_add(arena, &names, cf_format(arena, "collforge-%s", variant->name));
    for (size_t i = 0; variant->outside_ops && i < plan->op_count; i++)
        if (!plan->ops[i].op->builtin)
            cf_strings_add(arena, &names,
                           cf_format(arena, "%s-%s", plan->ops[i].op->spec.package,
                                     cf_plan_cuda_name(arena, plan)));
    return names;
}

static struct cf_strings missing_titles(struct cf_arena *arena, const struct cf_tools *tools)
{
    struct cf_strings titles = {0};

    for (size_t i = 0; i < tools->missing_count; i++)
        cf_strings_add(arena, &titles, tools->missing[i].title);
    return titles;
}

static void print_toolkit(FILE *stream, struct cf_arena *arena, const struct cf_build_plan *plan)
{
    fputs(cf_toolkit_describe(arena, &plan->toolkit), stream);
    if (plan->host.compiler)
        fprintf(stream, " with %s %s", plan->host.family, plan->host.version);
    fputc('\n', stream);
    for (size_t i = 0; i < plan->op_count; i++) {
        const struct cf_op_plan *op = &plan->ops[i];

        if (op->op->wanted)
            fprintf(stream, "  %s: %s\n", op->op->spec.name,
                    op->skip_reason ? "skipped" : cf_targets_text(arena, &op->selection.kept));
    }
}

static void print_plan(FILE *stream, const struct cf_request *request, const struct cf_tools *tools)
{
    struct cf_arena *arena = request->context->arena;
    struct cf_strings formats = format_names(arena, request->formats);
    struct cf_strings mpi_formats = format_names(arena, cf_request_mpi_formats(request));

    for (size_t i = 0; i < request->plan_count; i++)
        print_toolkit(stream, arena, &request->plans[i]);
    for (size_t i = 0; i < tools->cross_count; i++)
        fprintf(stream, "%s: %s\n", tools->crosses[i].cpu,
                cf_cross_describe(arena, &tools->crosses[i]));
    for (size_t i = 0; i < request->variant_count; i++) {
        struct cf_strings packages = package_names(arena, &request->variants[i]);

        if (cf_variant_is_built(request, &request->variants[i]))
            fprintf(stream, "%s for %s, as %s\n", cf_strings_join(arena, &packages, ", "),
                    request->variants[i].cpu, cf_strings_join(arena, &formats, ", "));
    }
    if (request->mpi.compiler)
        fprintf(stream, "collforge-%s for %s, as %s\n", request->mpi.flavour, request->mpi.cpu,
                cf_strings_join(arena, &mpi_formats, ", "));
    for (size_t i = 0; i < tools->missing_count; i++)
        fprintf(stream, "missing: %s\n", tools->missing[i].title);
}

/* They build this variant alone, on any machine: the arch list is spelt out. */
static struct cf_strings variant_flags(const struct cf_request *request,
                                       const struct cf_variant *variant)
{
    struct cf_arena *arena = request->context->arena;
    const struct cf_options *options = &request->context->options;
    const struct cf_build_plan *plan = variant->plan;
    const struct cf_strings formats = format_names(arena, request->formats);
    const char *const values[][2] = {
        {"cuda", cf_format(arena, "%u.%u", CF_CUDA_PARTS(plan->toolkit.version))},
        {"ib", variant->ib ? "on" : "off"},
        {"cpu", variant->cpu},
        {"archs", cf_replace(arena, cf_targets_text(arena, &plan->wanted), " ", ",")},
        {"ops", options->ops},
        {"mpi", variant->mpi ? options->mpi : NULL},
        {"package", formats.count ? cf_strings_join(arena, &formats, ",") : "none"},
        {"release", cf_format(arena, "%u", request->release)},
    };
    struct cf_strings flags = {0};

    for (size_t i = 0; i < CF_COUNT_OF(values); i++)
        if (values[i][1])
            cf_strings_add(arena, &flags, cf_format(arena, "--%s=%s", values[i][0], values[i][1]));
    if (options->strict)
        cf_strings_add(arena, &flags, "--strict");
    return flags;
}

static void variants_json(struct cf_json *json, const struct cf_request *request)
{
    struct cf_arena *arena = json->buffer.arena;

    cf_json_begin_array(json, "variants");
    for (size_t i = 0; i < request->variant_count; i++) {
        const struct cf_variant *variant = &request->variants[i];
        struct cf_strings packages = package_names(arena, variant);
        struct cf_strings flags = variant_flags(request, variant);

        if (variant->mpi)
            cf_strings_add(arena, &packages,
                           cf_format(arena, "collforge-%s", request->mpi.flavour));
        cf_json_begin_object(json, NULL);
        cf_json_string(json, "name", variant->name);
        cf_json_string(json, "cuda",
                       cf_format(arena, "%u.%u", CF_CUDA_PARTS(variant->plan->toolkit.version)));
        cf_json_bool(json, "ib", variant->ib);
        cf_json_string(json, "cpu", variant->cpu);
        cf_json_strings(json, "packages", &packages);
        cf_json_strings(json, "flags", &flags);
        cf_json_end_object(json);
    }
    cf_json_end_array(json);
}

static void toolchains_json(struct cf_json *json, const struct cf_tools *tools)
{
    cf_json_begin_array(json, "toolchains");
    for (size_t i = 0; i < tools->cross_count; i++) {
        const struct cf_cross *cross = &tools->crosses[i];

        cf_json_begin_object(json, NULL);
        cf_json_string(json, "cpu", cross->cpu);
        cf_json_string(json, "compiler", cf_cross_compiler(cross));
        cf_json_string(json, "sysroot", cross->sysroot);
        cf_json_end_object(json);
    }
    cf_json_end_array(json);
}

static void print_json(const struct cf_request *request, const struct cf_tools *tools,
                       const struct cf_strings *files)
{
    struct cf_json json = {.buffer.arena = request->context->arena};
    struct cf_strings formats = format_names(json.buffer.arena, request->formats);
    struct cf_strings missing = missing_titles(json.buffer.arena, tools);

    cf_json_begin_object(&json, NULL);
    cf_json_number(&json, "format", 1);
    cf_json_begin_array(&json, "toolkits");
    for (size_t i = 0; i < request->plan_count; i++) {
        cf_json_begin_object(&json, NULL);
        cf_build_plan_json(&json, &request->plans[i]);
        cf_json_end_object(&json);
    }
    cf_json_end_array(&json);
    toolchains_json(&json, tools);
    variants_json(&json, request);
    cf_json_strings(&json, "package_formats", &formats);
    cf_json_number(&json, "release", request->release);
    cf_json_number(&json, "jobs", request->jobs);
    cf_json_string(&json, "out", request->out);
    cf_json_strings(&json, "missing", &missing);
    cf_json_strings(&json, "files", files);
    cf_json_end_object(&json);
    cf_json_print(&json);
}

static void print_without_files(const struct cf_request *request, const struct cf_tools *tools)
{
    if (request->context->options.json)
        print_json(request, tools, &(struct cf_strings){0});
    else
        print_plan(stdout, request, tools);
}

static void print_files(const struct cf_request *request, const struct cf_tools *tools,
                        const struct cf_results *results)
{
    struct cf_arena *arena = request->context->arena;
    struct cf_strings files = {0};

    for (size_t i = 0; i < results->count; i++)
        if (results->items[i].path)
            cf_strings_add(arena, &files,
                           cf_path_join(arena, request->out, results->items[i].name));
    if (request->context->options.json)
        print_json(request, tools, &files);
    else
        puts(cf_strings_join(arena, &files, "\n"));
}

/* All that can be refused is refused before anything is fetched. */
static cf_status prepare(const struct cf_context *context, bool publishes,
                         struct cf_request *request, struct cf_tools *tools)
{
    cf_status status = cf_request_read(context, request);

    if (status == CF_OK && publishes)
        status = cf_out_check(context->arena, request->out);
    for (size_t i = 0; status == CF_OK && i < request->plan_count; i++)
        if (request->plans[i].toolkit.nvcc)
            status = cf_request_complete(request, &request->plans[i]);
    if (status != CF_OK)
        return status;
    cf_tools_find(request, tools);
    if (context->options.dry_run)
        return CF_OK;
    cf_signals_catch();
    status = cf_tools_fetch(request, tools);
    if (status == CF_OK && tools->verbs.folder)
        status = cf_path_check_buildable("the folder of rdma-core's headers", tools->verbs.folder);
    for (size_t i = 0; status == CF_OK && i < tools->cross_count; i++)
        if (tools->crosses[i].sysroot)
            status = cf_path_check_buildable("the sysroot", tools->crosses[i].sysroot);
    for (size_t i = 0; status == CF_OK && i < request->plan_count; i++)
        if (!request->plans[i].toolkit.nvcc)
            status = cf_request_complete(request, &request->plans[i]);
    return status;
}

cf_status cf_command_fetch(struct cf_context *context)
{
    struct cf_request request;
    struct cf_tools tools;
    cf_status status = prepare(context, false, &request, &tools);

    if (status == CF_OK)
        print_without_files(&request, &tools);
    return status;
}

cf_status cf_command_build(struct cf_context *context)
{
    struct cf_results results = {0};
    struct cf_request request;
    struct cf_tools tools;
    cf_status status = prepare(context, true, &request, &tools);

    if (status != CF_OK)
        return status;
    if (context->options.dry_run) {
        print_without_files(&request, &tools);
        return CF_OK;
    }
    print_plan(stderr, &request, &tools);
    status = cf_build_run(&request, &tools, &results);
    if (status != CF_OK)
        return status;
    cf_leftovers_note(&request);
    print_files(&request, &tools, &results);
    return CF_OK;
}
