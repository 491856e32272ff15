#include "builder/build/tools.h"

#include <string.h>

#include "base/text.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

static const struct cf_part cmake_part = {
    .name = "cmake-3.31",
    .title = "CMake 3.25 or newer",
    .conda = "cmake=3.31",
    .pip = "cmake==3.31.*",
    .remedy = "install the package cmake",
};
static const struct cf_part ninja_part = {
    .name = "ninja-1.13",
    .title = "Ninja",
    .conda = "ninja=1.13",
    .pip = "ninja==1.13.*",
    .remedy = "install the package ninja-build",
};
static const struct cf_part rpm_part = {
    .name = "rpm-4",
    .title = "rpmbuild",
    .conda = "rpm-tools=4",
    .remedy = "install the package rpm or rpm-build, or leave rpm out of --package",
};

static bool is_new_cmake(struct cf_arena *arena, const char *program)
{
    const struct cf_process process = {.argv = CF_ARGV(program, "--version")};
    const char *label = "cmake version ";
    const char *output;
    const char *at =
        cf_process_run(arena, &process, &output) == CF_OK ? strstr(output, label) : NULL;

    return at && strverscmp(at + strlen(label), "3.25") >= 0;
}

static bool runs(struct cf_arena *arena, const char *program)
{
    const struct cf_process process = {.argv = CF_ARGV(program, "--version")};
    const char *output;

    return cf_process_run(arena, &process, &output) == CF_OK;
}

static void add_missing(struct cf_arena *arena, struct cf_tools *tools, struct cf_part part)
{
    tools->missing = cf_arena_grow(arena, tools->missing, tools->missing_count, sizeof part);
    tools->missing[tools->missing_count++] = part;
}

static const char *find_tool(const struct cf_context *context, const char *name,
                             bool (*serves)(struct cf_arena *arena, const char *program),
                             const struct cf_part *part, struct cf_tools *tools)
{
    struct cf_arena *arena = context->arena;
    const char *cached = cf_cache_find(context, part->name);
    /* pip's layout first: its bin/ may hold only a Python script in front of the program. */
    const char *const places[] = {
        name,
        cached ? cf_format(arena, "%s/%s/data/bin/%s", cached, name, name) : NULL,
        cached ? cf_format(arena, "%s/bin/%s", cached, name) : NULL,
    };

    for (size_t i = 0; i < CF_COUNT_OF(places); i++) {
        const char *program = places[i] ? cf_program_find(arena, places[i]) : NULL;

        if (program && serves(arena, program))
            return program;
    }
    add_missing(arena, tools, *part);
    return NULL;
}

static void find_crosses(const struct cf_request *request, struct cf_tools *tools)
{
    struct cf_arena *arena = request->context->arena;

    for (size_t i = 0; request->formats && i < request->cpus.count; i++) {
        struct cf_cross cross = cf_cross_find(request->context, request->cpus.items[i]);

        if (cross.lacks_compiler)
            add_missing(arena, tools, cf_cross_compiler_part(arena, cross.cpu));
        if (cross.lacks_sysroot)
            add_missing(arena, tools, cf_cross_sysroot_part(arena, cross.cpu));
        tools->crosses[tools->cross_count++] = cross;
    }
}

const struct cf_cross *cf_tools_cross(const struct cf_tools *tools, const char *cpu)
{
    for (size_t i = 0; i < tools->cross_count; i++)
        if (strcmp(tools->crosses[i].cpu, cpu) == 0)
            return &tools->crosses[i];
    return NULL;
}

