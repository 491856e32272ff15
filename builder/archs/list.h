/* Arch lists as people write them: where a list comes from, and what it asks for. */
#ifndef CF_BUILDER_ARCHS_LIST_H
#define CF_BUILDER_ARCHS_LIST_H

#include "base/target.h"
#include "builder/archs/detect.h"

/* What a list asks for, before the limits of a toolkit or an op. */
struct cf_arch_list {
    struct cf_target_set targets;
    bool native; /* it names the local GPUs, whose cubins are not in `targets` yet */
};

/* Whether a list has no items at all. NULL has none. */
bool cf_arch_list_is_empty(struct cf_arena *arena, const char *text);

/*
 * `toolkit` is the cubins that the toolkit builds: it gives "all" its meaning and may know more
 * than the table. An item that is not understood is CF_ERROR_ARGUMENT and is quoted as typed.
 */
cf_status cf_arch_list_parse(struct cf_arena *arena, const char *text,
                             const struct cf_target_set *toolkit, struct cf_arch_list *list);

struct cf_arch_source {
    const char *text;   /* the list as typed, or the one that stands in for an absent list */
    const char *origin; /* "--archs", a variable's name, "the local GPUs: ..." or "the default" */
    const char *why;    /* why it is the default, or NULL */
};

/* Looks at the local GPUs only if no list is given. */
struct cf_arch_source cf_arch_source_find(const struct cf_context *context, struct cf_gpus *gpus);

/* Parses the list and answers "native", which is CF_ERROR_UNSUPPORTED where there is no GPU. */
cf_status cf_arch_source_read(const struct cf_context *context, const struct cf_arch_source *source,
                              const struct cf_target_set *toolkit, struct cf_gpus *gpus,
                              struct cf_target_set *wanted);

#endif
