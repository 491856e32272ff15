/* The two commands that Collforge's CMake files run. Neither ever fetches. */
#include <stdio.h>

#include "builder/archs/dialect.h"
#include "builder/cli.h"
#include "builder/cmake/check.h"
#include "builder/cmake/plan_file.h"
#include "builder/release/settle.h"
#include "builder/toolchain/jobs.h"
#include "builder/util/file.h"

/* Plans the one folder in --op, or else the built-in ops of the sources in the current folder. */
static cf_status make_plan(const struct cf_context *context, struct cf_build_plan *plan)
{
    struct cf_arena *arena = context->arena;
    struct cf_strings folders = cf_strings_split(arena, context->options.op, "");
    struct cf_gpus gpus = {0};
    struct cf_toolkit toolkit;
    struct cf_op_set ops;
    cf_status status = cf_op_set_load(arena, folders.count ? NULL : ".", &folders, &ops);

    if (status == CF_OK)
        status = cf_toolkit_find(context, context->options.cuda, &toolkit);
    if (status == CF_OK)
        status = cf_build_plan_make(context, &toolkit, &ops, &gpus, plan);
    if (status == CF_OK && !toolkit.nvcc)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "CUDA %u.%u is not installed, and CMake never downloads it: name a toolkit "
                       "with -DCOLLFORGE_CUDA=DIR, or run `collforge fetch --cuda %u.%u`",
                       CF_CUDA_PARTS(toolkit.version), CF_CUDA_PARTS(toolkit.version));
    if (status == CF_OK)
        status = cf_build_plan_accept(context, plan);
    return status == CF_OK ? cf_host_find(arena, &toolkit, &plan->host) : status;
}

/* Prints the job limit, then the targets asked for, which CMake keeps for its later runs. */
cf_status cf_command_cmake_plan(struct cf_context *context)
{
    struct cf_arena *arena = context->arena;
    const char *file = cf_path_resolve(arena, context->options.operands.items[0]);
    struct cf_build_plan plan;
    const char *wanted;
    cf_status status = make_plan(context, &plan);

    if (status == CF_OK)
        status = cf_plan_check_paths(arena, &plan);
    if (status == CF_OK)
        status = cf_path_check_buildable("the build folder", cf_path_parent(arena, file));
    if (status == CF_OK)
        status = cf_file_write(arena, file, cf_plan_file_text(arena, &plan));
    if (status == CF_OK)
        status = cf_dialect_format(arena, CF_DIALECT_CMAKE, &plan.wanted, &wanted);
    if (status == CF_OK)
        printf("%u;%s", cf_jobs_default(arena), wanted);
    return status;
}

/* Checks a compiler's output by its extension, and removes a bad one so that it is made again. */
cf_status cf_command_cmake_check(struct cf_context *context)
{
    const struct cf_options *options = &context->options;
    const char *file = options->operands.items[0];
    cf_status status;

    if (options->op && cf_ends_with(file, ".ptx"))
        status = cf_check_ptx(context->arena, options->op, file);
    else if (cf_ends_with(file, ".cubin"))
        status = cf_check_cubin(context->arena, options->op, file);
    else if (options->archs && cf_ends_with(file, ".fatbin"))
        status = cf_check_fatbin(context->arena, file, options->archs);
    else
        return cf_fail(CF_ERROR_ARGUMENT, "there is no check for \"%s\"", file);
    if (status == CF_OK && cf_ends_with(file, ".ptx"))
        status = cf_settle_ptx(context->arena, file);
    if (status != CF_OK)
        remove(file);
    return status;
}
