#include "builder/context.h"

#include "builder/util/file.h"
#include "builder/util/process.h"

const char *cf_own_program(struct cf_arena *arena)
{
    return cf_path_resolve(arena, "/proc/self/exe");
}

/* A file beside the program names the sources, so that the program itself holds no path. */
cf_status cf_source_folder(struct cf_arena *arena, const char **folder)
{
    const char *program = cf_own_program(arena);
    const char *share =
        cf_path_resolve(arena, cf_path_join(arena, program, "../../share/collforge"));
    const char *text;

    if (cf_file_read(arena, cf_path_join(arena, share, "source-path"), &text, NULL) == CF_OK) {
        *folder = cf_path_resolve(arena, cf_path_join(arena, share, cf_trim(arena, text)));
        if (cf_path_is_folder(cf_path_join(arena, *folder, "ops")))
            return CF_OK;
    }
    return cf_fail(CF_ERROR_UNSUPPORTED,
                   "this command needs the Collforge sources, and %s/source-path does not lead to "
                   "them: use the build/bin/collforge that ci/build makes in a checkout",
                   share);
}

const char *cf_cache_folder(const struct cf_context *context)
{
    struct cf_arena *arena = context->arena;
    const char *caches = cf_environment_get("XDG_CACHE_HOME");
    const char *home = cf_environment_get("HOME");

    if (context->settings.cache)
        return cf_path_resolve(arena, context->settings.cache);
    if (caches)
        return cf_path_resolve(arena, cf_path_join(arena, caches, "collforge"));
    return home ? cf_path_resolve(arena, cf_path_join(arena, home, ".cache/collforge")) : NULL;
}
