#include "builder/ops/op_set.h"

#include <string.h>

#include "builder/util/file.h"

static cf_status append(struct cf_arena *arena, struct cf_op_set *ops, struct cf_op_choice choice)
{
    const struct cf_op_spec *op = &choice.spec;

    for (size_t i = 0; i < ops->count; i++) {
        const struct cf_op_spec *other = &ops->items[i].spec;

        if (strcmp(other->name, op->name) == 0)
            return cf_fail(CF_ERROR_ARGUMENT, "two ops are named %s, %s and %s: rename one folder",
                           op->name, other->folder, op->folder);
        if (!ops->items[i].builtin && strcmp(other->package, op->package) == 0)
            return cf_fail(CF_ERROR_ARGUMENT,
                           "%s and %s both make the package %s: change it in one op.ini",
                           other->folder, op->folder, op->package);
    }
    ops->items = cf_arena_grow(arena, ops->items, ops->count, sizeof choice);
    ops->items[ops->count++] = choice;
    return CF_OK;
}

static cf_status load_builtin(struct cf_arena *arena, const char *source, bool wanted,
                              struct cf_op_set *ops)
{
    struct cf_strings files = cf_path_glob(arena, source, "ops/*/op.ini");
    cf_status status = CF_OK;

    cf_strings_sort(&files);
    for (size_t i = 0; status == CF_OK && i < files.count; i++) {
        struct cf_op_choice choice = {.builtin = true, .wanted = wanted};

        status = cf_op_load(arena, cf_path_parent(arena, files.items[i]), &choice.spec);
        if (status == CF_OK)
            status = append(arena, ops, choice);
    }
    return status;
}

static cf_status choose(struct cf_arena *arena, const char *item, struct cf_op_set *ops)
{
    const char *folder = cf_path_resolve(arena, item);
    struct cf_op_choice choice = {.wanted = true, .named = true};
    struct cf_strings builtin = {0};

    for (size_t i = 0; i < ops->count; i++) {
        struct cf_op_choice *known = &ops->items[i];

        if (strcmp(known->spec.folder, folder) == 0 ||
            (known->builtin && strcmp(known->spec.name, cf_lower(arena, item)) == 0)) {
            known->wanted = known->named = true;
            return CF_OK;
        }
        if (known->builtin)
            cf_strings_add(arena, &builtin, known->spec.name);
    }
    if (!strchr(item, '/') && !cf_path_is_folder(folder) && builtin.count > 0)
        return cf_fail(CF_ERROR_ARGUMENT, "\"%s\" is neither a folder nor a built-in op (%s)", item,
                       cf_strings_join(arena, &builtin, ", "));

    cf_status status = cf_op_load(arena, item, &choice.spec);

    return status == CF_OK ? append(arena, ops, choice) : status;
}

cf_status cf_op_set_load(struct cf_arena *arena, const char *source, const struct cf_strings *names,
                         struct cf_op_set *ops)
{
    cf_status status = CF_OK;

    *ops = (struct cf_op_set){0};
    if (source)
        status = load_builtin(arena, source, names->count == 0, ops);
    for (size_t i = 0; status == CF_OK && i < names->count; i++)
        status = choose(arena, names->items[i], ops);
    return status;
}
