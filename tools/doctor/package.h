/* The library that this doctor belongs to, as its file tells it. */
#ifndef CF_DOCTOR_PACKAGE_H
#define CF_DOCTOR_PACKAGE_H

#include <limits.h>
#include <stdbool.h>

#include "runtime/registry.h"

struct cf_package {
    char path[PATH_MAX];
    size_t op_count;              /* of those that were built */
    const cf_op *ops[CF_MAX_OPS]; /* each has its name and image, and no more */
};

/* Once per process. The file stays mapped. */
cf_status cf_package_read(struct cf_package *package);

bool cf_package_has(const struct cf_package *package, const char *op);

#endif
