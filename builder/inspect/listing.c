/*
 * A line of details reads "MODE LINKS USER GROUP SIZE DAY MONTH TIME NAME", and then " -> TARGET"
 * or " link to TARGET" for a link. Nothing in it is quoted, so wherever a line can be read in two
 * ways, the more dangerous reading counts.
 */
#include "builder/inspect/listing.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define REFUSED "it is not unpacked, since "

/* Paths are kept without empty parts and ".". */
struct paths {
    struct cf_strings links;  /* symbolic ones */
    struct cf_strings others; /* every other member, and what hard links point to */
};

static cf_status add_path(struct cf_arena *arena, struct cf_strings *list, const char *name)
{
    char *path = cf_arena_alloc(arena, strlen(name) + 1);
    size_t length = 0;

    for (const char *at = name; *at; at += strspn(at, "/")) {
        size_t part = strcspn(at, "/");

        if (part == 0 || (part == 2 && cf_starts_with(at, "..")))
            return cf_fail(CF_ERROR_ARGUMENT, REFUSED "\"%s\" would land outside its folder", name);
        if (part > 1 || *at != '.') {
            if (length > 0)
                path[length++] = '/';
            memcpy(path + length, at, part);
            length += part;
        }
        at += part;
    }
    cf_strings_add(arena, list, path);
    return CF_OK;
}

/* Whether " DAY MONTH " follows a number. */
static bool is_before_date(const char *text)
{
    size_t gap = strspn(text, " ");
    size_t day = strspn(text + gap, "0123456789");

    return gap > 0 && day > 0 && day <= 2 && text[gap + day] == ' ' &&
           isalpha((unsigned char)text[gap + day + 1]);
}

/* `end` is where the name starts at the latest. Names of users and groups may hold spaces. */
static bool read_size(const char *line, size_t end, uint64_t *size)
{
    bool found = false;

    *size = 0;
    for (size_t at = 1; at < end; at++) {
        char *after;

        if (line[at - 1] != ' ' || !isdigit((unsigned char)line[at]))
            continue;

        uint64_t number = strtoull(line + at, &after, 10);

        if (is_before_date(after)) {
            *size = number > *size ? number : *size;
            found = true;
        }
    }
    return found;
}

static cf_status add_member(struct cf_arena *arena, const char *name, const char *line,
                            struct paths *paths)
{
    bool symbolic = line[0] == 'l';
    cf_status status = CF_OK;

    for (const char *at = strstr(line, name); status == CF_OK && at; at = strstr(at + 1, name)) {
        const char *rest = at + strlen(name);

        symbolic |= cf_starts_with(rest, " -> ");
        if (cf_starts_with(rest, " link to "))
            status = add_path(arena, &paths->others, rest + strlen(" link to "));
    }
    return status == CF_OK ? add_path(arena, symbolic ? &paths->links : &paths->others, name)
                           : status;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* `links` is sorted. A link may repeat itself, but nothing else may have its name. */
static cf_status check_path(struct cf_arena *arena, const struct cf_strings *links,
                            const char *path, bool is_link)
{
    size_t length = strlen(path);
    char *start = cf_copy(arena, path, length);

    for (size_t end = 0; end < length + !is_link; end++) {
        if (end > 0 && end < length && path[end] != '/')
            continue;
        start[end] = '\0';
        if (bsearch(&start, links->items, links->count, sizeof start, compare_paths))
            return cf_fail(CF_ERROR_ARGUMENT,
                           REFUSED "\"%s\" would be written through the link \"%s\"", path, start);
        start[end] = path[end];
    }
    return CF_OK;
}

static cf_status check_links(struct cf_arena *arena, struct paths *paths)
{
    cf_status status = CF_OK;

    if (paths->links.count == 0)
        return CF_OK;
    cf_strings_sort(&paths->links);
    for (size_t i = 0; status == CF_OK && i < paths->links.count; i++)
        status = check_path(arena, &paths->links, paths->links.items[i], true);
    for (size_t i = 0; status == CF_OK && i < paths->others.count; i++)
        status = check_path(arena, &paths->links, paths->others.items[i], false);
    return status;
}

static size_t count_breaks(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static cf_status unreadable(void)
{
    return cf_fail(CF_ERROR_ARGUMENT,
                   REFUSED "its listing cannot be checked: a name is empty or has a line break");
}

cf_status cf_listing_check(struct cf_arena *arena, const char *names, const char *details,
                           struct cf_listing *listing)
{
    struct cf_strings members = cf_strings_split(arena, names, "\n");
    struct cf_strings lines = cf_strings_split(arena, details, "\n");
    struct paths paths = {0};

    *listing = (struct cf_listing){.members = members.count};
    if (lines.count != members.count || count_breaks(names) != members.count ||
        count_breaks(details) != members.count)
        return unreadable();
    for (size_t i = 0; i < members.count; i++) {
        const char *name = members.items[i];
        const char *line = lines.items[i];
        uint64_t size;

        /* The rest of a name after a line break starts its line in both listings. */
        if (strlen(line) <= strlen(name) ||
            (cf_starts_with(line, name) && line[strlen(name)] == ' '))
            return unreadable();
        if (line[0] == 'b' || line[0] == 'c')
            return cf_fail(CF_ERROR_ARGUMENT, REFUSED "\"%s\" is a device", name);
        if (!read_size(line, strlen(line) - strlen(name), &size))
            return unreadable();

        cf_status status = add_member(arena, name, line, &paths);

        if (status != CF_OK)
            return status;
        listing->bytes = size > UINT64_MAX - listing->bytes ? UINT64_MAX : listing->bytes + size;
        listing->largest = size > listing->largest ? size : listing->largest;
    }
    return check_links(arena, &paths);
}
