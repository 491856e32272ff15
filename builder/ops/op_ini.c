#include "builder/ops/op_ini.h"

#include <ctype.h>
#include <string.h>

#include "base/cuda_table.h"
#include "base/text.h"
#include "builder/cmake/plan_file.h"
#include "builder/ops/op_values.h"
#include "builder/util/file.h"
#include "builder/util/json.h"

#define FIELD(name) offsetof(struct cf_op_spec, name)

static const struct key {
    const char *name;
    cf_value_reader *read;
    size_t offset;
} keys[] = {
    {"format", cf_value_format, 0},
    {"package", cf_value_package, FIELD(package)},
    {"version", cf_value_version, FIELD(version)},
    {"license", cf_value_text, FIELD(license)},
    {"description", cf_value_text, FIELD(description)},
    {"maintainer", cf_value_text, FIELD(maintainer)},
    {"kernels", cf_value_kernels, FIELD(kernels)},
    {"sources", cf_value_sources, FIELD(sources)},
    {"cuda_flags", cf_value_cuda_flags, FIELD(cuda_flags)},
    {"c_flags", cf_value_flags, FIELD(c_flags)},
    {"link_flags", cf_value_flags, FIELD(link_flags)},
    {"arguments", cf_value_arguments, FIELD(arguments)},
    {"min_cc", cf_value_cc, FIELD(limits.min_cc)},
    {"max_cc", cf_value_cc, FIELD(limits.max_cc)},
    {"min_cuda", cf_value_cuda, FIELD(limits.min_cuda)},
    {"needs_a", cf_value_switch, FIELD(limits.needs_a)},
};

struct reader {
    struct cf_arena *arena;
    struct cf_op_spec *op;
    unsigned line;
    unsigned line_of_key[CF_COUNT_OF(keys)];
};

/* A comment starts with # or ; at the start of a line or after a space, outside quotes. */
static const char *without_comment(struct cf_arena *arena, const char *line)
{
    const char *at = line;

    for (; *at; at++) {
        bool after_space = at == line || isblank((unsigned char)at[-1]);
        bool opens = strchr("\"'", *at) && (after_space || strchr("=:,", at[-1]));
        const char *closing = opens ? strchr(at + 1, *at) : NULL;

        if (closing)
            at = closing;
        else if (after_space && strchr("#;", *at))
            break;
    }
    return cf_trim(arena, cf_copy(arena, line, (size_t)(at - line)));
}

static cf_status find_key(struct cf_arena *arena, const char *typed, size_t *index)
{
    struct cf_strings words = cf_strings_split(arena, cf_lower(arena, typed), "-_ \t\"'");
    const char *name = cf_replace(arena, cf_strings_join(arena, &words, "_"), "licence", "license");
    struct cf_strings names = {0};

    for (*index = 0; *index < CF_COUNT_OF(keys); ++*index) {
        if (strcmp(keys[*index].name, name) == 0)
            return CF_OK;
        cf_strings_add(arena, &names, keys[*index].name);
    }
    return cf_fail(CF_ERROR_ARGUMENT, "unknown key \"%s\"; the nearest is %s", typed,
                   cf_strings_nearest(&names, name));
}

static cf_status read_pair(struct reader *reader, const char *line)
{
    struct cf_arena *arena = reader->arena;
    size_t split = strcspn(line, "=:");
    size_t index;

    if (!line[split])
        return cf_fail(CF_ERROR_ARGUMENT, "\"%s\" is not understood: expected KEY = VALUE", line);

    const char *value = cf_value_unquote(arena, cf_trim(arena, line + split + 1));
    cf_status status = find_key(arena, cf_trim(arena, cf_copy(arena, line, split)), &index);

    if (status != CF_OK)
        return status;

    const struct key *key = &keys[index];

    if (reader->line_of_key[index])
        return cf_fail(CF_ERROR_ARGUMENT, "%s is already set on line %u: keep one of the two",
                       key->name, reader->line_of_key[index]);
    reader->line_of_key[index] = reader->line;

    const char *problem = *value ? key->read(arena, value, (char *)reader->op + key->offset) : NULL;

    if (problem)
        return cf_fail(CF_ERROR_ARGUMENT, "%s is \"%s\": %s", key->name, value, problem);
    return CF_OK;
}

