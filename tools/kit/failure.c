#include "tools/kit/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local char failure[CF_MESSAGE_MAX];

void cf_die(const char *format, ...)
{
    char message[2 * CF_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "error: %s\n", message);
    /* Not exit: the driver's handlers would wait for kernels that wait for us. */
    _Exit(1);
}

void *cf_allocate(size_t bytes)
{
    void *memory;

    if (posix_memalign(&memory, 256, bytes ? bytes : 1) != 0)
        cf_die("no memory for %zu bytes: use smaller sizes or fewer ranks", bytes);
    return memory;
}

void cf_failure_set(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(failure, sizeof failure, format, arguments);
    va_end(arguments);
}

const char *cf_failure(void)
{
    return failure;
}
