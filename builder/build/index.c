#include "builder/build/index.h"

#include <regex.h>
#include <string.h>
#include <sys/stat.h>

#include "builder/build/request.h"
#include "builder/inspect/inspect.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

#define INDEX_NAME "index.json"
#define SUMS_NAME "SHA256SUMS"

enum {
    INDEX_FORMAT = 1,
    SHA256_DIGITS = 64
};

/* "wheel", "fatbin" and so on, or NULL for any other file. */
static const char *kind_of(const char *name)
{
    for (size_t i = 0; i < CF_PACKAGE_FORMAT_COUNT; i++)
        if (cf_ends_with(name, cf_package_formats[i].extension))
            return cf_package_formats[i].name;
    return cf_ends_with(name, ".fatbin") ? "fatbin" : NULL;
}

static bool is_in_a_build(struct cf_arena *arena, const char *folder, const char *name)
{
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *parent = cf_format(arena, "%s/%.*s", folder, (int)(slash - name), name);

        if (cf_path_is_file(cf_path_join(arena, parent, "CMakeCache.txt")) ||
            cf_ends_with(parent, "/" CF_STAGING_NAME))
            return true;
    }
    return false;
}

/* Any file at the top but the index and its signatures; further down, only packages and fatbins. */
static bool belongs(struct cf_arena *arena, const char *folder, const char *name)
{
    if (name[0] == '.' || strstr(name, "/."))
        return false;
    if (strchr(name, '/'))
        return kind_of(name) && !is_in_a_build(arena, folder, name);
    return !cf_starts_with(name, INDEX_NAME) && !cf_starts_with(name, SUMS_NAME);
}

/* A link to the index or the sums would be listed with what they held before. */
static bool leads_to_a_file(struct cf_arena *arena, const char *folder, const char *name)
{
    const char *top = cf_path_resolve(arena, folder);
    const char *path = cf_path_resolve(arena, cf_path_join(arena, top, name));

    if (!cf_path_is_file(path)) {
        cf_note("the index leaves out %s, a link that does not lead to a file", name);
        return false;
    }
    return strcmp(path, cf_path_join(arena, top, INDEX_NAME)) != 0 &&
           strcmp(path, cf_path_join(arena, top, SUMS_NAME)) != 0;
}

/* The last "cu13-ib", "cu13_noib" or "cu13" in a name, or NULL. */
static const char *variant_of(struct cf_arena *arena, const char *name)
{
    const char *variant = NULL;
    regmatch_t match[2];
    regex_t pattern;

    if (regcomp(&pattern, ".*[-_/](cu[0-9]+([-_](ib|noib))?)[-_/]", REG_EXTENDED) != 0)
        return NULL;
    if (regexec(&pattern, name, 2, match, 0) == 0)
        variant = cf_replace(
            arena, cf_copy(arena, name + match[1].rm_so, (size_t)(match[1].rm_eo - match[1].rm_so)),
            "_", "-");
    regfree(&pattern);
    return variant;
}

/* Adds the line that sha256sum itself writes, which has its escapes for odd names. */
static cf_status add_sum(const char *folder, const char *name, struct cf_buffer *sums,
                         const char **digits)
{
    const struct cf_process process = {.argv = CF_ARGV("sha256sum", "--", name), .folder = folder};
    const char *line;
    cf_status status = cf_process_run(sums->arena, &process, &line);
    const char *start = line + (line[0] == '\\');

    if (status != CF_OK || strspn(start, "0123456789abcdef") != SHA256_DIGITS)
        return cf_fail(status == CF_OK ? CF_ERROR_SYSTEM : status, "cannot sum %s/%s: %s", folder,
                       name, *line ? cf_trim(sums->arena, line) : cf_last_error());
    cf_buffer_printf(sums, "%s", line);
    *digits = cf_copy(sums->arena, start, SHA256_DIGITS);
    return CF_OK;
}

static void add_unknown_needs(struct cf_json *json)
{
    cf_json_string(json, "targets", NULL);
    cf_json_string(json, "min_driver", NULL);
    cf_json_string(json, "glibc", NULL);
}

