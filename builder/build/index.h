/* index.json and SHA256SUMS, made from the files of a folder and nothing else. */
#ifndef CF_BUILDER_BUILD_INDEX_H
#define CF_BUILDER_BUILD_INDEX_H

#include "builder/context.h"

struct cf_index {
    const char *json;
    size_t file_count;
};

/* The caller holds the folder's lock. */
cf_status cf_index_write(const struct cf_context *context, const char *folder,
                         struct cf_index *index);

/* The path of an index.json or SHA256SUMS there that Collforge did not write, or NULL. */
const char *cf_index_find_foreign(struct cf_arena *arena, const char *folder);

/* For a caller about to change the files: no index is better than a wrong one. */
cf_status cf_index_remove(struct cf_arena *arena, const char *folder);

#endif