static bool is_utf8_text(const char *text)
{
    for (size_t length; *text; text += length) {
        length = cf_utf8_length(text);
        if (length == 0 || (iscntrl((unsigned char)*text) && *text != '\t'))
            return false;
    }
    return true;
}

static cf_status read_line(struct reader *reader, const char *raw)
{
    struct cf_arena *arena = reader->arena;
    const char *no_break_space = "\xC2\xA0";
    const char *line = without_comment(arena, cf_replace(arena, raw, no_break_space, " "));

    if (!*line)
        return CF_OK;
    if (!is_utf8_text(line))
        return cf_fail(CF_ERROR_ARGUMENT, "this line is not UTF-8 text: save the file as UTF-8");
    if (line[0] != '[')
        return read_pair(reader, line);

    struct cf_strings words = cf_strings_split(arena, cf_lower(arena, line), " \t");

    if (strcmp(cf_strings_join(arena, &words, ""), "[op]") != 0)
        return cf_fail(CF_ERROR_ARGUMENT, "unknown section %s; the only one is [op]", line);
    return CF_OK;
}

static cf_status check_whole(const char *path, const struct cf_op_spec *op)
{
    const struct cf_op_limits *limits = &op->limits;

    if (!op->kernels)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "%s names no kernels: add a line such as \"kernels = "
                       "kernels.cu\"",
                       path);
    if (limits->max_cc && cf_cc_chip(limits->max_cc) < cf_cc_chip(limits->min_cc))
        return cf_fail(CF_ERROR_ARGUMENT, "%s: max_cc %u.%u is below min_cc %u.%u", path,
                       CF_CC_PARTS(limits->max_cc), CF_CC_PARTS(limits->min_cc));
    return CF_OK;
}

cf_status cf_op_ini_parse(struct cf_arena *arena, const char *name, const char *path,
                          const char *data, size_t size, struct cf_op_spec *op)
{
    const char *byte_order_mark = "\xEF\xBB\xBF";
    const char *text = cf_copy(arena, data, size);
    struct reader reader = {.arena = arena, .op = op};

    *op = (struct cf_op_spec){
        .name = name,
        .package = cf_replace(arena, name, "_", "-"),
        .version = "0.1.0",
        .license = "Unspecified",
        .description = cf_format(arena, "The %s op for Collforge", name),
        .maintainer = "Unspecified",
    };
    if (strlen(text) != size)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "%s:1: this is not UTF-8 text (UTF-16, perhaps): save it as UTF-8", path);
    text += cf_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
    while (*text) {
        size_t length = strcspn(text, "\r\n");

        reader.line++;

        cf_status status = read_line(&reader, cf_copy(arena, text, length));

        if (status != CF_OK)
            return cf_fail(status, "%s:%u: %s", path, reader.line, cf_last_error());
        text += length;
        text += *text == '\r';
        text += *text == '\n';
    }
    return check_whole(path, op);
}

