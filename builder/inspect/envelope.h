/* The cuts in a package that CMake does not notice, as it reads what is there and stops. */
#ifndef CF_BUILDER_INSPECT_ENVELOPE_H
#define CF_BUILDER_INSPECT_ENVELOPE_H

#include "builder/inspect/kind.h"
#include "builder/util/arena.h"

/* Checks that a package ends as its format demands. */
cf_status cf_envelope_check(struct cf_arena *arena, struct cf_span file, enum cf_file_kind kind);

#endif
