#include "builder/toolchain/cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/cuda_table.h"
#include "base/text.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

/* Written last, into the folder of a finished fetch. */
#define MARK "collforge-part.json"
#define MARK_TEXT "{\"format\": 1}\n"

/* Ends the name of a file beside a folder that a fetch is filling. No other folder is removed. */
#define CLAIM_SUFFIX ".fetching"

const char *cf_cache_cuda_name(struct cf_arena *arena, unsigned version)
{
    return cf_format(arena, "cuda-%u.%u", CF_CUDA_PARTS(version));
}

struct cf_part cf_cache_cuda_part(struct cf_arena *arena, unsigned version)
{
    const char *number = cf_format(arena, "%u.%u", CF_CUDA_PARTS(version));
    struct cf_part part = {
        .name = cf_cache_cuda_name(arena, version),
        .title = cf_format(arena, "CUDA %s", number),
        .remedy = "install it and name its folder with --cuda",
    };

    /* Older packages of these names hold no nvcc. */
    if (version >= CF_CUDA(12, 0))
        part.conda = cf_format(arena, "cuda-nvcc-impl=%s cuda-version=%s", number, number);
    if (version >= CF_CUDA(13, 0))
        part.pip = cf_format(arena, "cuda-toolkit[nvcc,cudart,crt,nvvm,cccl]==%s.*", number);
    return part;
}

const char *cf_cache_find(const struct cf_context *context, const char *name)
{
    struct cf_arena *arena = context->arena;
    const char *cache = cf_cache_folder(context);
    const char *folder = cache ? cf_path_join(arena, cache, name) : NULL;

    return folder && cf_path_is_file(cf_path_join(arena, folder, MARK)) ? folder : NULL;
}

static const char *find_conda(struct cf_arena *arena)
{
    /* Shells that have run `conda init` know it as a function, and keep its path in a variable. */
    const char *const names[] = {"micromamba", "mamba", "conda", cf_environment_get("MAMBA_EXE"),
                                 cf_environment_get("CONDA_EXE")};
    const char *found = NULL;

    for (size_t i = 0; !found && i < CF_COUNT_OF(names); i++)
        found = names[i] ? cf_program_find(arena, names[i]) : NULL;
    return found;
}

static struct cf_strings conda_command(struct cf_arena *arena, const struct cf_part *part,
                                       const char *folder)
{
    const char *conda = part->conda ? find_conda(arena) : NULL;
    const char *const start[] = {
        conda,       "create",     "--yes", "--quiet", "--prefix", folder, "--override-channels",
        "--channel", "conda-forge"};
    struct cf_strings packages = cf_strings_split(arena, part->conda, " ");
    struct cf_strings argv = {0};

    for (size_t i = 0; conda && i < CF_COUNT_OF(start); i++)
        cf_strings_add(arena, &argv, start[i]);
    for (size_t i = 0; conda && i < packages.count; i++)
        cf_strings_add(arena, &argv, packages.items[i]);
    return argv;
}

static struct cf_strings pip_command(struct cf_arena *arena, const struct cf_part *part,
                                     const char *folder)
{
    const char *python = part->pip ? cf_program_find(arena, "python3") : NULL;
    const char *const words[] = {
        python, "-m", "pip", "install", "--only-binary=:all:", "--target", folder, part->pip};
    struct cf_strings argv = {0};

    for (size_t i = 0; python && i < CF_COUNT_OF(words); i++)
        cf_strings_add(arena, &argv, words[i]);
    return argv;
}

static cf_status fetch_with(struct cf_arena *arena, const struct cf_part *part, const char *folder,
                            const struct cf_strings *argv)
{
    const struct cf_process process = {.argv = argv->items};
    cf_status status = cf_path_remove(folder);

    cf_note("fetching %s into %s with %s", part->title, folder, argv->items[0]);
    if (status == CF_OK)
        status = cf_process_run_quietly(arena, &process);
    if (status == CF_OK)
        return cf_file_write(arena, cf_path_join(arena, folder, MARK), MARK_TEXT);

    const char *cause = cf_format(arena, "%s", cf_last_error());

    cf_path_remove(folder);
    return cf_fail(status, "%s", cause);
}

static cf_status fetch_into(struct cf_arena *arena, const struct cf_part *part, const char *folder)
{
    const struct cf_strings commands[] = {conda_command(arena, part, folder),
                                          pip_command(arena, part, folder)};
    const char *cause = part->pip ? "that takes micromamba, mamba, conda or pip, and there is none"
                                  : "that takes micromamba, mamba or conda, and there is none";

    for (size_t i = 0; i < CF_COUNT_OF(commands); i++) {
        if (commands[i].count == 0)
            continue;

        cf_status status = fetch_with(arena, part, folder, &commands[i]);

        if (status == CF_OK || status == CF_ERROR_ABORTED)
            return status;
        cause = cf_format(arena, "%s", cf_last_error());
    }
    return cf_fail(CF_ERROR_UNSUPPORTED, "cannot fetch %s: %s; %s", part->title,
                   part->conda ? cause : "no package holds it", part->remedy);
}

static bool exists(const char *path)
{
    struct stat about;

    return lstat(path, &about) == 0;
}

static cf_status claim_and_fetch(struct cf_arena *arena, const struct cf_part *part,
                                 const char *folder, const char *claim)
{
    if (exists(folder) && !cf_path_is_file(claim))
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "cannot fetch %s: %s is in the way, and Collforge did not put it there; "
                       "move it away, name another cache with COLLFORGE_CACHE, or %s",
                       part->title, folder, part->remedy);

    cf_status status = cf_file_write(arena, claim, "");

    return status == CF_OK ? fetch_into(arena, part, folder) : status;
}

cf_status cf_cache_fetch(const struct cf_context *context, const struct cf_part *part)
{
    struct cf_arena *arena = context->arena;
    const char *cache = cf_cache_folder(context);
    int lock;

    if (!cache)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "cannot fetch %s: HOME is not set; name a folder with COLLFORGE_CACHE",
                       part->title);

    cf_status status = cf_folder_lock(arena, cache, &lock);

    if (status != CF_OK)
        return cf_fail(status, "%s; COLLFORGE_CACHE names another cache", cf_last_error());

    const char *folder = cf_path_join(arena, cache, part->name);
    const char *claim = cf_format(arena, "%s" CLAIM_SUFFIX, folder);

    if (!cf_cache_find(context, part->name))
        status = claim_and_fetch(arena, part, folder, claim);
    if (status == CF_OK || !exists(folder))
        unlink(claim);
    close(lock);
    return status;
}
