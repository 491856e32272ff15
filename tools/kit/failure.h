/* Failures in the tools and tests. cf_last_error() is the library's, so these keep their own. */
#ifndef CF_KIT_FAILURE_H
#define CF_KIT_FAILURE_H

#include <stddef.h>

#include "base/error.h"

/* Prints the message and ends the process with status 1. */
_Noreturn void cf_die(const char *format, ...) CF_PRINTF(1, 2);

/* Memory for free(), on a 256-byte boundary as a GPU's is. Dies if there is none. */
void *cf_allocate(size_t bytes);

/* Keeps a message for cf_failure(), per thread. */
void cf_failure_set(const char *format, ...) CF_PRINTF(1, 2);
const char *cf_failure(void);

#endif
