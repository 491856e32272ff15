#include "builder/toolchain/verbs.h"

#include <string.h>

#include "builder/util/file.h"
#include "builder/util/process.h"

/* The headers state no version; this came with CF_VERBS_OLDEST. CollforgeVerbs.cmake does the same.
 */
#define MARKER "ibv_reg_mr_iova2"

const struct cf_part cf_verbs_part = {
    .name = "rdma-core-65",
    .title = "the headers of " CF_VERBS_OLDEST " or newer",
    .conda = "rdma-core=65",
    .remedy = "install the package libibverbs-dev or rdma-core-devel, or name their prefix in "
              "CMAKE_PREFIX_PATH; or build without InfiniBand, with --ib off",
};

static void add_folders(struct cf_arena *arena, struct cf_strings *folders, const char *list,
                        const char *below)
{
    struct cf_strings items = cf_strings_split(arena, list, ":");

    for (size_t i = 0; i < items.count; i++)
        cf_strings_add(arena, folders, cf_path_join(arena, items.items[i], below));
}

static struct cf_strings search_folders(const struct cf_context *context)
{
    struct cf_arena *arena = context->arena;
    const char *cached = cf_cache_find(context, cf_verbs_part.name);
    struct cf_strings folders = {0};

    add_folders(arena, &folders, cf_environment_get("CMAKE_PREFIX_PATH"), "include");
    add_folders(arena, &folders, cf_environment_get("CPATH"), "");
    add_folders(arena, &folders, cf_environment_get("C_INCLUDE_PATH"), "");
    add_folders(arena, &folders, "/usr/local:/usr", "include");
    if (cached)
        cf_strings_add(arena, &folders, cf_path_join(arena, cached, "include"));
    return folders;
}

struct cf_verbs cf_verbs_find(const struct cf_context *context)
{
    struct cf_arena *arena = context->arena;
    struct cf_strings folders = search_folders(context);
    struct cf_verbs verbs = {0};

    for (size_t i = 0; !verbs.folder && i < folders.count; i++) {
        const char *folder = cf_path_resolve(arena, folders.items[i]);
        const char *header = cf_path_join(arena, folder, CF_VERBS_HEADER);
        const char *text;

        if (!cf_path_is_file(header) || cf_file_read(arena, header, &text, NULL) != CF_OK)
            continue;
        if (strstr(text, MARKER))
            verbs.folder = folder;
        else if (!verbs.too_old)
            verbs.too_old = header;
    }
    return verbs;
}
