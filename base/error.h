/* Reporting an error once, where its cause is known. The message is kept per thread. */
#ifndef CF_BASE_ERROR_H
#define CF_BASE_ERROR_H

#include <stddef.h>

#include <collforge/status.h>

#define CF_MESSAGE_MAX 2048
#define CF_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Sets the message that cf_last_error() returns. An argument may be cf_last_error() itself. */
void cf_error_set(const char *format, ...) CF_PRINTF(1, 2);

/* The same, followed by ": " and the text for errno. */
void cf_error_set_errno(const char *format, ...) CF_PRINTF(1, 2);

/* Copies the message, cut to fit `size` bytes, which are at least 1. */
void cf_error_copy(char *buffer, size_t size);

/* Expressions for `return cf_fail(...)`. Macros, so that analysers see which status results. */
#define cf_fail(status, ...) (cf_error_set(__VA_ARGS__), (status))
#define cf_fail_errno(...) (cf_error_set_errno(__VA_ARGS__), CF_ERROR_SYSTEM)
#define cf_fail_memory() cf_fail(CF_ERROR_NO_MEMORY, "out of host memory")

#endif
