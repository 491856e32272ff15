/* The members of an ar file: a static library or a DEB. */
#ifndef CF_BUILDER_INSPECT_AR_H
#define CF_BUILDER_INSPECT_AR_H

#include "builder/inspect/span.h"
#include "builder/util/arena.h"

typedef cf_status (*cf_ar_visitor)(const char *name, struct cf_span member, void *context);

/* Leaves out the tables of symbols and names. Stops at the first status that is not CF_OK. */
cf_status cf_ar_walk(struct cf_arena *arena, struct cf_span file, cf_ar_visitor visit,
                     void *context);

#endif
