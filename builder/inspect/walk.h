/* Every file in a file, folder or package, however they are nested. */
#ifndef CF_BUILDER_INSPECT_WALK_H
#define CF_BUILDER_INSPECT_WALK_H

#include "builder/context.h"
#include "builder/inspect/kind.h"

/* Packages within packages. A DEB takes two levels. */
#define CF_NESTING_MAX 4

struct cf_member {
    const char *path; /* below the top, where a package counts as a folder; "" for the top itself */
    enum cf_file_kind kind;
    struct cf_span bytes; /* valid during the visit; empty for a folder */
};

typedef cf_status (*cf_member_visitor)(const struct cf_member *member, void *context);

/*
 * Visits the top, then every regular file below it. Links are followed in folders, but not in
 * packages. Stops at the first status that is not CF_OK, putting the path in front of the message.
 * Nothing is left on disk.
 */
cf_status cf_walk(const struct cf_context *context, const char *top, cf_member_visitor visit,
                  void *visit_context);

#endif
