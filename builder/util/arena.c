#include "builder/util/arena.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

/* One allocation each, so that sanitizers see every overrun. */
struct cf_arena_block {
    struct cf_arena_block *next;
    max_align_t data[];
};

void *cf_arena_alloc(struct cf_arena *arena, size_t size)
{
    struct cf_arena_block *block = size < SIZE_MAX / 2 ? calloc(1, sizeof *block + size) : NULL;

    if (!block) {
        cf_log(CF_LOG_ERROR, "out of host memory");
        exit(EXIT_FAILURE);
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *cf_arena_grow(struct cf_arena *arena, void *items, size_t count, size_t item_size)
{
    bool full = (count & (count - 1)) == 0;
    void *larger;

    if (items && !full)
        return items;
    larger = cf_arena_alloc(arena, (2 * count + 2) * item_size);
    if (items)
        memcpy(larger, items, count * item_size);
    return larger;
}

void cf_arena_free(struct cf_arena *arena)
{
    while (arena->blocks) {
        struct cf_arena_block *block = arena->blocks;

        arena->blocks = block->next;
        free(block);
    }
}

/* Returns room for `length` more bytes and a terminator. */
static char *reserve(struct cf_buffer *buffer, size_t length)
{
    if (!buffer->text || buffer->length + length >= buffer->capacity) {
        size_t capacity = 2 * buffer->length + length + 1;
        char *larger = cf_arena_alloc(buffer->arena, capacity);

        if (buffer->text)
            memcpy(larger, buffer->text, buffer->length);
        buffer->text = larger;
        buffer->capacity = capacity;
    }
    buffer->length += length;
    return buffer->text + buffer->length - length;
}

static char *add_formatted(struct cf_buffer *buffer, const char *format, va_list arguments)
{
    va_list again;

    va_copy(again, arguments);
    int needed = vsnprintf(NULL, 0, format, again);
    size_t length = needed > 0 ? (size_t)needed : 0;

    va_end(again);
    vsnprintf(reserve(buffer, length), length + 1, format, arguments);
    return buffer->text;
}

void cf_buffer_add(struct cf_buffer *buffer, const void *bytes, size_t length)
{
    memcpy(reserve(buffer, length), bytes, length);
}

void cf_buffer_printf(struct cf_buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_formatted(buffer, format, arguments);
    va_end(arguments);
}

const char *cf_buffer_text(const struct cf_buffer *buffer)
{
    return buffer->text ? buffer->text : "";
}

char *cf_format(struct cf_arena *arena, const char *format, ...)
{
    struct cf_buffer buffer = {.arena = arena};
    va_list arguments;

    va_start(arguments, format);
    char *text = add_formatted(&buffer, format, arguments);

    va_end(arguments);
    return text;
}

char *cf_copy(struct cf_arena *arena, const char *text, size_t length)
{
    return memcpy(cf_arena_alloc(arena, length + 1), text, length);
}

char *cf_trim(struct cf_arena *arena, const char *text)
{
    size_t length;

    while (isspace((unsigned char)*text))
        text++;
    length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    return cf_copy(arena, text, length);
}

char *cf_lower(struct cf_arena *arena, const char *text)
{
    char *copy = cf_copy(arena, text, strlen(text));

    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

char *cf_replace(struct cf_arena *arena, const char *text, const char *from, const char *to)
{
    struct cf_buffer buffer = {.arena = arena};

    for (const char *at = strstr(text, from); at; at = strstr(text, from)) {
        cf_buffer_add(&buffer, text, (size_t)(at - text));
        cf_buffer_add(&buffer, to, strlen(to));
        text = at + strlen(from);
    }
    cf_buffer_add(&buffer, text, strlen(text));
    return buffer.text;
}

bool cf_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool cf_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);

    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

void cf_strings_add(struct cf_arena *arena, struct cf_strings *list, const char *text)
{
    list->items = cf_arena_grow(arena, list->items, list->count, sizeof text);
    list->items[list->count++] = text;
}

struct cf_strings cf_strings_split(struct cf_arena *arena, const char *text, const char *separators)
{
    struct cf_strings pieces = {0};

    while (text && *text) {
        size_t length = strcspn(text, separators);

        if (length > 0)
            cf_strings_add(arena, &pieces, cf_copy(arena, text, length));
        text += length ? length : 1;
    }
    return pieces;
}

const char *cf_strings_join(struct cf_arena *arena, const struct cf_strings *list,
                            const char *separator)
{
    struct cf_buffer buffer = {.arena = arena};

    for (size_t i = 0; i < list->count; i++)
        cf_buffer_printf(&buffer, "%s%s", i ? separator : "", list->items[i]);
    return cf_buffer_text(&buffer);
}

bool cf_strings_contain(const struct cf_strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void cf_strings_sort(struct cf_strings *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, compare_strings);
}

const char *cf_strings_nearest(const struct cf_strings *list, const char *text)
{
    const char *nearest = list->items[0];

    for (size_t i = 1; i < list->count; i++)
        if (cf_text_distance(text, list->items[i]) < cf_text_distance(text, nearest))
            nearest = list->items[i];
    return nearest;
}
