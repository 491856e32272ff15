#include "builder/cmake/plan_file.h"

#include <ctype.h>
#include <string.h>

#include "builder/archs/dialect.h"
#include "builder/util/file.h"

/* cmake/CollforgePlan.cmake reads exactly this one. */
#define PLAN_FORMAT 1

cf_status cf_path_check_buildable(const char *what, const char *path)
{
    for (const char *at = path; *at; at++)
        if (strchr(";\"`$\\#<>|[],:*?", *at) || iscntrl((unsigned char)*at))
            return cf_fail(CF_ERROR_UNSUPPORTED,
                           "%s, %s, has '%c' in its path, which CMake, Ninja or nvcc would act on: "
                           "use a path without it",
                           what, path, *at);
    return CF_OK;
}

static cf_status check_op_paths(struct cf_arena *arena, const struct cf_op_spec *op)
{
    cf_status status =
        cf_path_check_buildable("an op's file", cf_path_join(arena, op->folder, op->kernels));

    for (size_t i = 0; status == CF_OK && i < op->sources.count; i++)
        status = cf_path_check_buildable("an op's file", op->sources.items[i]);
    return status;
}

cf_status cf_plan_check_paths(struct cf_arena *arena, const struct cf_build_plan *plan)
{
    cf_status status = cf_path_check_buildable("the toolkit", plan->toolkit.nvcc);

    if (status == CF_OK)
        status = cf_path_check_buildable("the host compiler", plan->host.compiler);
    for (size_t i = 0; status == CF_OK && i < plan->op_count; i++)
        status = check_op_paths(arena, &plan->ops[i].op->spec);
    return status;
}

static const char *escape(struct cf_arena *arena, const char *text, const char *special)
{
    struct cf_buffer escaped = {.arena = arena};

    for (; *text; text++)
        cf_buffer_printf(&escaped, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    return cf_buffer_text(&escaped);
}

struct writer {
    struct cf_buffer text;
    const char *prefix;
};

static void set_text(struct writer *writer, const char *name, const char *value)
{
    cf_buffer_printf(&writer->text, "set(%s_%s \"%s\")\n", writer->prefix, name,
                     escape(writer->text.arena, value ? value : "", "\\\"$@"));
}

static void set_number(struct writer *writer, const char *name, unsigned value)
{
    set_text(writer, name, cf_format(writer->text.arena, "%u", value));
}

static void set_list(struct writer *writer, const char *name, const struct cf_strings *list)
{
    set_text(writer, name, cf_strings_join(writer->text.arena, list, ";"));
}

static void op_manifest(struct cf_json *json, const struct cf_op_plan *plan)
{
    const struct cf_op_spec *op = &plan->op->spec;

    cf_json_begin_object(json, NULL);
    cf_json_string(json, "name", op->name);
    cf_json_targets(json, "targets", &plan->selection.kept);
    cf_json_string(json, "skipped", plan->skip_reason);
    cf_json_begin_array(json, "arguments");
    for (size_t i = 0; i < op->arguments.count; i++) {
        cf_json_begin_object(json, NULL);
        cf_json_string(json, "name", op->arguments.items[i].name);
        cf_json_string(json, "type", op->arguments.items[i].type);
        cf_json_end_object(json);
    }
    cf_json_end_array(json);
    cf_json_end_object(json);
}

static void write_op(struct writer *writer, const struct cf_op_plan *plan)
{
    struct cf_arena *arena = writer->text.arena;
    const struct cf_op_spec *op = &plan->op->spec;
    struct cf_json manifest = {.buffer.arena = arena};
    struct cf_strings targets =
        cf_strings_split(arena, cf_targets_text(arena, &plan->selection.kept), " ");

    writer->prefix = cf_format(arena, "CF_OP_%s", op->name);
    set_text(writer, "FOLDER", op->folder);
    set_text(writer, "KERNELS", cf_path_join(arena, op->folder, op->kernels));
    set_list(writer, "SOURCES", &op->sources);
    set_list(writer, "CUDA_FLAGS", &op->cuda_flags);
    set_list(writer, "C_FLAGS", &op->c_flags);
    set_list(writer, "LINK_FLAGS", &op->link_flags);
    set_list(writer, "TARGETS", &targets);
    set_number(writer, "MIN_CC", op->limits.min_cc);
    set_number(writer, "MAX_CC", op->limits.max_cc);
    set_text(writer, "SKIP_REASON_IN_C",
             plan->skip_reason ? escape(arena, plan->skip_reason, "\\\"?") : "");
    set_text(writer, "PACKAGE", op->package);
    set_text(writer, "VERSION", op->version);
    set_text(writer, "LICENSE", op->license);
    set_text(writer, "DESCRIPTION", op->description);
    set_text(writer, "MAINTAINER", op->maintainer);
    op_manifest(&manifest, plan);
    set_text(writer, "MANIFEST", cf_buffer_text(&manifest.buffer));
}

static void write_toolkit(struct writer *writer, const struct cf_build_plan *plan)
{
    unsigned version = plan->toolkit.version;

    set_text(writer, "NVCC", plan->toolkit.nvcc);
    set_text(writer, "FATBINARY", plan->host.fatbinary);
    set_text(writer, "HOST_COMPILER", plan->host.compiler);
    set_text(writer, "TOOLKIT_IDENTITY", plan->host.identity);
    set_text(writer, "CUDA_INCLUDE_DIR", plan->host.include_dir);
    set_text(writer, "CUDA_FULL_VERSION", plan->toolkit.full_version);
    set_number(writer, "CUDA_VERSION", version);
    set_number(writer, "CUDA_MAJOR", CF_CUDA_MAJOR(version));
    set_number(writer, "MIN_DRIVER", cf_cuda_min_driver(version));
}

const char *cf_plan_file_text(struct cf_arena *arena, const struct cf_build_plan *plan)
{
    struct writer writer = {.text.arena = arena, .prefix = "CF"};
    struct cf_strings builtin = {0};
    struct cf_strings outside = {0};

    cf_buffer_printf(&writer.text, "# Written by collforge; edits are lost.\n");
    set_number(&writer, "PLAN_FORMAT", PLAN_FORMAT);
    write_toolkit(&writer, plan);
    for (size_t i = 0; i < plan->op_count; i++)
        cf_strings_add(arena, plan->ops[i].op->builtin ? &builtin : &outside,
                       plan->ops[i].op->spec.name);
    set_list(&writer, "BUILTIN_OPS", &builtin);
    set_list(&writer, "OUTSIDE_OPS", &outside);
    for (size_t i = 0; i < plan->op_count; i++)
        write_op(&writer, &plan->ops[i]);
    return writer.text.text;
}