static void find_parts(const struct cf_request *request, struct cf_tools *tools)
{
    const struct cf_context *context = request->context;

    *tools = (struct cf_tools){0};
    if (cf_request_needs_verbs(request)) {
        tools->verbs = cf_verbs_find(context);
        if (!tools->verbs.folder)
            add_missing(context->arena, tools, cf_verbs_part);
    }
    tools->cmake = find_tool(context, "cmake", is_new_cmake, &cmake_part, tools);
    tools->ninja = find_tool(context, "ninja", runs, &ninja_part, tools);
    if (cf_request_wants_format(request, "rpm"))
        tools->rpmbuild = find_tool(context, "rpmbuild", runs, &rpm_part, tools);
    find_crosses(request, tools);

    const char *rpm = cf_cache_find(context, rpm_part.name);

    if (rpm && tools->rpmbuild &&
        cf_starts_with(tools->rpmbuild, cf_path_resolve(context->arena, rpm)))
        tools->fetched_rpm = rpm;
}

const char *cf_tools_find_cmake(const struct cf_context *context)
{
    struct cf_tools tools = {0};

    return find_tool(context, "cmake", is_new_cmake, &cmake_part, &tools);
}

void cf_tools_find(const struct cf_request *request, struct cf_tools *tools)
{
    struct cf_arena *arena = request->context->arena;

    find_parts(request, tools);
    if (tools->verbs.too_old)
        cf_note("passed over %s, which is older than " CF_VERBS_OLDEST, tools->verbs.too_old);
    for (size_t i = 0; i < request->plan_count; i++)
        if (!request->plans[i].toolkit.nvcc)
            add_missing(arena, tools, cf_cache_cuda_part(arena, request->plans[i].toolkit.version));
}

static cf_status refuse_offline(const struct cf_context *context, const struct cf_tools *tools)
{
    struct cf_buffer list = {.arena = context->arena};

    for (size_t i = 0; i < tools->missing_count; i++)
        cf_buffer_printf(&list, "\n  %s: %s", tools->missing[i].title, tools->missing[i].remedy);
    return cf_fail(CF_ERROR_UNSUPPORTED,
                   "%s forbids fetching, and these are missing:%s\n`collforge fetch` with the same "
                   "flags puts them into COLLFORGE_CACHE, a folder that can be copied here",
                   context->options.offline ? "--offline" : "COLLFORGE_OFFLINE", list.text);
}

static const struct cf_part *first_needed(const struct cf_tools *tools)
{
    for (size_t i = 0; i < tools->missing_count; i++)
        if (!tools->missing[i].optional)
            return &tools->missing[i];
    return NULL;
}

static cf_status fetch_missing(const struct cf_request *request, struct cf_tools *tools)
{
    const struct cf_context *context = request->context;

    for (size_t i = 0; i < tools->missing_count; i++) {
        cf_status status = cf_cache_fetch(context, &tools->missing[i]);

        if (status == CF_OK)
            continue;
        if (status == CF_ERROR_ABORTED || !tools->missing[i].optional)
            return status;
        cf_note("%s", cf_last_error());
    }
    find_parts(request, tools);
    if (cf_signals_check() != CF_OK)
        return CF_ERROR_ABORTED;

    const struct cf_part *part = first_needed(tools);

    if (part)
        return cf_fail(CF_ERROR_UNSUPPORTED, "the %s in %s cannot be used here: %s", part->name,
                       cf_cache_folder(context), part->remedy);
    return CF_OK;
}

cf_status cf_tools_fetch(const struct cf_request *request, struct cf_tools *tools)
{
    const struct cf_context *context = request->context;
    cf_status status = CF_OK;

    if (context->options.offline || context->settings.offline)
        status = first_needed(tools) ? refuse_offline(context, tools) : CF_OK;
    else if (tools->missing_count > 0)
        status = fetch_missing(request, tools);
    for (size_t i = 0; status == CF_OK && i < tools->cross_count; i++) {
        struct cf_cross *cross = &tools->crosses[i];

        if (cross->lacks_sysroot)
            cf_note("there is no glibc " CF_OLDEST_GLIBC
                    " sysroot for %s, so its packages are built "
                    "against the local glibc, and their labels say which version they need",
                    cross->cpu);
        cross->lacks_sysroot = false;
    }
    return status;
}
