#include "builder/toolchain/host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "builder/ops/op_values.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

enum {
    OLDEST_GCC = 7 /* the first with C++17 */
};

/* The number after `label` in `text`, or 0. */
static unsigned number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at ? (unsigned)strtoul(at + strlen(label), NULL, 10) : 0;
}

static cf_status identify(struct cf_arena *arena, const char *compiler, struct cf_host *host)
{
    const struct cf_process process = {
        .argv = CF_ARGV(compiler, "-dM", "-E", "-x", "c++", "/dev/null")};
    const char *macros;
    cf_status status = cf_process_run(arena, &process, &macros);
    bool clang = strstr(macros, "define __clang_major__ ") != NULL;

    host->compiler = compiler;
    host->family = clang ? "Clang" : "GCC";
    host->major = number_after(macros, clang ? "define __clang_major__ " : "define __GNUC__ ");
    host->version = cf_format(
        arena, "%u.%u.%u", host->major,
        number_after(macros, clang ? "define __clang_minor__ " : "define __GNUC_MINOR__ "),
        number_after(macros, clang ? "__clang_patchlevel__ " : "__GNUC_PATCHLEVEL__ "));
    if (status == CF_ERROR_ABORTED || (status == CF_OK && host->major > 0))
        return status;
    return cf_fail(CF_ERROR_UNSUPPORTED,
                   "%s cannot preprocess C++, which nvcc needs: install g++, or name a compiler "
                   "with CUDAHOSTCXX",
                   compiler);
}

/* The value that `nvcc --dryrun` prints after `label`, up to one of `ends`. */
static const char *dryrun_value(struct cf_arena *arena, const char *output, const char *label,
                                const char *ends)
{
    const char *at = strstr(output, label);

    if (!at)
        return NULL;
    at += strlen(label);
    return cf_path_resolve(arena, cf_copy(arena, at, strcspn(at, ends)));
}

/* Asks nvcc itself, since what is on PATH is often a script in front of the real one. */
static cf_status locate_parts(struct cf_arena *arena, const struct cf_toolkit *toolkit,
                              struct cf_host *host, const char **bin)
{
    const struct cf_process process = {.argv = CF_ARGV(toolkit->nvcc, "-ccbin", host->compiler,
                                                       "--dryrun", "-E", "-x", "cu", "/dev/null")};
    const char *output;

    if (cf_process_run(arena, &process, &output) == CF_ERROR_ABORTED)
        return CF_ERROR_ABORTED;

    const char *here = dryrun_value(arena, output, "#$ _HERE_=", "\n");

    *bin = here ? here : cf_path_parent(arena, toolkit->nvcc);

    const char *const folders[] = {dryrun_value(arena, output, "#$ INCLUDES=\"-I", "\"\n"),
                                   cf_path_resolve(arena, cf_path_join(arena, *bin, "../include")),
                                   "/usr/include"};

    for (size_t i = 0; !host->include_dir && i < CF_COUNT_OF(folders); i++)
        if (folders[i] && cf_path_is_file(cf_path_join(arena, folders[i], "cuda.h")))
            host->include_dir = folders[i];
    host->fatbinary = cf_program_find(arena, cf_path_join(arena, *bin, "fatbinary"));
    if (!host->fatbinary)
        host->fatbinary = cf_program_find(
            arena, cf_path_join(arena, cf_path_parent(arena, toolkit->nvcc), "fatbinary"));
    if (!host->include_dir || !host->fatbinary)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "the toolkit of %s lacks %s: install the rest of it, or name another with "
                       "--cuda",
                       toolkit->nvcc, host->fatbinary ? "cuda.h" : "the program fatbinary");
    return CF_OK;
}

static const char *nvcc_variables(struct cf_arena *arena)
{
    const char *before = cf_environment_get("NVCC_PREPEND_FLAGS");
    const char *after = cf_environment_get("NVCC_APPEND_FLAGS");

    return cf_format(arena, "%s | %s", before ? before : "", after ? after : "");
}

static cf_status check_nvcc_variables(struct cf_arena *arena)
{
    struct cf_strings flags = cf_strings_split(arena, nvcc_variables(arena), " \t");
    const char *problem = cf_flags_check_linked(arena, &flags);

    if (problem)
        return cf_fail(CF_ERROR_ARGUMENT, "in NVCC_PREPEND_FLAGS or NVCC_APPEND_FLAGS, %s",
                       problem);
    return CF_OK;
}

