#include "builder/build/publish.h"

#include <unistd.h>

#include "builder/build/index.h"
#include "builder/util/file.h"

void cf_results_add(struct cf_arena *arena, struct cf_results *results, const char *name,
                    const char *path)
{
    results->items = cf_arena_grow(arena, results->items, results->count, sizeof *results->items);
    results->items[results->count++] = (struct cf_result){name, path};
}

static cf_status draft_copy(struct cf_arena *arena, const char *from, const char *to,
                            struct cf_draft *draft)
{
    struct cf_arena contents = {0};
    const char *data;
    size_t size;
    cf_status status = cf_file_read(&contents, from, &data, &size);

    if (status == CF_OK)
        status = cf_draft_create(arena, to, data, size, draft);
    cf_arena_free(&contents);
    return status;
}

static cf_status replace_files(struct cf_arena *arena, const struct cf_results *results,
                               const char *out)
{
    struct cf_draft *drafts = cf_arena_alloc(arena, results->count * sizeof *drafts);
    cf_status status = CF_OK;
    size_t count = 0;

    for (size_t i = 0; status == CF_OK && i < results->count; i++) {
        const struct cf_result *result = &results->items[i];

        if (!result->path)
            continue;
        status =
            draft_copy(arena, result->path, cf_path_join(arena, out, result->name), &drafts[count]);
        count += status == CF_OK;
    }
    if (status == CF_OK)
        status = cf_index_remove(arena, out);
    for (size_t i = 0; i < count; i++) {
        if (status == CF_OK)
            status = cf_draft_commit(&drafts[i]);
        else
            cf_draft_discard(&drafts[i]);
    }
    for (size_t i = 0; status == CF_OK && i < results->count; i++)
        if (!results->items[i].path)
            status = cf_path_remove(cf_path_join(arena, out, results->items[i].name));
    return status;
}

cf_status cf_out_check(struct cf_arena *arena, const char *out)
{
    const char *foreign = cf_index_find_foreign(arena, out);

    if (foreign)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "%s is not Collforge's, and the build would replace it: move it away, or "
                       "name another folder with --out",
                       foreign);
    return CF_OK;
}

cf_status cf_results_publish(const struct cf_context *context, const struct cf_results *results,
                             const char *out)
{
    struct cf_arena *arena = context->arena;
    struct cf_index index;
    int lock;
    cf_status status = cf_folder_lock(arena, out, &lock);

    if (status != CF_OK)
        return status;
    status = cf_out_check(arena, out);
    if (status == CF_OK)
        status = replace_files(arena, results, out);
    if (status == CF_OK)
        status = cf_index_write(context, out, &index);
    close(lock);
    return status;
}
