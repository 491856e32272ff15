#include "builder/toolchain/cross.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "builder/util/file.h"
#include "builder/util/process.h"

#define FETCHED_GCC "15"

const char *const cf_cpu_names[CF_CPU_COUNT] = {"x86_64", "aarch64"};

const char *cf_cpu_local(struct cf_arena *arena)
{
    struct utsname system;

    return cf_format(arena, "%s", uname(&system) == 0 ? system.machine : "unknown");
}

static bool is_local(struct cf_arena *arena, const char *cpu)
{
    return strcmp(cpu, cf_cpu_local(arena)) == 0;
}

static const char *conda_platform(const char *cpu)
{
    return strcmp(cpu, "x86_64") == 0 ? "linux-64" : "linux-aarch64";
}

struct cf_part cf_cross_compiler_part(struct cf_arena *arena, const char *cpu)
{
    const char *platform = conda_platform(cpu);

    return (struct cf_part){
        .name = cf_format(arena, "gcc-" FETCHED_GCC "-%s", cpu),
        .title = cf_format(arena, "a C compiler for %s", cpu),
        .conda = cf_format(arena, "gcc_impl_%s=" FETCHED_GCC " sysroot_%s=" CF_OLDEST_GLIBC,
                           platform, platform),
        .remedy = cf_format(arena, "install the package gcc-%s-linux-gnu, or name one with CC",
                            cf_replace(arena, cpu, "_", "-")),
    };
}

struct cf_part cf_cross_sysroot_part(struct cf_arena *arena, const char *cpu)
{
    return (struct cf_part){
        .name = cf_format(arena, "sysroot-" CF_OLDEST_GLIBC "-%s", cpu),
        .title = cf_format(arena, "the glibc " CF_OLDEST_GLIBC " sysroot for %s", cpu),
        .conda = cf_format(arena, "sysroot_%s=" CF_OLDEST_GLIBC, conda_platform(cpu)),
        .remedy = "name one with COLLFORGE_SYSROOT",
        .optional = true,
    };
}

/* A CC that does not say is taken for this machine's, and CMake has the last word on it. */
static bool cc_builds_for(struct cf_arena *arena, const char *cc, const char *cpu)
{
    struct cf_strings argv = cf_strings_split(arena, cc, cf_path_is_program(cc) ? "" : " \t");
    const char *output;

    cf_strings_add(arena, &argv, "-dumpmachine");
    if (cf_process_run(arena, &(struct cf_process){.argv = argv.items}, &output) == CF_OK)
        for (size_t i = 0; i < CF_CPU_COUNT; i++)
            if (cf_starts_with(output, cf_cpu_names[i]))
                return strcmp(cpu, cf_cpu_names[i]) == 0;
    return is_local(arena, cpu);
}

static const char *find_compiler(const struct cf_context *context, const char *cpu)
{
    struct cf_arena *arena = context->arena;
    const char *cached = cf_cache_find(context, cf_cross_compiler_part(arena, cpu).name);
    const char *conda_name = cf_format(arena, "%s-conda-linux-gnu-gcc", cpu);
    const char *const names[] = {
        is_local(arena, cpu) ? "cc" : NULL,
        cf_format(arena, "%s-linux-gnu-gcc", cpu),
        conda_name,
        cached ? cf_format(arena, "%s/bin/%s", cached, conda_name) : NULL,
    };
    const char *found = NULL;

    for (size_t i = 0; !found && i < CF_COUNT_OF(names); i++)
        found = names[i] ? cf_program_find(arena, names[i]) : NULL;
    return found;
}

static bool is_sysroot_for(struct cf_arena *arena, const char *folder, const char *cpu)
{
    const char *loader = cf_format(arena, "ld-linux-%s.so.*", cf_replace(arena, cpu, "_", "-"));

    return cf_path_glob(arena, folder, cf_path_join(arena, "lib", loader)).count > 0 ||
           cf_path_glob(arena, folder, cf_path_join(arena, "lib64", loader)).count > 0;
}

static bool wants_no_sysroot(const struct cf_context *context)
{
    return context->settings.sysroot && strcmp(context->settings.sysroot, "none") == 0;
}

