/* What joining needs to know of the process as a whole. */
#ifndef CF_RUNTIME_LAUNCH_PROCESS_H
#define CF_RUNTIME_LAUNCH_PROCESS_H

#include <stdbool.h>
#include <stddef.h>

#include "runtime/launch/detect.h"

struct cf_scene cf_process_scene(void);

/* False also where the program's MPI is not among the global symbols. */
bool cf_process_has_finalized_mpi(void);

/* Appends what tells this loopback interface from that of any other node or container. */
void cf_process_name_loopback(char *text, size_t capacity);

/* Has exit() call `handler` with its status. The library can no longer be unloaded. */
void cf_process_on_exit(void (*handler)(int status, void *unused));

#endif
