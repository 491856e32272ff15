/* Reading sysfs, where whatever is missing is simply not known. */
#ifndef CF_RUNTIME_NET_VERBS_SYSFS_H
#define CF_RUNTIME_NET_VERBS_SYSFS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define CF_SYSFS "/sys"

/* The first line of the file that `format` names, without its end. False if that is empty. */
bool cf_sysfs_read(char *line, size_t capacity, const char *format, ...) CF_PRINTF(3, 4);

/* Follows all links. `real` holds PATH_MAX bytes. */
bool cf_sysfs_resolve(char *real, const char *format, ...) CF_PRINTF(2, 3);

#endif
