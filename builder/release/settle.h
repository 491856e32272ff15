/* Taking out of a package all that tells who made it, when, and on which file system. */
#ifndef CF_BUILDER_RELEASE_SETTLE_H
#define CF_BUILDER_RELEASE_SETTLE_H

#include <time.h>

#include "builder/util/arena.h"

/* Gives all below `folder` that date, and the mode 755 or 644. */
cf_status cf_settle_folder(struct cf_arena *arena, const char *folder, time_t date);

/* Writes what is below `folder` as a tar file, sorted by name and owned by root. */
cf_status cf_settle_tar(struct cf_arena *arena, const char *folder, const char *file);

/* Makes root the owner of each member of a zip file, in place. */
cf_status cf_settle_zip(struct cf_arena *arena, const char *file);

/* Zeroes, in place, the hash of the source's path that nvcc puts into each file-local name. */
cf_status cf_settle_ptx(struct cf_arena *arena, const char *file);

#endif