cf_status cf_op_name_from_folder(struct cf_arena *arena, const char *folder, const char **name)
{
    const char *typed = cf_path_name(folder);
    struct cf_strings words = cf_strings_split(arena, cf_lower(arena, typed), "-_. ");
    struct cf_strings taken =
        cf_strings_split(arena, "channel collforge comm image op status types version", " ");

    *name = cf_strings_join(arena, &words, "_");
    if (!isalpha((unsigned char)**name) ||
        (*name)[strspn(*name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        return cf_fail(CF_ERROR_ARGUMENT,
                       "an op is named after its folder, and \"%s\" cannot be a name in C: use a "
                       "letter, then letters, digits, _ or -",
                       typed);
    if (cf_strings_contain(&taken, *name))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "an op is named after its folder, and \"%s\" is the name of one of the "
                       "runtime's headers: choose another",
                       typed);
    return CF_OK;
}

static cf_status check_exists(struct cf_arena *arena, const struct cf_op_spec *op, const char *file)
{
    if (cf_path_is_file(cf_path_join(arena, op->folder, file)))
        return CF_OK;
    return cf_fail(CF_ERROR_ARGUMENT, "%s/op.ini names \"%s\", and there is no such file there",
                   op->folder, file);
}

static const struct path_flag {
    const char *name;
    bool is_header; /* else a folder */
} path_flags[] = {
    {"-I", false},
    {"-L", false},
    {"-isystem", false},
    {"-iquote", false},
    {"-idirafter", false},
    {"--include-path", false},
    {"--system-include", false},
    {"--library-path", false},
    {"-include", true},
    {"-imacros", true},
    {"--pre-include", true},
};

static const struct path_flag *find_path_flag(const char *flag)
{
    for (size_t i = 0; i < CF_COUNT_OF(path_flags); i++)
        if (cf_starts_with(flag, path_flags[i].name))
            return &path_flags[i];
    return NULL;
}

/*
 * GCC reports system headers by their real paths, so only a changed flag shows that a link to their
 * folder has moved. A real path that the build tools would act on is not used.
 */
static const char *without_links(struct cf_arena *arena, const char *path)
{
    const char *real = cf_path_resolve(arena, path);

    return cf_path_check_buildable("a folder", real) == CF_OK ? real : path;
}

/* A header that the op's folder lacks is left for the compiler to find, as in -include stdio.h. */
static const char *anchor(struct cf_arena *arena, const char *folder, const struct path_flag *kind,
                          const char *text, const char *separators)
{
    struct cf_strings paths = cf_strings_split(arena, text, separators);

    for (size_t i = 0; i < paths.count; i++) {
        const char *path = cf_path_join(arena, folder, paths.items[i]);

        if (!kind->is_header)
            paths.items[i] = without_links(arena, path);
        else if (cf_path_is_file(path))
            paths.items[i] = path;
    }
    return cf_strings_join(arena, &paths, ",");
}

/*
 * Compilers run in the build folder, so paths must be made to start from the op's. `separators`
 * are those of a list of paths after one flag.
 */
static void anchor_paths(struct cf_arena *arena, const char *folder, const char *separators,
                         struct cf_strings *flags)
{
    for (size_t i = 0; i < flags->count; i++) {
        const char *flag = flags->items[i];
        const struct path_flag *kind = find_path_flag(flag);

        if (!kind)
            continue;

        const char *path = flag + strlen(kind->name);

        if (*path) {
            path += *path == '=';
            flags->items[i] = cf_format(arena, "%.*s%s", (int)(path - flag), flag,
                                        anchor(arena, folder, kind, path, separators));
        } else if (i + 1 < flags->count && flags->items[i + 1][0] != '-') {
            i++;
            flags->items[i] = anchor(arena, folder, kind, flags->items[i], separators);
        }
    }
}

cf_status cf_op_load(struct cf_arena *arena, const char *folder, struct cf_op_spec *op)
{
    const char *absolute = cf_path_resolve(arena, folder);
    const char *path = cf_path_join(arena, absolute, "op.ini");
    const char *name = NULL;
    const char *text = NULL;
    size_t size = 0;

    if (!cf_path_is_file(path))
        return cf_fail(
            CF_ERROR_ARGUMENT,
            "\"%s\" is not an op's folder: it holds no op.ini; `collforge new` makes one", folder);

    cf_status status = cf_op_name_from_folder(arena, absolute, &name);

    if (status == CF_OK)
        status = cf_file_read(arena, path, &text, &size);
    if (status == CF_OK)
        status = cf_op_ini_parse(arena, name, path, text, size, op);
    if (status != CF_OK)
        return status;
    op->folder = absolute;
    anchor_paths(arena, absolute, ",", &op->cuda_flags);
    anchor_paths(arena, absolute, "", &op->c_flags);
    anchor_paths(arena, absolute, "", &op->link_flags);
    status = check_exists(arena, op, op->kernels);
    for (size_t i = 0; status == CF_OK && i < op->sources.count; i++)
        status = check_exists(arena, op, op->sources.items[i]);
    return status;
}
