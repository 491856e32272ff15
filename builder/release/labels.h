/* Reads what a package says of itself, outside its files. */
#ifndef CF_BUILDER_RELEASE_LABELS_H
#define CF_BUILDER_RELEASE_LABELS_H

#include "builder/release/package.h"

/* The first group of an extended regular expression's first match, or NULL. "^" starts any line. */
const char *cf_match(struct cf_arena *arena, const char *text, const char *pattern);

void cf_labels_add(struct cf_arena *arena, struct cf_labels *labels, const char *where,
                   const char *value);

cf_status cf_labels_of_name(struct cf_arena *arena, struct cf_package *package);
void cf_labels_of_control(struct cf_arena *arena, const char *control, struct cf_package *package);
cf_status cf_labels_of_rpm(struct cf_arena *arena, struct cf_span file, struct cf_package *package);

/* `text` is a wheel's WHEEL or METADATA file. */
void cf_labels_of_wheel(struct cf_arena *arena, const char *text, struct cf_package *package);

#endif
