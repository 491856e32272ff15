#include "builder/release/package.h"

#include "base/text.h"
#include "builder/build/request.h"
#include "builder/inspect/mapping.h"
#include "builder/release/labels.h"
#include "builder/util/file.h"

bool cf_package_is_named(const char *path)
{
    for (size_t i = 0; i < CF_PACKAGE_FORMAT_COUNT; i++)
        if (cf_ends_with(path, cf_package_formats[i].extension))
            return true;
    return false;
}

bool cf_package_holds_as_source(const struct cf_package *package, const char *file)
{
    return package->source || strstr(file, "share/collforge/source/");
}

bool cf_package_is_runtime(struct cf_arena *arena, const struct cf_package *package)
{
    return cf_match(arena, package->name, "^(collforge-cu[0-9]+-(ib|noib))$") != NULL;
}

static cf_status unpack_part(struct cf_unpacker *unpacker, const char *deb, const char *pattern,
                             const char **folder)
{
    struct cf_strings found = cf_path_glob(unpacker->context->arena, deb, pattern);
    struct cf_span bytes;

    if (found.count != 1)
        return cf_damaged("the DEB has %zu members named %s", found.count, pattern);

    cf_status status = cf_file_map(found.items[0], &bytes);

    if (status != CF_OK)
        return status;
    status = cf_unpack(unpacker, found.items[0], bytes, cf_file_kind_of(bytes), folder);
    cf_file_unmap(bytes);
    return status;
}

static cf_status open_deb(struct cf_unpacker *unpacker, struct cf_package *package)
{
    struct cf_arena *arena = unpacker->context->arena;
    struct cf_buffer all = {.arena = arena};
    struct cf_strings names = {0};
    const char *control = NULL;
    cf_status status = unpack_part(unpacker, package->root, "control.tar*", &control);

    if (status == CF_OK)
        status = cf_folder_list(arena, control, &names);
    for (size_t i = 0; status == CF_OK && i < names.count; i++) {
        const char *text = "";

        status = cf_file_read(arena, cf_path_join(arena, control, names.items[i]), &text, NULL);
        cf_buffer_printf(&all, "%s\n", text);
        if (strcmp(names.items[i], "control") == 0)
            cf_labels_of_control(arena, text, package);
    }
    package->metadata = (struct cf_span){(const unsigned char *)all.text, all.length};
    return status == CF_OK ? unpack_part(unpacker, package->root, "data.tar*", &package->root)
                           : status;
}

static cf_status open_file(struct cf_unpacker *unpacker, struct cf_span bytes,
                           struct cf_package *package)
{
    struct cf_arena *arena = unpacker->context->arena;

    package->kind = cf_file_kind_of(bytes);
    if (!cf_file_kind_is_package(package->kind))
        return cf_fail(CF_ERROR_ARGUMENT, "it is damaged, or of another kind: expected a wheel, "
                                          "RPM, DEB, tarball or folder");

    cf_status status = cf_labels_of_name(arena, package);

    if (status == CF_OK)
        status = cf_unpack(unpacker, package->path, bytes, package->kind, &package->root);
    if (status == CF_OK && package->kind == CF_FILE_RPM)
        status = cf_labels_of_rpm(arena, bytes, package);
    if (status == CF_OK && package->kind == CF_FILE_DEB)
        status = open_deb(unpacker, package);
    return status;
}

static void read_manifest(struct cf_arena *arena, const char *text, struct cf_package *package)
{
    struct cf_strings words = cf_strings_split(arena, text, " \t\r\n");
    const char *packed = cf_strings_join(arena, &words, "");

    /* An installed tree may hold a runtime's and some outside ops'. */
    package->manifest =
        cf_format(arena, "%s%s", package->manifest ? package->manifest : "", packed);
    cf_labels_add(arena, &package->cpus, "manifest.json",
                  cf_match(arena, packed, "\"cpu\":\"([^\"]*)\""));
}

static cf_status read_descriptions(struct cf_arena *arena, struct cf_package *package)
{
    struct cf_strings files;
    cf_status status = cf_folder_list(arena, package->root, &files);

    for (size_t i = 0; status == CF_OK && i < files.count; i++) {
        const char *file = files.items[i];
        const char *text = "";

        if (cf_package_holds_as_source(package, file))
            continue;

        bool is_manifest = cf_match(arena, file, "(collforge/(ops/[^/]+/)?manifest\\.json)$");

        if (!is_manifest && !cf_match(arena, file, "^[^/]+\\.dist-info/(WHEEL|METADATA)$"))
            continue;
        status = cf_file_read(arena, cf_path_join(arena, package->root, file), &text, NULL);
        if (is_manifest)
            read_manifest(arena, text, package);
        else
            cf_labels_of_wheel(arena, text, package);
    }
    return status;
}

/* A tarball's top folder is named after its CPU. */
static void read_top_folders(struct cf_arena *arena, struct cf_package *package)
{
    const char *last = "";

    for (size_t i = 0; i < package->files.count; i++) {
        const char *file = package->files.items[i];
        const char *top = cf_copy(arena, file, strcspn(file, "/"));

        if (strcmp(top, last) != 0)
            cf_labels_add(arena, &package->cpus, "the top folder", top);
        last = top;
    }
}

cf_status cf_package_open(struct cf_unpacker *unpacker, const char *path,
                          struct cf_package *package)
{
    struct cf_arena *arena = unpacker->context->arena;
    cf_status status = CF_OK;
    struct cf_span bytes;

    *package = (struct cf_package){.path = path, .kind = CF_FILE_FOLDER, .name = "", .root = path};
    if (!cf_path_is_folder(path)) {
        status = cf_file_map(path, &bytes);
        if (status != CF_OK)
            return status;
        status = open_file(unpacker, bytes, package);
        cf_file_unmap(bytes);
    }
    if (status == CF_OK)
        status = cf_folder_list_with_links(arena, package->root, &package->files);
    if (status == CF_OK && package->kind == CF_FILE_COMPRESSED_TAR && !package->source)
        read_top_folders(arena, package);
    return status == CF_OK ? read_descriptions(arena, package) : status;
}
