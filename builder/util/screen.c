#include "builder/util/screen.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
    LABEL_WIDTH = 13,
    TEXT_WIDTH = 84
};

const char *cf_printable(struct cf_arena *arena, const char *text)
{
    char *copy = cf_copy(arena, text, strlen(text));

    for (char *at = copy; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    return copy;
}

/* A line ends after a clause if one ends in its second half, and else after a word. */
static size_t line_length(const char *text)
{
    if (strnlen(text, TEXT_WIDTH + 1) <= TEXT_WIDTH)
        return strlen(text);
    for (const char *mark = ";,"; *mark; mark++)
        for (size_t at = TEXT_WIDTH; at > TEXT_WIDTH / 2; at--)
            if (text[at] == ' ' && text[at - 1] == *mark)
                return at;
    for (size_t at = TEXT_WIDTH; at > 0; at--)
        if (text[at] == ' ')
            return at;
    return strcspn(text, " ");
}

void cf_screen_row(struct cf_arena *arena, const char *label, const char *text)
{
    text = cf_printable(arena, text);
    do {
        size_t length = line_length(text);

        printf("  %-*s %.*s\n", LABEL_WIDTH, label, (int)length, text);
        text += length + strspn(text + length, " ");
        label = "";
    } while (*text);
}
