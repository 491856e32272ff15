#include "builder/util/note.h"

#include <stdarg.h>
#include <stdio.h>

static void write_line(const char *prefix, const char *format, va_list arguments)
{
    fputs(prefix, stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void cf_note(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line("note: ", format, arguments);
    va_end(arguments);
}

void cf_progress(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line("-- ", format, arguments);
    va_end(arguments);
}
