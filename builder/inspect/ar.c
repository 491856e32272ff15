#include "builder/inspect/ar.h"

#include <ar.h>
#include <limits.h>

#include "base/text.h"

struct reader {
    struct cf_arena *arena;
    struct cf_span file;
    struct cf_span long_names;
};

static const char *field_text(struct cf_arena *arena, const char *field, size_t size)
{
    return cf_trim(arena, cf_copy(arena, field, size));
}

static uint64_t read_big_endian(const unsigned char *at, size_t width)
{
    uint64_t number = 0;

    for (size_t i = 0; i < width; i++)
        number = number << 8 | at[i];
    return number;
}

/* Only the table of symbols shows a cut that falls between two members. */
static cf_status check_symbols(struct cf_span file, struct cf_span table, size_t width)
{
    uint64_t count = table.size >= width ? read_big_endian(table.data, width) : 0;

    if (count >= table.size / width)
        return cf_damaged("the table of symbols runs past its end");
    for (size_t i = 1; i <= count; i++)
        if (read_big_endian(table.data + i * width, width) >= file.size)
            return cf_damaged("the table of symbols names a member past the end");
    return CF_OK;
}

/* GNU ar keeps long names in a table, and BSD ar in front of the member. NULL if it is broken. */
static const char *full_name(const struct reader *reader, const char *name, struct cf_span *member)
{
    struct cf_span text = {(const unsigned char *)name, strlen(name)};
    uint64_t number;

    if (name[0] == '/' && cf_text_to_number(name + 1, &number) &&
        !cf_span_part(reader->long_names, number, reader->long_names.size - number, &text))
        return NULL;
    if (cf_starts_with(name, "#1/") && cf_text_to_number(name + 3, &number) &&
        (!cf_span_part(*member, 0, number, &text) ||
         !cf_span_part(*member, number, member->size - number, member)))
        return NULL;

    size_t length = 0;

    while (length < text.size && length < NAME_MAX && text.data[length] != '\n')
        length++;
    if (length == 0)
        return NULL;
    return cf_copy(reader->arena, (const char *)text.data, length - (text.data[length - 1] == '/'));
}

static cf_status take_member(struct reader *reader, const char *name, struct cf_span member,
                             cf_ar_visitor visit, void *context)
{
    if (strcmp(name, "/") == 0)
        return check_symbols(reader->file, member, sizeof(uint32_t));
    if (strcmp(name, "/SYM64/") == 0)
        return check_symbols(reader->file, member, sizeof(uint64_t));
    if (strcmp(name, "//") == 0) {
        reader->long_names = member;
        return CF_OK;
    }
    name = full_name(reader, name, &member);
    return name ? visit(name, member, context) : cf_damaged("a member has no name");
}

cf_status cf_ar_walk(struct cf_arena *arena, struct cf_span file, cf_ar_visitor visit,
                     void *context)
{
    struct reader reader = {arena, file, {file.data, 0}};
    cf_status status = CF_OK;

    if (!cf_span_has(file, 0, ARMAG, SARMAG))
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "a thin archive holds only the names of its objects: inspect those");
    for (size_t at = SARMAG; status == CF_OK && at < file.size;) {
        struct ar_hdr header;
        struct cf_span member;
        uint64_t size;

        if (!cf_span_copy(file, at, sizeof header, &header) ||
            memcmp(header.ar_fmag, ARFMAG, sizeof header.ar_fmag) != 0 ||
            !cf_text_to_number(field_text(arena, header.ar_size, sizeof header.ar_size), &size))
            return cf_damaged("no member starts at byte %zu", at);
        if (!cf_span_part(file, at + sizeof header, size, &member))
            return cf_damaged("the member at byte %zu runs past the end", at);
        status = take_member(&reader, field_text(arena, header.ar_name, sizeof header.ar_name),
                             member, visit, context);
        at += sizeof header + size + size % 2;
    }
    return status;
}
