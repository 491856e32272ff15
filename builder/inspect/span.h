/* Bytes that someone else wrote, and taking parts of them without leaving their bounds. */
#ifndef CF_BUILDER_INSPECT_SPAN_H
#define CF_BUILDER_INSPECT_SPAN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

struct cf_span {
    const unsigned char *data;
    size_t size;
};

/* For `return cf_damaged(...)`. The first argument is a literal format that names the flaw. */
#define cf_damaged(...) cf_fail(CF_ERROR_ARGUMENT, "it is cut short or damaged: " __VA_ARGS__)

/* False if the part does not lie within the whole. */
static inline bool cf_span_part(struct cf_span whole, uint64_t at, uint64_t size,
                                struct cf_span *part)
{
    if (at > whole.size || size > whole.size - at)
        return false;
    *part = (struct cf_span){whole.data + at, size};
    return true;
}

/* Copies `size` bytes from `at`, at any alignment. False if they are not all there. */
static inline bool cf_span_copy(struct cf_span whole, uint64_t at, size_t size, void *copy)
{
    struct cf_span part;

    if (!cf_span_part(whole, at, size, &part))
        return false;
    memcpy(copy, part.data, size);
    return true;
}

static inline bool cf_span_has(struct cf_span whole, uint64_t at, const void *bytes, size_t size)
{
    struct cf_span part;

    return cf_span_part(whole, at, size, &part) && memcmp(part.data, bytes, size) == 0;
}

/* The string that starts at `at`, or NULL if it does not end within the span. */
static inline const char *cf_span_string(struct cf_span whole, uint64_t at)
{
    if (at >= whole.size || !memchr(whole.data + at, '\0', whole.size - at))
        return NULL;
    return (const char *)whole.data + at;
}

/* What follows the first `text` in the span. Its `data` is NULL if there is none. */
static inline struct cf_span cf_span_after(struct cf_span whole, const char *text)
{
    const unsigned char *found =
        whole.size ? memmem(whole.data, whole.size, text, strlen(text)) : NULL;

    if (!found)
        return (struct cf_span){0};
    found += strlen(text);
    return (struct cf_span){found, whole.size - (size_t)(found - whole.data)};
}

#endif