cf_status cf_sysroots_check(const struct cf_context *context)
{
    struct cf_arena *arena = context->arena;
    struct cf_strings named = cf_strings_split(arena, context->settings.sysroot, ":");

    for (size_t i = 0; !wants_no_sysroot(context) && i < named.count; i++)
        if (!is_sysroot_for(arena, named.items[i], "*") ||
            !cf_path_is_file(cf_path_join(arena, named.items[i], "usr/include/stdio.h")))
            return cf_fail(CF_ERROR_ARGUMENT,
                           "COLLFORGE_SYSROOT names \"%s\", which lacks usr/include/stdio.h or a "
                           "loader in lib or lib64: name a sysroot, or none for the local glibc",
                           named.items[i]);
    return CF_OK;
}

/* cmake/toolchains/parts/sysroot.cmake looks in the same places. */
static const char *find_sysroot(const struct cf_context *context, const char *cpu)
{
    struct cf_arena *arena = context->arena;
    struct cf_strings named = cf_strings_split(arena, context->settings.sysroot, ":");
    const char *const prefixes[] = {
        cf_environment_get("CONDA_PREFIX"),
        cf_cache_find(context, cf_cross_sysroot_part(arena, cpu).name),
    };

    for (size_t i = 0; i < named.count; i++)
        if (is_sysroot_for(arena, named.items[i], cpu))
            return cf_path_resolve(arena, named.items[i]);
    for (size_t i = 0; i < CF_COUNT_OF(prefixes); i++) {
        if (!prefixes[i])
            continue;

        const char *folder = cf_format(arena, "%s/%s-conda-linux-gnu/sysroot", prefixes[i], cpu);

        if (cf_path_is_file(cf_path_join(arena, folder, "lib64/libc-" CF_OLDEST_GLIBC ".so")))
            return cf_path_resolve(arena, folder);
    }
    return NULL;
}

static bool local_glibc_is_oldest(void)
{
    char version[32] = "";

    confstr(_CS_GNU_LIBC_VERSION, version, sizeof version);
    return strcmp(version, "glibc " CF_OLDEST_GLIBC) == 0;
}

struct cf_cross cf_cross_find(const struct cf_context *context, const char *cpu)
{
    struct cf_arena *arena = context->arena;
    struct cf_cross cross = {.cpu = cpu, .own_file = cf_environment_get("CMAKE_TOOLCHAIN_FILE")};
    const char *cc = cf_environment_get("CC");
    bool local = is_local(arena, cpu);

    if (cross.own_file)
        return cross;
    if (cc ? !cc_builds_for(arena, cc, cpu) : !local) {
        cross.compiler = find_compiler(context, cpu);
        cross.lacks_compiler = !cross.compiler;
    }
    if (!wants_no_sysroot(context)) {
        cross.sysroot = find_sysroot(context, cpu);
        cross.lacks_sysroot = !cross.sysroot && !(local && local_glibc_is_oldest());
    }
    return cross;
}

struct cf_strings cf_cross_definitions(struct cf_arena *arena, const struct cf_cross *cross,
                                       const char *source)
{
    struct cf_strings words = {0};

    if (cross->own_file)
        return words;
    cf_strings_add(arena, &words,
                   cf_format(arena, "-DCMAKE_TOOLCHAIN_FILE=%s/cmake/toolchains/%s-linux-%s.cmake",
                             source, cross->cpu, cross->sysroot ? "glibc" CF_OLDEST_GLIBC : "gnu"));
    if (cross->compiler)
        cf_strings_add(arena, &words, cf_format(arena, "-DCMAKE_C_COMPILER=%s", cross->compiler));
    if (cross->sysroot)
        cf_strings_add(arena, &words, cf_format(arena, "-DCOLLFORGE_SYSROOT=%s", cross->sysroot));
    return words;
}

const char *cf_cross_compiler(const struct cf_cross *cross)
{
    const char *cc = cf_environment_get("CC");

    if (cross->own_file || cross->lacks_compiler)
        return NULL;
    if (cross->compiler)
        return cross->compiler;
    return cc ? cc : "cc";
}

const char *cf_cross_describe(struct cf_arena *arena, const struct cf_cross *cross)
{
    const char *library = cross->sysroot ? cross->sysroot : "its own glibc";

    if (cross->own_file)
        return cf_format(arena, "the toolchain file %s", cross->own_file);
    return cf_format(arena, "%s against %s",
                     cross->lacks_compiler ? "a fetched GCC" : cf_cross_compiler(cross),
                     cross->lacks_sysroot ? "a fetched sysroot" : library);
}
