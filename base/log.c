#include "base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int threshold = CF_LOG_WARN;

void cf_log_set_level(enum cf_log_level level)
{
    atomic_store(&threshold, (int)level);
}

const char *cf_log_level_name(enum cf_log_level level)
{
    static const char *const names[] = {"error", "warn", "info", "debug"};

    return names[level];
}

void cf_log(enum cf_log_level level, const char *format, ...)
{
    char message[CF_MESSAGE_MAX];
    va_list arguments;

    if ((int)level > atomic_load(&threshold))
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "collforge: %s: %s\n", cf_log_level_name(level), message);
}
