#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    DISTANCE_MAX_LENGTH = 63
};

void cf_text_append(char *text, size_t capacity, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + used, capacity - used, format, arguments);
    va_end(arguments);
}

unsigned cf_text_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, DISTANCE_MAX_LENGTH);
    size_t b_length = strnlen(b, DISTANCE_MAX_LENGTH);
    unsigned row[DISTANCE_MAX_LENGTH + 1];

    for (size_t j = 0; j <= DISTANCE_MAX_LENGTH; j++)
        row[j] = (unsigned)j;
    for (size_t i = 0; i < a_length; i++) {
        unsigned diagonal = row[0]++;

        for (size_t j = 0; j < b_length; j++) {
            bool same = tolower((unsigned char)a[i]) == tolower((unsigned char)b[j]);
            unsigned replaced = diagonal + !same;

            diagonal = row[j + 1];
            row[j + 1] = cf_smaller(replaced, cf_smaller(row[j], diagonal) + 1);
        }
    }
    return row[b_length];
}

/* Returns what follows the digits, or NULL. */
static const char *read_digits(const char *text, uint64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)text[0]))
        return NULL;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return errno == 0 ? end : NULL;
}

bool cf_text_to_number(const char *text, uint64_t *number)
{
    const char *rest = read_digits(text, number);

    return rest && *rest == '\0';
}

bool cf_text_to_bytes(const char *text, uint64_t *bytes)
{
    static const char units[] = "KMG";
    const char *rest = read_digits(text, bytes);
    const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;

    if (unit) {
        unsigned shift = 10 * (unsigned)(unit - units + 1);

        if (*bytes > UINT64_MAX >> shift)
            return false;
        *bytes <<= shift;
        rest += strcasecmp(rest + 1, "iB") == 0 ? 2 : 1;
    }
    return rest && (*rest == '\0' || strcasecmp(rest, "B") == 0);
}

size_t cf_utf8_length(const char *text)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = 0;

    while (length < 5 && (bytes[0] << length & 0x80))
        length++;
    if (length < 2 || length > 4)
        return length == 0;

    uint32_t code = bytes[0] & 0x7FU >> length;

    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    if (code < lowest[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        return 0;
    return length;
}

size_t cf_json_escape(const char *text, char escaped[CF_JSON_CHARACTER_MAX])
{
    size_t length = cf_utf8_length(text);

    if (length == 0)
        snprintf(escaped, CF_JSON_CHARACTER_MAX, "\\ufffd");
    else if (*text == '"' || *text == '\\')
        snprintf(escaped, CF_JSON_CHARACTER_MAX, "\\%c", *text);
    else if ((unsigned char)*text < ' ')
        snprintf(escaped, CF_JSON_CHARACTER_MAX, "\\u%04x", (unsigned char)*text);
    else
        snprintf(escaped, CF_JSON_CHARACTER_MAX, "%.*s", (int)length, text);
    return length ? length : 1;
}
