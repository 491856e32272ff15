/* Putting finished files into the output folder. */
#ifndef CF_BUILDER_BUILD_PUBLISH_H
#define CF_BUILDER_BUILD_PUBLISH_H

#include "builder/context.h"

struct cf_result {
    const char *name; /* relative to the output folder */
    const char *path; /* the file to copy; NULL to remove what an earlier build left there */
};

/* All zero is empty. */
struct cf_results {
    struct cf_result *items;
    size_t count;
};

void cf_results_add(struct cf_arena *arena, struct cf_results *results, const char *name,
                    const char *path);

/* Refuses an output folder whose index is someone else's. */
cf_status cf_out_check(struct cf_arena *arena, const char *out);

/* No file gets its name before all are written in full. Then the index is written anew. */
cf_status cf_results_publish(const struct cf_context *context, const struct cf_results *results,
                             const char *out);

#endif
