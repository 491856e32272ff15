/* `collforge check`: the release check, for packages that `collforge build` did not make. */
#include <stdio.h>

#include "builder/cli.h"
#include "builder/options.h"
#include "builder/release/check.h"
#include "builder/release/labels.h"
#include "builder/util/file.h"

/* A folder stands for the packages at its top, or else is an installed tree. */
static cf_status add_operand(struct cf_arena *arena, const char *path, struct cf_strings *paths)
{
    struct cf_strings entries = cf_path_glob(arena, path, "*");
    size_t before = paths->count;

    cf_strings_sort(&entries);
    for (size_t i = 0; i < entries.count; i++)
        if (cf_package_is_named(entries.items[i]))
            cf_strings_add(arena, paths, entries.items[i]);
    if (paths->count > before)
        return CF_OK;
    cf_strings_add(arena, paths, path);
    if (!cf_path_is_folder(path))
        return CF_OK;

    cf_status status = cf_folder_list(arena, path, &entries);

    for (size_t i = 0; status == CF_OK && i < entries.count; i++)
        if (cf_starts_with(cf_path_name(entries.items[i]), "libcollforge") ||
            cf_ends_with(entries.items[i], "bin/collforge"))
            return CF_OK;
    if (status != CF_OK)
        return status;
    return cf_fail(CF_ERROR_ARGUMENT,
                   "\"%s\" holds no packages and no installed Collforge: name the folder that does",
                   path);
}

/* CMake's cache names the sources and the toolkit of a build on the plain CMake route. */
static cf_status read_build_folder(struct cf_release *release, const char *folder)
{
    struct cf_arena *arena = release->context->arena;
    const char *cache;

    if (!cf_path_is_folder(folder))
        return cf_fail(CF_ERROR_ARGUMENT, "--build-dir is \"%s\", which is not a folder", folder);
    cf_release_add_folder(release, "the build folder", folder);
    if (cf_file_read(arena, cf_path_join(arena, folder, "CMakeCache.txt"), &cache, NULL) != CF_OK)
        return CF_OK;

    const char *source = cf_match(arena, cache, "^CMAKE_HOME_DIRECTORY:[A-Z]+=(.+)");
    const char *toolkit = cf_match(arena, cache, "^COLLFORGE_CUDA:[A-Z]+=(/.+)");

    if (toolkit)
        cf_release_add_folder(release, "the toolkit's folder",
                              cf_replace(arena, toolkit, "/bin/nvcc", ""));
    if (source && cf_path_is_file(cf_path_join(arena, source, "runtime/exports.map")))
        release->source = source;
    else
        cf_release_add_folder(release, "the source folder", source);
    return CF_OK;
}

static void print_json(const struct cf_release *release, const struct cf_strings *paths)
{
    struct cf_json json = {.buffer.arena = release->context->arena};

    cf_json_begin_object(&json, NULL);
    cf_json_number(&json, "format", 1);
    cf_json_strings(&json, "checked", paths);
    cf_json_begin_array(&json, "findings");
    for (size_t i = 0; i < release->finding_count; i++) {
        cf_json_begin_object(&json, NULL);
        cf_json_string(&json, "package", release->findings[i].package);
        cf_json_string(&json, "file", release->findings[i].file);
        cf_json_string(&json, "rule", release->findings[i].rule);
        cf_json_string(&json, "message", release->findings[i].message);
        cf_json_end_object(&json);
    }
    cf_json_end_array(&json);
    cf_json_end_object(&json);
    cf_json_print(&json);
}

cf_status cf_command_check(struct cf_context *context)
{
    const struct cf_options *options = &context->options;
    struct cf_arena *arena = context->arena;
    struct cf_release release = {.context = context};
    struct cf_strings paths = {0};
    struct cf_strings ops = {0};
    cf_status status = cf_option_items(arena, "--ops", options->ops, &ops);

    if (cf_source_folder(arena, &release.source) != CF_OK)
        release.source = NULL;
    if (status == CF_OK && options->build_dir)
        status = read_build_folder(&release, options->build_dir);
    if (status == CF_OK && ops.count)
        status = cf_op_set_load(arena, release.source, &ops, &release.ops);
    for (size_t i = 0; status == CF_OK && i < options->operands.count; i++)
        status = add_operand(arena, options->operands.items[i], &paths);
    if (status != CF_OK)
        return status;
    cf_release_add_known_folders(&release);
    status = cf_release_examine(&release, &paths);
    if (status != CF_OK)
        return status;
    if (options->json)
        print_json(&release, &paths);
    else if (release.finding_count == 0)
        printf("%zu checked, and no rule is broken\n", paths.count);
    return cf_release_verdict(&release);
}
