#include "builder/toolchain/toolkit.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "builder/toolchain/cache.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

struct search {
    const struct cf_context *context;
    unsigned version; /* 0 for any */
    struct cf_toolkit *toolkit;
};

/* `nvcc --help` is the only list that has the "a" and "f" targets. */
static void read_cubins(const char *help, struct cf_target_set *cubins)
{
    const char *option = strstr(help, "\n--gpu-code");
    const char *values = option ? strstr(option, "Allowed values") : NULL;
    const char *end = values ? strstr(values, "'.") : NULL;

    cubins->count = 0;
    for (const char *at = end ? strstr(values, "'sm_") : NULL; at && at < end;
         at = strstr(at + 1, "'sm_")) {
        char *rest;
        struct cf_target cubin = {CF_TARGET_CUBIN, (unsigned)strtoul(at + 4, &rest, 10), '\0'};

        if (*rest && *rest != '\'')
            cubin.suffix = *rest;
        if (cubin.cc > 0)
            cf_target_set_add(cubins, cubin);
    }
}

/* nvcc looks for its parts beside the path that it was started by, so links must be followed. */
static const char *follow_links(struct cf_arena *arena, const char *nvcc)
{
    const char *real = cf_path_resolve(arena, nvcc);

    return strcmp(cf_path_name(real), "nvcc") == 0 ? real : cf_program_find(arena, nvcc);
}

static cf_status ask_version(struct cf_arena *arena, struct cf_toolkit *toolkit)
{
    const struct cf_process process = {.argv = CF_ARGV(toolkit->nvcc, "--version")};
    const char *output;
    cf_status status = cf_process_run(arena, &process, &output);
    const char *release = strstr(output, "release ");
    const char *full = release ? strstr(release, ", V") : NULL;

    if (status != CF_OK)
        return status;
    if (release) {
        const char *number = full ? full + strlen(", V") : release + strlen("release ");

        toolkit->full_version = cf_copy(arena, number, strspn(number, "0123456789."));
    }
    if (!release || !cf_cuda_parse(toolkit->full_version, &toolkit->version))
        return cf_fail(CF_ERROR_UNSUPPORTED, "%s --version names no CUDA release", toolkit->nvcc);
    if (toolkit->version < cf_cuda_table[0].version)
        return cf_fail(CF_ERROR_UNSUPPORTED, "%s is CUDA %s; Collforge needs 11.0 or newer",
                       toolkit->nvcc, toolkit->full_version);
    return CF_OK;
}

static cf_status probe(struct cf_arena *arena, const char *nvcc, const char *origin,
                       struct cf_toolkit *toolkit)
{
    *toolkit = (struct cf_toolkit){.nvcc = follow_links(arena, nvcc), .origin = origin};

    const struct cf_process process = {.argv = CF_ARGV(toolkit->nvcc, "--help")};
    const char *help;
    cf_status status = ask_version(arena, toolkit);

    if (status == CF_OK && cf_process_run(arena, &process, &help) == CF_OK)
        read_cubins(help, &toolkit->cubins);
    if (status == CF_OK && toolkit->cubins.count == 0)
        cf_cuda_cubins(toolkit->version, &toolkit->cubins);
    return status;
}

/* Every nvcc that `place` is or holds, in NVIDIA's, conda's and pip's layouts. */
static struct cf_strings compilers_in(struct cf_arena *arena, const char *place)
{
    static const char *const layouts[] = {
        "bin/nvcc",
        "nvcc",
        "cu[0-9]*/bin/nvcc",
        "nvidia/cu[0-9]*/bin/nvcc",
        "lib/python*/*-packages/nvidia/cu[0-9]*/bin/nvcc",
    };
    struct cf_strings compilers = {0};

    if (cf_path_is_program(place))
        cf_strings_add(arena, &compilers, cf_path_join(arena, ".", place));
    for (size_t i = 0; i < CF_COUNT_OF(layouts); i++) {
        struct cf_strings found = cf_path_glob(arena, place, layouts[i]);

        for (size_t j = 0; j < found.count; j++)
            if (cf_path_is_program(found.items[j]))
                cf_strings_add(arena, &compilers, found.items[j]);
    }
    return compilers;
}

static bool try_place(const struct search *search, const char *place, const char *origin)
{
    struct cf_arena *arena = search->context->arena;
    struct cf_strings compilers = compilers_in(arena, place);

    for (size_t i = 0; i < compilers.count; i++) {
        if (probe(arena, compilers.items[i], origin, search->toolkit) != CF_OK)
            cf_note("passed over a toolkit (from %s): %s", origin, cf_last_error());
        else if (!search->version || search->toolkit->version == search->version)
            return true;
    }
    return false;
}

static bool try_variables(const struct search *search)
{
    static const char *const names[] = {"CUDA_HOME", "CUDA_PATH", "CUDACXX"};
    struct cf_arena *arena = search->context->arena;

    for (size_t i = 0; i < CF_COUNT_OF(names); i++) {
        const char *value = cf_environment_get(names[i]);
        const char *program = value ? cf_program_find(arena, value) : NULL;
        const char *place = program ? program : value;

        if (place && try_place(search, place, names[i]))
            return true;
        if (place && !search->version && compilers_in(arena, place).count == 0)
            cf_note("%s is \"%s\", where there is no nvcc; looking elsewhere", names[i], value);
    }
    return false;
}

