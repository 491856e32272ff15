#include "builder/ops/op_values.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/cuda_table.h"
#include "base/settings.h"
#include "base/text.h"
#include "builder/ops/op_ini.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

static bool consists_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

const char *cf_value_unquote(struct cf_arena *arena, const char *text)
{
    size_t length = strlen(text);

    if (length < 2 || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + length - 1)
        return text;
    return cf_trim(arena, cf_copy(arena, text + 1, length - 2));
}

const char *cf_value_format(struct cf_arena *arena, const char *text, void *field)
{
    uint64_t format;

    (void)field;
    if (!cf_text_to_number(text, &format) || format == 0)
        return "expected 1";
    if (format > CF_OP_INI_FORMAT)
        return cf_format(arena, "this Collforge reads formats up to %d: use a newer one",
                         CF_OP_INI_FORMAT);
    return NULL;
}

const char *cf_value_text(struct cf_arena *arena, const char *text, void *field)
{
    (void)arena;
    *(const char **)field = text;
    return NULL;
}

/* What rpm, dpkg and pip all accept, and none of them rewrites. */
const char *cf_value_package(struct cf_arena *arena, const char *text, void *field)
{
    const char *name = cf_replace(arena, cf_lower(arena, text), "_", "-");

    if (!consists_of(name, LOWER DIGITS "-") || !isalpha((unsigned char)name[0]) ||
        cf_ends_with(name, "-") || strstr(name, "--"))
        return "expected a letter, then letters, digits and single hyphens, as in my-op";
    if (strcmp(name, "collforge") == 0)
        return "that name belongs to the runtime's packages";
    *(const char **)field = name;
    return NULL;
}

const char *cf_value_version(struct cf_arena *arena, const char *text, void *field)
{
    struct cf_strings parts = cf_strings_split(arena, text, ".");
    bool valid =
        consists_of(text, DIGITS ".") && strcmp(cf_strings_join(arena, &parts, "."), text) == 0;

    for (size_t i = 0; i < parts.count; i++)
        valid &= parts.items[i][0] != '0' || parts.items[i][1] == '\0';
    *(const char **)field = text;
    return valid ? NULL : "expected numbers with dots and no leading zeros, as in 1.2.0";
}

/* A name ends at its extension, so it may hold spaces with or without quotes around it. */
static const char *read_files(struct cf_arena *arena, const char *text, const char *extension,
                              struct cf_strings *files)
{
    const char *rest = cf_replace(arena, cf_replace(arena, text, "\"", ""), "\\", "/");
    struct cf_strings items = cf_strings_split(arena, rest, ",;");

    for (size_t i = 0; i < items.count; i++) {
        struct cf_strings words = cf_strings_split(arena, items.items[i], " \t");
        const char *name = NULL;

        for (size_t j = 0; j < words.count; j++) {
            name = name ? cf_format(arena, "%s %s", name, words.items[j]) : words.items[j];

            const char *file = cf_value_unquote(arena, name);

            if (!cf_ends_with(file, extension))
                continue;
            if (!cf_strings_contain(files, file))
                cf_strings_add(arena, files, file);
            name = NULL;
        }
        if (name)
            return cf_format(arena, "%s is not a %s file", name, extension);
    }
    return NULL;
}

const char *cf_value_kernels(struct cf_arena *arena, const char *text, void *field)
{
    struct cf_strings files = {0};
    const char *problem = read_files(arena, text, ".cu", &files);

    if (problem || files.count != 1)
        return problem ? problem : "expected one .cu file, which may include others";
    *(const char **)field = files.items[0];
    return NULL;
}

const char *cf_value_sources(struct cf_arena *arena, const char *text, void *field)
{
    return read_files(arena, text, ".c", field);
}

static const char *check_flag(struct cf_arena *arena, const char *flag)
{
    static const char *const target_flags[] = {
        "-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"};
    const char *name = cf_copy(arena, flag, strcspn(flag, "="));
    const char *special = strpbrk(flag, ";$`[]\\");

    for (size_t i = 0; i < CF_COUNT_OF(target_flags); i++)
        if (strcmp(name, target_flags[i]) == 0)
            return cf_format(arena,
                             "%s chooses targets, which the arch list does: remove it, and "
                             "use min_cc, max_cc or needs_a",
                             name);
    /* nvcc hands its flags to a shell, and CMake splits its lists at some of these. */
    if (special || (consists_of(flag, "<>|&12") && strpbrk(flag, "<>|&")))
        return cf_format(arena, "the build tools would act on the %c in %s: put it in a header",
                         special ? *special : *strpbrk(flag, "<>|&"), flag);
    return NULL;
}

