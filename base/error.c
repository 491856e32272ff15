#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static _Thread_local char last_error[CF_MESSAGE_MAX];

static void set_message(const char *format, va_list arguments)
{
    char message[CF_MESSAGE_MAX] = "";

    vsnprintf(message, sizeof message, format, arguments);
    memcpy(last_error, message, sizeof last_error);
}

void cf_error_set(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_message(format, arguments);
    va_end(arguments);
}

void cf_error_set_errno(const char *format, ...)
{
    int cause = errno;
    va_list arguments;

    va_start(arguments, format);
    set_message(format, arguments);
    va_end(arguments);
    cf_text_append(last_error, sizeof last_error, ": %s", strerror(cause));
    errno = cause;
}

void cf_error_copy(char *buffer, size_t size)
{
    size_t length = strnlen(last_error, size - 1);

    memcpy(buffer, last_error, length);
    buffer[length] = '\0';
}

const char *cf_last_error(void)
{
    return last_error;
}

const char *cf_status_string(cf_status status)
{
    switch (status) {
    case CF_OK:
        return "success";
    case CF_ERROR_ARGUMENT:
        return "invalid argument";
    case CF_ERROR_UNSUPPORTED:
        return "not supported";
    case CF_ERROR_NO_MEMORY:
        return "out of memory";
    case CF_ERROR_SYSTEM:
        return "system error";
    case CF_ERROR_DRIVER:
        return "CUDA driver error";
    case CF_ERROR_NO_CODE:
        return "no code for this GPU";
    case CF_ERROR_NOT_BUILT:
        return "op not built";
    case CF_ERROR_MISMATCH:
        return "ranks disagree";
    case CF_ERROR_REFUSED:
        return "call refused";
    case CF_ERROR_TIMEOUT:
        return "timed out";
    case CF_ERROR_ABORTED:
        return "aborted";
    case CF_ERROR_PEER:
        return "a rank has gone";
    }
    return "unknown status";
}
