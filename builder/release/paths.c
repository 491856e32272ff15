/* The rule `build-paths`. */
#include <ctype.h>
#include <limits.h>
#include <unistd.h>

#include "base/text.h"
#include "builder/inspect/elf.h"
#include "builder/release/rules.h"
#include "builder/util/file.h"

#define RULE "build-paths"
#define PREFIX "/opt/collforge"

void cf_release_add_folder(struct cf_release *release, const char *title, const char *path)
{
    static const char *const common[] = {"/",          "/opt",         "/opt/cuda",       "/usr",
                                         "/usr/local", "/usr/include", "/usr/local/cuda", PREFIX};
    struct cf_arena *arena = release->context->arena;

    if (!path)
        return;
    path = cf_path_resolve(arena, path);
    for (size_t i = 0; i < CF_COUNT_OF(common); i++)
        if (strcmp(path, common[i]) == 0)
            return;
    /* An installed builder's sources, whose place its own next packages name. */
    if (cf_starts_with(path, PREFIX "/builder/"))
        return;
    release->folders =
        cf_arena_grow(arena, release->folders, release->folder_count, sizeof *release->folders);
    release->folders[release->folder_count++] = (struct cf_build_folder){title, path};
}

void cf_release_add_known_folders(struct cf_release *release)
{
    struct cf_arena *arena = release->context->arena;

    for (size_t i = 0; i < release->ops.count; i++)
        if (!release->ops.items[i].builtin)
            cf_release_add_folder(release, "an op's folder", release->ops.items[i].spec.folder);
    for (size_t i = 0; i < release->plan_count; i++)
        cf_release_add_folder(release, "the toolkit's folder",
                              cf_path_join(arena, release->plans[i].toolkit.nvcc, "../.."));
    cf_release_add_folder(release, "the cache", cf_cache_folder(release->context));
    cf_release_add_folder(release, "the source folder", release->source);
}

static bool is_in_a_name(unsigned char letter)
{
    return isalnum(letter) || (letter && strchr("._-+", letter)) || letter >= 0x80;
}

/* Whether a path starts here, and is not the end of "lib/build" or "${prefix}/build". */
static bool starts_a_path(struct cf_span bytes, size_t at)
{
    if (at == 0 || (at >= 2 && bytes.data[at - 2] == '-' && isalpha(bytes.data[at - 1])))
        return true;

    /* In a binary, the byte before a string may be anything, so one letter proves nothing. */
    if (at >= 2 && !isprint(bytes.data[at - 2]) && !isspace(bytes.data[at - 2]))
        return true;
    return !is_in_a_name(bytes.data[at - 1]) && bytes.data[at - 1] != '}';
}

/* The path in `folder` that the bytes spell out, or NULL. */
static const char *find_path(struct cf_arena *arena, struct cf_span bytes, const char *folder)
{
    size_t length = strlen(folder);
    bool shallow = !strchr(folder + 1, '/');

    for (struct cf_span rest = bytes; (rest = cf_span_after(rest, folder)).data;) {
        size_t at = (size_t)(rest.data - bytes.data) - length;
        size_t more = 0;

        while (more < rest.size && more < PATH_MAX &&
               (is_in_a_name(rest.data[more]) || rest.data[more] == '/'))
            more++;
        if (!starts_a_path(bytes, at) || (more && rest.data[0] != '/'))
            continue;

        const char *path = cf_copy(arena, (const char *)bytes.data + at, length + more);

        /* "/build" or "/tmp" turns up in any program; a file that is there does not. */
        if (!shallow || (more > 1 && access(path, F_OK) == 0))
            return path;
    }
    return NULL;
}

static bool check_bytes(const struct cf_subject *subject, struct cf_span bytes, const char *holder,
                        const char *way_out)
{
    const struct cf_release *release = subject->release;

    for (size_t i = 0; i < release->folder_count; i++) {
        const char *path = find_path(subject->arena, bytes, release->folders[i].path);

        if (path) {
            cf_finding_add(subject, RULE, "%s names %s, in %s: %s", holder, path,
                           release->folders[i].title, way_out);
            return true;
        }
    }
    return false;
}

/* An outside op and an installed tree may have their reasons to name a folder of the node. */
static bool check_search_paths(const struct cf_subject *subject)
{
    static const char way_out[] =
        "take -rpath out of link_flags or LDFLAGS, or start it with $ORIGIN";
    bool may_be_absolute =
        cf_subject_outside_op(subject) || subject->package->kind == CF_FILE_FOLDER;

    for (size_t i = 0; i < subject->search_paths.count; i++) {
        const char *path = subject->search_paths.items[i];

        if (check_bytes(subject, (struct cf_span){(const unsigned char *)path, strlen(path)},
                        "its RPATH", way_out))
            return true;
        if (!cf_starts_with(path, "$ORIGIN") && !cf_starts_with(path, "${ORIGIN}") &&
            !(may_be_absolute && path[0] == '/')) {
            cf_finding_add(subject, RULE, "its RPATH names %s, which is outside the package: %s",
                           path, way_out);
            return true;
        }
    }
    return false;
}

struct image_search {
    const struct cf_subject *subject;
    struct cf_codec *codec;
    bool found;
};

static cf_status check_image(const struct cf_fatbin_entry *entry, void *context)
{
    struct image_search *search = context;
    struct cf_span image;

    if (search->found || !cf_codec_can_unpack(search->codec, entry))
        return CF_OK;

    cf_status status = cf_codec_unpack(search->codec, entry, &image);

    search->found = status == CF_OK &&
                    check_bytes(search->subject, image, "its device code",
                                "take -lineinfo and -G out of cuda_flags and NVCC_APPEND_FLAGS, or "
                                "build for profiling with --package none or with CMake");
    return status;
}

cf_status cf_rule_build_paths(const struct cf_subject *subject, struct cf_codec *codec)
{
    struct cf_elf elf;

    if (!subject->file) {
        check_bytes(subject, subject->bytes, "its metadata", "take the path out of its scripts");
        return CF_OK;
    }
    if (cf_package_holds_as_source(subject->package, subject->file) ||
        check_search_paths(subject) ||
        check_bytes(subject, subject->bytes, "it",
                    subject->binary ? "compile with -ffile-prefix-map, and put no path into a macro"
                                    : "use a path that is relative to the file"))
        return CF_OK;
    if (!subject->binary || subject->binary->kind != CF_FILE_ELF)
        return CF_OK;

    cf_status status = cf_elf_open(subject->bytes, &elf);

    if (status != CF_OK)
        return status;

    struct cf_span code = cf_elf_find(&elf, ".nv_fatbin");

    return code.size ? cf_fatbin_walk(code.data, code.size, check_image,
                                      &(struct image_search){subject, codec, false})
                     : CF_OK;
}
