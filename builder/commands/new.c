#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/cuda_table.h"
#include "base/text.h"
#include "builder/cli.h"
#include "builder/ops/op_set.h"
#include "builder/util/file.h"
#include "builder/util/json.h"

enum {
    OLDEST_CC = 70 /* of the device primitives */
};

struct new_op {
    const char *source; /* Collforge's */
    const char *folder;
    const char *name;
    unsigned min_cc;
};

static cf_status read_min_cc(const char *text, unsigned *cc)
{
    *cc = OLDEST_CC;
    if (text && (!cf_cc_parse(text, cc) || !cf_cc_find(*cc) || *cc < OLDEST_CC))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "--min-cc is \"%s\": expected a compute capability from "
                       "7.0 on with no suffix, such as 8.0 or 9.0",
                       text);
    return CF_OK;
}

/* Every word of the public headers and of the runtime's list of exports. */
static struct cf_strings public_words(struct cf_arena *arena, const char *source)
{
    static const char *const patterns[] = {
        "runtime/exports.map", "base/include/collforge/*.h", "runtime/include/collforge/*.h",
        "runtime/include/collforge/*/*", "ops/*/include/collforge/*.h"};
    struct cf_buffer all = {.arena = arena};

    for (size_t i = 0; i < CF_COUNT_OF(patterns); i++) {
        struct cf_strings files = cf_path_glob(arena, source, patterns[i]);
        const char *text;

        for (size_t j = 0; j < files.count; j++)
            if (cf_file_read(arena, files.items[j], &text, NULL) == CF_OK)
                cf_buffer_printf(&all, "%s\n", text);
    }
    for (size_t i = 0; i < all.length; i++)
        if (!isalnum((unsigned char)all.text[i]) && all.text[i] != '_')
            all.text[i] = ' ';
    return cf_strings_split(arena, all.text, " ");
}

/* An op defines cf_NAME, cf_op_NAME and cf_image_NAME, and the runtime must have none of them. */
static cf_status check_name_is_free(struct cf_arena *arena, const struct new_op *op)
{
    static const char *const prefixes[] = {"cf_", "cf_op_", "cf_image_"};
    struct cf_strings taken = public_words(arena, op->source);
    bool builtin = cf_path_is_file(cf_format(arena, "%s/ops/%s/op.ini", op->source, op->name));

    for (size_t i = 0; i < CF_COUNT_OF(prefixes); i++) {
        const char *symbol = cf_format(arena, "%s%s", prefixes[i], op->name);

        if (builtin || cf_strings_contain(&taken, symbol))
            return cf_fail(CF_ERROR_ARGUMENT,
                           "an op is named after its folder, and the runtime already "
                           "has a %s: choose another name",
                           symbol);
    }
    return CF_OK;
}

static const char *fill_in(struct cf_arena *arena, const struct new_op *op, const char *text)
{
    char *upper = cf_format(arena, "%s", op->name);

    for (char *at = upper; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    text = cf_replace(arena, text, "@min_cc@", cf_format(arena, "%u.%u", CF_CC_PARTS(op->min_cc)));
    text = cf_replace(arena, text, "@package@", cf_replace(arena, op->name, "_", "-"));
    return cf_replace(arena, cf_replace(arena, text, "@NAME@", upper), "@name@", op->name);
}

/* A template's file NAME.c.in becomes my_op.c. Nothing is written if any file would be replaced. */
static cf_status write_files(struct cf_arena *arena, const struct new_op *op,
                             struct cf_strings *paths)
{
    const char *template = cf_path_join(arena, op->source, "builder/template");
    struct cf_strings files;
    cf_status status = cf_folder_list(arena, template, &files);

    for (size_t i = 0; status == CF_OK && i < files.count; i++) {
        const char *name = cf_copy(arena, files.items[i], strlen(files.items[i]) - strlen(".in"));
        const char *path =
            cf_path_join(arena, op->folder, cf_replace(arena, name, "NAME", op->name));

        if (cf_path_is_file(path))
            return cf_fail(CF_ERROR_UNSUPPORTED,
                           "%s already exists, so nothing was written: name a new folder", path);
        cf_strings_add(arena, paths, path);
    }
    for (size_t i = 0; status == CF_OK && i < paths->count; i++) {
        const char *text;

        status = cf_file_read(arena, cf_path_join(arena, template, files.items[i]), &text, NULL);
        if (status == CF_OK)
            status = cf_file_write(arena, paths->items[i], fill_in(arena, op, text));
    }
    return status;
}

static void print_result(const struct cf_context *context, const struct new_op *op,
                         const struct cf_strings *paths)
{
    struct cf_json json = {.buffer.arena = context->arena};

    if (!context->options.json) {
        puts(cf_strings_join(context->arena, paths, "\n"));
        return;
    }
    cf_json_begin_object(&json, NULL);
    cf_json_number(&json, "format", 1);
    cf_json_string(&json, "name", op->name);
    cf_json_strings(&json, "files", paths);
    cf_json_end_object(&json);
    cf_json_print(&json);
}

cf_status cf_command_new(struct cf_context *context)
{
    struct cf_arena *arena = context->arena;
    struct new_op op = {.folder = context->options.operands.items[0]};
    struct cf_strings paths = {0};
    cf_status status = read_min_cc(context->options.min_cc, &op.min_cc);

    if (status == CF_OK)
        status = cf_op_name_from_folder(arena, cf_path_resolve(arena, op.folder), &op.name);
    if (status == CF_OK)
        status = cf_source_folder(arena, &op.source);
    if (status == CF_OK)
        status = check_name_is_free(arena, &op);
    if (status == CF_OK)
        status = write_files(arena, &op, &paths);
    if (status == CF_OK)
        print_result(context, &op, &paths);
    return status;
}