/* Words as a shell splits them, with quotes but without expansion. */
const char *cf_value_flags(struct cf_arena *arena, const char *text, void *field)
{
    while (*text) {
        struct cf_buffer flag = {.arena = arena};
        char quote = '\0';

        for (; *text && (quote || !isblank((unsigned char)*text)); text++) {
            if (*text == quote || (!quote && strchr("\"'", *text)))
                quote = (char)(quote ? '\0' : *text);
            else
                cf_buffer_add(&flag, text, 1);
        }
        text += strspn(text, " \t");

        const char *problem = check_flag(arena, cf_buffer_text(&flag));

        if (quote || problem)
            return quote ? "a quote is not closed" : problem;
        if (flag.text)
            cf_strings_add(arena, field, flag.text);
    }
    return NULL;
}

const char *cf_flags_check_linked(struct cf_arena *arena, const struct cf_strings *flags)
{
    struct cf_strings always =
        cf_strings_split(arena,
                         "-dc --device-c -dlto --dlink-time-opt -lto --lto -dlink --device-link "
                         "-ewp --extensible-whole-program",
                         " ");

    for (size_t i = 0; i < flags->count; i++) {
        const char *flag = flags->items[i];
        size_t length = strcspn(flag, "=");
        const char *name = cf_copy(arena, flag, length);
        const char *value = flag[length] ? flag + length + 1 : flags->items[i + 1];
        bool rdc = strcmp(name, "-rdc") == 0 || strcmp(name, "--relocatable-device-code") == 0;

        if (rdc ? !value || strcmp(value, "false") != 0 : cf_strings_contain(&always, name))
            return cf_format(arena,
                             "%s is for device code that is linked later, and an op's is loaded as "
                             "it is: remove it, and #include the other files in the kernels file",
                             name);
    }
    return NULL;
}

const char *cf_value_cuda_flags(struct cf_arena *arena, const char *text, void *field)
{
    const char *problem = cf_value_flags(arena, text, field);

    return problem ? problem : cf_flags_check_linked(arena, field);
}

static const char *add_argument(struct cf_arena *arena, const char *text,
                                struct cf_op_arguments *arguments)
{
    struct cf_strings types = cf_strings_split(
        arena, "in out inout count dtype redop rank memory i32 u32 i64 u64 f32 f64", " ");
    struct cf_strings parts = cf_strings_split(arena, cf_lower(arena, text), ": \t\"'");

    if (parts.count == 0)
        return NULL;
    if (parts.count != 2 || !consists_of(parts.items[0], LOWER DIGITS "_") ||
        isdigit((unsigned char)parts.items[0][0]))
        return "expected NAME: TYPE pairs with commas between, as in send: in, recv: out";
    if (!cf_strings_contain(&types, parts.items[1]))
        return cf_format(arena, "%s is not a type; the types are %s", parts.items[1],
                         cf_strings_join(arena, &types, ", "));
    for (size_t i = 0; i < arguments->count; i++)
        if (strcmp(arguments->items[i].name, parts.items[0]) == 0)
            return cf_format(arena, "two arguments are named %s", parts.items[0]);
    arguments->items =
        cf_arena_grow(arena, arguments->items, arguments->count, sizeof *arguments->items);
    arguments->items[arguments->count++] = (struct cf_op_argument){parts.items[0], parts.items[1]};
    return NULL;
}

const char *cf_value_arguments(struct cf_arena *arena, const char *text, void *field)
{
    struct cf_strings items = cf_strings_split(arena, text, ",;");
    const char *problem = NULL;

    for (size_t i = 0; !problem && i < items.count; i++)
        problem = add_argument(arena, items.items[i], field);
    return problem;
}

/* Any CC of the same major is nearer than those of another. */
static unsigned cc_distance(unsigned a, unsigned b)
{
    return (a > b ? a - b : b - a) + (a / 10 == b / 10 ? 0 : 10);
}

const char *cf_value_cc(struct cf_arena *arena, const char *text, void *field)
{
    unsigned nearest = cf_cc_table[0].cc;
    unsigned *cc = field;

    if (!cf_cc_parse(text, cc))
        return "expected a compute capability with no suffix, as in 8.0";
    /* A new toolkit may know one that is past the table's end. */
    if (cf_cc_find(*cc) || *cc > cf_cc_table[cf_cc_count - 1].cc)
        return NULL;
    for (size_t i = 1; i < cf_cc_count; i++)
        if (cc_distance(cf_cc_table[i].cc, *cc) <= cc_distance(nearest, *cc))
            nearest = cf_cc_table[i].cc;
    return cf_format(arena, "there is no such compute capability; the nearest is %u.%u",
                     CF_CC_PARTS(nearest));
}

const char *cf_value_cuda(struct cf_arena *arena, const char *text, void *field)
{
    if (!strchr(text, '.'))
        text = cf_format(arena, "%s.0", text);
    return cf_cuda_parse(text, field) ? NULL : "expected a CUDA version, as in 12.4";
}

const char *cf_value_switch(struct cf_arena *arena, const char *text, void *field)
{
    struct cf_strings words = cf_strings_split(arena, "yes no true false on off 1 0", " ");

    *(bool *)field = cf_switch_is_on(text);
    return cf_strings_contain(&words, cf_lower(arena, text)) ? NULL : "expected yes or no";
}
