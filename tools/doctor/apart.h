/* Work in a child process, so that a driver that hangs or crashes takes only the child with it. */
#ifndef CF_DOCTOR_APART_H
#define CF_DOCTOR_APART_H

#include <stddef.h>
#include <sys/types.h>

#include <collforge/status.h>

#include "runtime/wait.h"

/* Zeroed memory in which children leave their results. Ends the process if there is none. */
void *cf_apart_memory(size_t bytes);

struct cf_apart {
    pid_t child;
    int error;      /* from fork */
    bool *returned; /* a driver may also call exit(0) */
    uint64_t start;
};

struct cf_apart cf_apart_start(void (*work)(void *context), void *context, bool silent);

/* `timeout_ns` counts from the start. An error's message continues a sentence about the work. */
cf_status cf_apart_finish(struct cf_apart apart, uint64_t timeout_ns);

#endif
