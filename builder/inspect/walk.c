#include "builder/inspect/walk.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "builder/inspect/mapping.h"
#include "builder/inspect/unpack.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"
#include "builder/util/screen.h"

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

/* Links are left out: in a package they name files of the machine that it is installed on. */
static cf_status add_unpacked(struct walk *walk, const char *folder, const char *path,
                              unsigned depth)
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

/* The folder that the user named, with what its links lead to. */
struct tree {
    struct cf_arena *arena;
    const char *top;
    struct cf_strings roots;   /* resolved: the top, then the end of each link that is followed */
    struct cf_strings folders; /* a queue; these and the files are relative to the top */
    struct cf_strings files;
};

static bool is_within(const char *path, const char *root)
{
    size_t length = strlen(root);

    return cf_starts_with(path, root) && (!path[length] || path[length] == '/' || length == 1);
}

/* Whether a link leads to something not yet covered. If so, `about` describes that. */
static bool follow_link(struct tree *tree, const char *link, struct stat *about)
{
    const char *shown = cf_printable(tree->arena, link);

    if (stat(link, about) != 0) {
        cf_note("skipped the link %s, which leads nowhere: %s", shown, strerror(errno));
        return false;
    }

    const char *end = cf_path_resolve(tree->arena, link);

    for (size_t i = 0; i < tree->roots.count; i++)
        if (is_within(end, tree->roots.items[i]))
            return false;
    if (is_within(tree->roots.items[0], end)) {
        cf_note("skipped the link %s, which leads to a folder above: name that to inspect it",
                shown);
        return false;
    }
    cf_strings_add(tree->arena, &tree->roots, end);
    return true;
}

static cf_status list_folder(struct tree *tree, const char *prefix)
{
    const char *folder = cf_path_join(tree->arena, tree->top, prefix);
    DIR *listing = opendir(folder);
    struct cf_strings names = {0};

    if (!listing)
        return cf_fail_errno("cannot read the folder %s", folder);
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            cf_strings_add(tree->arena, &names,
                           cf_format(tree->arena, "%s%s", prefix, entry->d_name));
    closedir(listing);
    cf_strings_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const char *path = cf_path_join(tree->arena, tree->top, name);
        struct stat about;

        if (lstat(path, &about) != 0)
            return cf_fail_errno("cannot read %s", name);
        if (S_ISLNK(about.st_mode) && !follow_link(tree, path, &about))
            continue;
        if (S_ISDIR(about.st_mode))
            cf_strings_add(tree->arena, &tree->folders, cf_format(tree->arena, "%s/", name));
        else if (S_ISREG(about.st_mode))
            cf_strings_add(tree->arena, &tree->files, name);
    }
    return CF_OK;
}

static cf_status add_named_folder(struct walk *walk, const char *top)
{
    struct cf_arena *arena = walk->arena;
    struct tree tree = {.arena = arena, .top = top};
    cf_status status = CF_OK;

    cf_strings_add(arena, &tree.roots, cf_path_resolve(arena, top));
    cf_strings_add(arena, &tree.folders, "");
    for (size_t i = 0; status == CF_OK && i < tree.folders.count; i++)
        status = list_folder(&tree, tree.folders.items[i]);
    cf_strings_sort(&tree.files);
    for (size_t i = 0; i < tree.files.count; i++)
        add_item(walk, (struct item){cf_path_join(arena, top, tree.files.items[i]),
                                     tree.files.items[i], 0});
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

    return status == CF_OK ? add_unpacked(walk, folder, item.path, item.depth + 1) : status;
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
            status = add_named_folder(&walk, top);
    } else {
        add_item(&walk, (struct item){top, "", 0});
    }
    if (status == CF_OK)
        status = visit_queue(&walk);
    cf_unpacker_close(&walk.unpacker);
    return status == CF_OK ? CF_OK : cf_fail(status, "%s: %s", top, cf_last_error());
}