const char *cf_include_variables(struct cf_arena *arena)
{
    static const char *const names[] = {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"};
    struct cf_buffer text = {.arena = arena};

    for (size_t i = 0; i < CF_COUNT_OF(names); i++) {
        const char *value = cf_environment_get(names[i]);
        struct cf_strings folders = cf_strings_split(arena, value, ":");

        cf_buffer_printf(&text, " %s=%s", names[i], value ? value : "");
        for (size_t j = 0; j < folders.count; j++)
            if (folders.items[j][0] == '/')
                cf_buffer_printf(&text, " %s", cf_path_resolve(arena, folders.items[j]));
    }
    return text.text;
}

/* The newest major of the compiler's family that the toolkit's own header allows; 0 for any. */
static unsigned newest_allowed(struct cf_arena *arena, const struct cf_host *host)
{
    const char *path = cf_path_join(arena, host->include_dir, "crt/host_config.h");
    const char *header;

    if (strstr(nvcc_variables(arena), "-allow-unsupported-compiler") ||
        cf_file_read(arena, path, &header, NULL) != CF_OK)
        return 0;
    if (strcmp(host->family, "GCC") == 0)
        return number_after(header, "gcc versions later than ");

    unsigned too_new = number_after(header, "clang version must be less than ");

    return too_new ? too_new - 1 : 0;
}

static cf_status check_age(struct cf_arena *arena, const struct cf_toolkit *toolkit, bool named,
                           struct cf_host *host)
{
    unsigned newest = newest_allowed(arena, host);
    bool gcc = strcmp(host->family, "GCC") == 0;

    if (!newest || host->major <= newest)
        return CF_OK;

    const char *problem = cf_format(
        arena, "%s is %s %s, too new for CUDA %u.%u, which takes up to %s %u", host->compiler,
        host->family, host->version, CF_CUDA_PARTS(toolkit->version), host->family, newest);

    for (unsigned major = newest; gcc && !named && major >= OLDEST_GCC; major--) {
        const char *older = cf_program_find(arena, cf_format(arena, "g++-%u", major));

        if (older && identify(arena, older, host) == CF_OK && host->major <= newest) {
            cf_note("%s: using %s", problem, older);
            return CF_OK;
        }
    }
    return cf_fail(CF_ERROR_UNSUPPORTED,
                   "%s: install an older one and name it, as in CUDAHOSTCXX=%s-%u, or choose a "
                   "newer toolkit with --cuda",
                   problem, gcc ? "g++" : "clang++", newest);
}

/* Sizes and times show a toolkit that was replaced in place, even by older files. */
static const char *identity_of(struct cf_arena *arena, const struct cf_toolkit *toolkit,
                               const struct cf_host *host, const char *bin)
{
    const char *const programs[] = {toolkit->nvcc, cf_path_join(arena, bin, "nvcc"),
                                    cf_path_join(arena, bin, "ptxas"), host->fatbinary,
                                    host->compiler};
    struct cf_buffer text = {.arena = arena};

    cf_buffer_printf(&text, "%s %s %s%s", toolkit->full_version, host->version,
                     nvcc_variables(arena), cf_include_variables(arena));
    for (size_t i = 0; i < CF_COUNT_OF(programs); i++) {
        struct stat about;

        if (stat(programs[i], &about) == 0)
            cf_buffer_printf(&text, " %lld@%lld", (long long)about.st_size,
                             (long long)about.st_mtime);
    }
    return text.text;
}

static cf_status choose_compiler(struct cf_arena *arena, bool *named, const char **compiler)
{
    const char *variable = cf_environment_get("CUDAHOSTCXX") ? "CUDAHOSTCXX" : "NVCC_CCBIN";
    const char *name = cf_environment_get(variable);

    *named = name != NULL;
    if (name && cf_path_is_folder(name))
        name = cf_path_join(arena, name, "g++");
    *compiler = cf_program_find(arena, name ? name : "g++");
    if (!*compiler && name)
        return cf_fail(CF_ERROR_UNSUPPORTED, "%s names %s, and there is no such program", variable,
                       name);
    if (!*compiler)
        *compiler = cf_program_find(arena, "c++");
    if (!*compiler)
        return cf_fail(CF_ERROR_UNSUPPORTED, "nvcc needs a C++ compiler and PATH has none: install "
                                             "g++, or name one with CUDAHOSTCXX");
    return CF_OK;
}

cf_status cf_host_find(struct cf_arena *arena, const struct cf_toolkit *toolkit,
                       struct cf_host *host)
{
    const char *compiler;
    const char *bin = NULL;
    bool named;
    cf_status status = choose_compiler(arena, &named, &compiler);

    *host = (struct cf_host){0};
    if (status == CF_OK)
        status = check_nvcc_variables(arena);
    if (status == CF_OK)
        status = identify(arena, compiler, host);
    if (status == CF_OK)
        status = locate_parts(arena, toolkit, host, &bin);
    if (status == CF_OK)
        status = check_age(arena, toolkit, named, host);
    if (status == CF_OK)
        host->identity = identity_of(arena, toolkit, host, bin);
    return status;
}