/* Read from the file itself, so that they are right for files that were merged in or signed. */
static cf_status add_needs(const struct cf_context *context, const char *path, struct cf_json *json)
{
    struct cf_inspection inspection;
    cf_status status = cf_inspect(context, path, 0, &inspection);
    unsigned driver = status == CF_OK ? inspection.driver.version : 0;

    if (status == CF_ERROR_ARGUMENT || status == CF_ERROR_UNSUPPORTED) {
        cf_note("the index tells nothing of what is in %s: %s", cf_path_name(path),
                cf_last_error());
        add_unknown_needs(json);
        return CF_OK;
    }
    if (status != CF_OK)
        return status;
    cf_json_targets(json, "targets", &inspection.targets);
    cf_json_string(json, "min_driver", driver ? cf_format(context->arena, "%u", driver) : NULL);
    cf_json_string(json, "glibc", inspection.glibc);
    return CF_OK;
}

static cf_status add_file(const struct cf_context *context, const char *folder, const char *name,
                          struct cf_json *json, struct cf_buffer *sums)
{
    struct cf_arena *arena = sums->arena;
    const char *path = cf_path_join(arena, folder, name);
    const char *kind = kind_of(name);
    const char *digits;
    struct stat about;
    cf_status status = add_sum(folder, name, sums, &digits);

    if (status != CF_OK)
        return status;
    if (stat(path, &about) != 0)
        return cf_fail_errno("cannot read %s", path);
    cf_json_begin_object(json, NULL);
    cf_json_string(json, "name", name);
    cf_json_string(json, "kind", kind);
    cf_json_number(json, "bytes", (uint64_t)about.st_size);
    cf_json_string(json, "sha256", digits);
    cf_json_string(json, "variant", kind ? variant_of(arena, name) : NULL);
    if (kind)
        status = add_needs(context, path, json);
    else
        add_unknown_needs(json);
    cf_json_end_object(json);
    return status;
}

cf_status cf_index_write(const struct cf_context *context, const char *folder,
                         struct cf_index *index)
{
    struct cf_arena *arena = context->arena;
    struct cf_json json = {.buffer.arena = arena};
    struct cf_buffer sums = {.arena = arena};
    struct cf_strings names;
    const char *digits;
    cf_status status = cf_folder_list_with_links(arena, folder, &names);

    *index = (struct cf_index){0};
    cf_json_begin_object(&json, NULL);
    cf_json_number(&json, "format", INDEX_FORMAT);
    cf_json_begin_array(&json, "files");
    for (size_t i = 0; status == CF_OK && i < names.count; i++) {
        const char *name = names.items[i];

        if (belongs(arena, folder, name) && leads_to_a_file(arena, folder, name)) {
            status = add_file(context, folder, name, &json, &sums);
            index->file_count++;
        }
    }
    cf_json_end_array(&json);
    cf_json_end_object(&json);
    index->json = cf_format(arena, "%s\n", json.buffer.text);
    if (status == CF_OK)
        status = cf_file_write(arena, cf_path_join(arena, folder, INDEX_NAME), index->json);
    if (status == CF_OK)
        status = add_sum(folder, INDEX_NAME, &sums, &digits);
    if (status == CF_OK)
        status = cf_file_write(arena, cf_path_join(arena, folder, SUMS_NAME), sums.text);
    return status;
}

/* By its first members, however the file has been indented since. */
static bool is_own_index(struct cf_arena *arena, const char *text)
{
    struct cf_strings words = cf_strings_split(arena, text, " \t\r\n");
    const char *packed = cf_strings_join(arena, &words, "");
    const char *start = cf_format(arena, "{\"format\":%d,\"files\":[", INDEX_FORMAT);

    return cf_starts_with(packed, start) &&
           (packed[strlen(start)] == ']' || strstr(packed, ",\"min_driver\":"));
}

const char *cf_index_find_foreign(struct cf_arena *arena, const char *folder)
{
    const char *index = cf_path_join(arena, folder, INDEX_NAME);
    const char *sums = cf_path_join(arena, folder, SUMS_NAME);
    const char *text = "";
    struct stat about;

    if (lstat(index, &about) == 0) {
        if (cf_path_is_file(index))
            cf_file_read(arena, index, &text, NULL);
        return is_own_index(arena, text) ? NULL : index;
    }
    if (lstat(sums, &about) != 0)
        return NULL;
    if (cf_path_is_file(sums))
        cf_file_read(arena, sums, &text, NULL);
    return cf_ends_with(text, "  " INDEX_NAME "\n") ? NULL : sums;
}

cf_status cf_index_remove(struct cf_arena *arena, const char *folder)
{
    cf_status status = cf_path_remove(cf_path_join(arena, folder, SUMS_NAME));

    return status == CF_OK ? cf_path_remove(cf_path_join(arena, folder, INDEX_NAME)) : status;
}
