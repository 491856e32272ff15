/* Which Linux driver device code needs. */
#ifndef CF_BUILDER_INSPECT_DRIVER_H
#define CF_BUILDER_INSPECT_DRIVER_H

#include "builder/inspect/binary.h"

/* All zero is no need. */
struct cf_driver_need {
    unsigned version; /* 525 */
    const char *reason;
    const char *doubt; /* why `version` is only a lower bound; NULL if it is exact */
};

/* Raises `need` to what it takes to load the cubins, or the PTX, of some code in a binary. */
void cf_driver_need_raise(struct cf_arena *arena, const struct cf_binary *binary,
                          const struct cf_code *code, enum cf_target_kind kind,
                          struct cf_driver_need *need);

#endif
