/* Decides from CMake's listing of a package whether it is safe to unpack. */
#ifndef CF_BUILDER_INSPECT_LISTING_H
#define CF_BUILDER_INSPECT_LISTING_H

#include <stdint.h>

#include "builder/util/arena.h"

struct cf_listing {
    size_t members;
    uint64_t bytes; /* UINT64_MAX if it is more */
    uint64_t largest;
};

/*
 * `names` is the output of `cmake -E tar tf` and `details` that of `tvf`. A member that would land
 * outside the folder, by its name or through a link, or that is a device, is CF_ERROR_ARGUMENT.
 */
cf_status cf_listing_check(struct cf_arena *arena, const char *names, const char *details,
                           struct cf_listing *listing);

#endif