static bool try_path(const struct search *search)
{
    struct cf_arena *arena = search->context->arena;
    struct cf_strings folders = cf_strings_split(arena, cf_environment_get("PATH"), ":");

    for (size_t i = 0; i < folders.count; i++)
        if (try_place(search, cf_path_join(arena, folders.items[i], "nvcc"), "PATH"))
            return true;
    return false;
}

static bool try_environments(const struct search *search)
{
    struct cf_arena *arena = search->context->arena;
    const char *python = cf_program_find(arena, "python3");
    const char *home = cf_environment_get("HOME");
    const char *const places[][2] = {
        {cf_environment_get("VIRTUAL_ENV"), "VIRTUAL_ENV"},
        {cf_environment_get("CONDA_PREFIX"), "CONDA_PREFIX"},
        {python ? cf_path_parent(arena, cf_path_parent(arena, python)) : NULL,
         "python3's packages"},
        {home ? cf_path_join(arena, home, ".local") : NULL, "the user's Python packages"},
    };

    for (size_t i = 0; i < CF_COUNT_OF(places); i++)
        if (places[i][0] && try_place(search, places[i][0], places[i][1]))
            return true;
    return false;
}

static bool try_usual_folders(const struct search *search)
{
    static const char *const patterns[] = {"usr/local/cuda", "usr/local/cuda-*",
                                           "opt/cuda",       "opt/cuda-*",
                                           "usr/lib/cuda",   "opt/nvidia/hpc_sdk/*/*/cuda/[0-9]*"};

    for (size_t i = 0; i < CF_COUNT_OF(patterns); i++) {
        struct cf_strings found = cf_path_glob(search->context->arena, "/", patterns[i]);

        for (size_t j = 0; j < found.count; j++)
            if (try_place(search, found.items[j], "the usual folders"))
                return true;
    }
    return false;
}

/* With no version named, only the default counts: what else was fetched once must not matter. */
static bool try_cache(const struct search *search)
{
    unsigned version = search->version ? search->version : CF_CUDA_DEFAULT;
    const char *name = cf_cache_cuda_name(search->context->arena, version);
    const char *folder = cf_cache_find(search->context, name);

    return folder && try_place(search, folder, "the cache");
}

/* A newer minor release than the table's last is taken to be like that one. */
static cf_status describe_absent(const char *request, unsigned version, struct cf_toolkit *toolkit)
{
    unsigned newest = cf_cuda_table[cf_cuda_count - 1].version;
    unsigned nearest = cf_cuda_table[0].version;

    *toolkit = (struct cf_toolkit){.version = version};
    cf_cuda_cubins(version, &toolkit->cubins);
    if (cf_cuda_find(version))
        return CF_OK;
    if (version > newest && CF_CUDA_MAJOR(version) == CF_CUDA_MAJOR(newest)) {
        cf_note(
            "CUDA %s is newer than this Collforge and not installed: taking the targets of %u.%u",
            request, CF_CUDA_PARTS(newest));
        return CF_OK;
    }
    for (size_t i = 0; i < cf_cuda_count && cf_cuda_table[i].version < version; i++)
        nearest = cf_cuda_table[i].version;
    return cf_fail(CF_ERROR_ARGUMENT,
                   "CUDA \"%s\" is neither installed nor a release that this Collforge knows; the "
                   "nearest is %u.%u, and an installed one can be named by its folder",
                   request, CF_CUDA_PARTS(nearest));
}

static cf_status open_named(struct cf_arena *arena, const char *place, struct cf_toolkit *toolkit)
{
    struct cf_strings compilers = compilers_in(arena, place);

    if (compilers.count > 0)
        return probe(arena, compilers.items[0], "--cuda", toolkit);
    if (cf_path_is_folder(place))
        return cf_fail(
            CF_ERROR_ARGUMENT,
            "\"%s\" is not a CUDA toolkit: it holds no bin/nvcc; name another folder, or "
            "a version such as 13.0 to have it fetched",
            place);
    return cf_fail(CF_ERROR_ARGUMENT,
                   "\"%s\" is neither a CUDA version such as 13.0 nor a toolkit's folder", place);
}

cf_status cf_toolkit_find(const struct cf_context *context, const char *request,
                          struct cf_toolkit *toolkit)
{
    struct search search = {context, 0, toolkit};

    if (request && !cf_cuda_parse(request, &search.version))
        return open_named(context->arena, request, toolkit);
    if (try_variables(&search) || try_path(&search) || try_environments(&search) ||
        try_usual_folders(&search) || try_cache(&search))
        return CF_OK;
    if (!request)
        cf_note("found no CUDA toolkit, so taking CUDA %u.%u; --cuda or CUDA_HOME names another",
                CF_CUDA_PARTS(CF_CUDA_DEFAULT));
    return describe_absent(request ? request : "", request ? search.version : CF_CUDA_DEFAULT,
                           toolkit);
}

const char *cf_toolkit_describe(struct cf_arena *arena, const struct cf_toolkit *toolkit)
{
    if (!toolkit->nvcc)
        return cf_format(arena, "CUDA %u.%u (not installed)", CF_CUDA_PARTS(toolkit->version));
    return cf_format(arena, "CUDA %s (%s, from %s)", toolkit->full_version, toolkit->nvcc,
                     toolkit->origin);
}
