/*
 * Memory that lives as long as one command, and the strings and lists kept in it. Allocation never
 * returns NULL: with no memory left the process says so and exits with status 1.
 */
#ifndef CF_BUILDER_UTIL_ARENA_H
#define CF_BUILDER_UTIL_ARENA_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define CF_NEVER_NULL __attribute__((returns_nonnull))

/* All zero is an empty arena. */
struct cf_arena {
    struct cf_arena_block *blocks;
};

/* Zeroed and aligned for any type. */
void *cf_arena_alloc(struct cf_arena *arena, size_t size) CF_NEVER_NULL;

/*
 * Returns an array that holds the `count` items and has zeroed room for two more. `items` is NULL
 * or came from this function, and grows one item at a time.
 */
void *cf_arena_grow(struct cf_arena *arena, void *items, size_t count,
                    size_t item_size) CF_NEVER_NULL;

void cf_arena_free(struct cf_arena *arena);

char *cf_format(struct cf_arena *arena, const char *format, ...) CF_PRINTF(2, 3) CF_NEVER_NULL;

/* A terminated copy of `length` bytes. */
char *cf_copy(struct cf_arena *arena, const char *text, size_t length) CF_NEVER_NULL;

/* A copy without white space at either end. */
char *cf_trim(struct cf_arena *arena, const char *text) CF_NEVER_NULL;

char *cf_lower(struct cf_arena *arena, const char *text) CF_NEVER_NULL;
char *cf_replace(struct cf_arena *arena, const char *text, const char *from, const char *to);
bool cf_starts_with(const char *text, const char *prefix);
bool cf_ends_with(const char *text, const char *suffix);

/* Text that grows. Start with {.arena = arena}; `text` is NULL until something is added. */
struct cf_buffer {
    struct cf_arena *arena;
    char *text;
    size_t length;
    size_t capacity;
};

void cf_buffer_add(struct cf_buffer *buffer, const void *bytes, size_t length);
void cf_buffer_printf(struct cf_buffer *buffer, const char *format, ...) CF_PRINTF(2, 3);

/* The text so far, or "". */
const char *cf_buffer_text(const struct cf_buffer *buffer) CF_NEVER_NULL;

/* All zero is the empty list. Once it has items they end with NULL, as argv does. */
struct cf_strings {
    const char **items;
    size_t count;
};

/* Keeps the pointer, not a copy. */
void cf_strings_add(struct cf_arena *arena, struct cf_strings *list, const char *text);

/* The pieces between any of the `separators`, leaving out empty ones. NULL has no pieces. */
struct cf_strings cf_strings_split(struct cf_arena *arena, const char *text,
                                   const char *separators);

const char *cf_strings_join(struct cf_arena *arena, const struct cf_strings *list,
                            const char *separator);
bool cf_strings_contain(const struct cf_strings *list, const char *text);
void cf_strings_sort(struct cf_strings *list);

/* The item that is spelled most like `text`. The list must not be empty. */
const char *cf_strings_nearest(const struct cf_strings *list, const char *text);

#endif
