/* Small helpers for messages and for words that users type. */
#ifndef CF_BASE_TEXT_H
#define CF_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define CF_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t cf_smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t cf_divide_up(size_t value, size_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline size_t cf_round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

/* Appends to the string in `text`, cutting what does not fit in `capacity` bytes. */
void cf_text_append(char *text, size_t capacity, const char *format, ...) CF_PRINTF(3, 4);

/* Edit distance ignoring letter case, over the first 63 characters, for "did you mean". */
unsigned cf_text_distance(const char *a, const char *b);

/* Reads all of `text` as a decimal number without a sign. */
bool cf_text_to_number(const char *text, uint64_t *number);

/* The same with an optional K, M or G (powers of 1024), which "B" or "iB" may follow. */
bool cf_text_to_bytes(const char *text, uint64_t *bytes);

/* The bytes in the UTF-8 character at `text`, or 0 if it is not valid. */
size_t cf_utf8_length(const char *text);

#define CF_JSON_CHARACTER_MAX 8

/*
 * Writes the character at `text` as it stands in a JSON string, and returns how many bytes it had.
 * A byte that is not UTF-8 becomes U+FFFD.
 */
size_t cf_json_escape(const char *text, char escaped[CF_JSON_CHARACTER_MAX]);

#endif
