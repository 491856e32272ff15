#include "builder/inspect/walk.h"

#include "builder/inspect/mapping.h"
#include "builder/inspect/unpack.h"
#include "builder/util/file.h"
#include "builder/util/process.h"

struct item {
    const char *on_disk;
    const char *path; /* as in struct cf_member */
    unsigned depth;   /* how many packages hold it */
};

struct walk {
    struct cf_arena *arena;
    struct cf_unpacker unpacker;
    cf_member_visitor visit;
    void *visit_context;
    struct item *items; /* a queue */
    size_t count;
};

static void add_item(struct walk *walk, struct item item)
{
    walk->items = cf_arena_grow(walk->arena, walk->items, walk->count, sizeof item);
    walk->items[walk->count++] = item;
}

static cf_status add_folder(struct walk *walk, const char *folder, const char *path, unsigned depth)
{
    struct cf_arena *arena = walk->arena;
    struct cf_strings names;
    cf_status status = cf_folder_list(arena, folder, &names);

    for (size_t i = 0; status == CF_OK && i < names.count; i++) {
        const char *name = names.items[i];

        add_item(walk, (struct item){cf_path_join(arena, folder, name),
                                     *path ? cf_path_join(arena, path, name) : name, depth});
    }
    return status;
}

static cf_status add_package(struct walk *walk, struct item item, const struct cf_member *package)
{
    const char *folder = NULL;

    if (item.depth == CF_NESTING_MAX)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "packages are nested deeper than the limit of %d: unpack the outer ones "
                       "yourself, and inspect the folder",
                       CF_NESTING_MAX);

    cf_status status =
        cf_unpack(&walk->unpacker, item.on_disk, package->bytes, package->kind, &folder);

    return status == CF_OK ? add_folder(walk, folder, item.path, item.depth + 1) : status;
}

static cf_status visit_file(struct walk *walk, struct item item)
{
    struct cf_member member = {.path = item.path};
    cf_status status = cf_file_map(item.on_disk, &member.bytes);

    if (status != CF_OK)
        return status;
    if (*item.path)
        status = cf_member_kind_of(cf_path_name(item.path), member.bytes, &member.kind);
    else
        member.kind = cf_file_kind_of(member.bytes);
    if (status == CF_OK)
        status = walk->visit(&member, walk->visit_context);
    if (status == CF_OK && cf_file_kind_is_package(member.kind))
        status = add_package(walk, item, &member);
    cf_file_unmap(member.bytes);
    return status;
}

static cf_status visit_queue(struct walk *walk)
{
    for (size_t i = 0; i < walk->count; i++) {
        const struct item item = walk->items[i];
        cf_status status = cf_signals_check();

        if (status == CF_OK)
            status = visit_file(walk, item);
        if (status != CF_OK)
            return *item.path ? cf_fail(status, "%s: %s", item.path, cf_last_error()) : status;
    }
    return CF_OK;
}

cf_status cf_walk(const struct cf_context *context, const char *top, cf_member_visitor visit,
                  void *visit_context)
{
    struct walk walk = {.arena = context->arena,
                        .unpacker.context = context,
                        .visit = visit,
                        .visit_context = visit_context};
    cf_status status = CF_OK;

    if (cf_path_is_folder(top)) {
        status = visit(&(struct cf_member){.path = "", .kind = CF_FILE_FOLDER}, visit_context);
        if (status == CF_OK)
            status = add_folder(&walk, top, "", 0);
    } else {
        add_item(&walk, (struct item){top, "", 0});
    }
    if (status == CF_OK)
        status = visit_queue(&walk);
    cf_unpacker_close(&walk.unpacker);
    return status == CF_OK ? CF_OK : cf_fail(status, "%s: %s", top, cf_last_error());
}
