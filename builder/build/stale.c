#include "builder/build/stale.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "builder/toolchain/host.h"
#include "builder/util/file.h"
#include "builder/util/process.h"

#define FNV_START UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

enum {
    BUCKETS = 512
};

struct input {
    struct input *next;
    const char *path;
    uint64_t digest; /* of its path and contents */
};

struct sweep {
    struct cf_arena *arena;
    const char *folder;
    const char *search; /* the compilers' variables */
    bool search_changed;
    struct input *seen[BUCKETS]; /* outputs share most of their headers */
};

static uint64_t digest_add(uint64_t digest, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        digest = (digest ^ ((const unsigned char *)data)[i]) * FNV_PRIME;
    return digest;
}

static uint64_t digest_of_input(struct sweep *sweep, const char *path)
{
    uint64_t digest = digest_add(FNV_START, path, strlen(path) + 1);
    struct input **bucket = &sweep->seen[digest % BUCKETS];
    struct cf_arena contents = {0};
    const char *data;
    size_t size;

    for (const struct input *input = *bucket; input; input = input->next)
        if (strcmp(input->path, path) == 0)
            return input->digest;
    if (cf_file_read(&contents, path, &data, &size) == CF_OK)
        digest = digest_add(digest, data, size);
    cf_arena_free(&contents);

    struct input *input = cf_arena_alloc(sweep->arena, sizeof *input);

    *input = (struct input){*bucket, path, digest};
    *bucket = input;
    return digest;
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Goes by the time of the last status change, which cp -p, mv and tar cannot set back. */
static bool changed_since(struct cf_arena *arena, const char *path, struct timespec time)
{
    struct stat about;

    if (stat(path, &about) != 0 || is_later(about.st_ctim, time))
        return true;
    for (; strlen(path) > 1; path = cf_path_parent(arena, path))
        if (lstat(path, &about) == 0 && S_ISLNK(about.st_mode) && is_later(about.st_ctim, time))
            return true;
    return false;
}

static cf_status remove_or_record(struct sweep *sweep, const char *output,
                                  const struct cf_strings *inputs)
{
    struct cf_arena *arena = sweep->arena;
    uint64_t digest = digest_add(FNV_START, sweep->search, strlen(sweep->search));
    struct stat about;

    if (stat(output, &about) != 0)
        return CF_OK;
    for (size_t i = 0; i < inputs->count; i++) {
        uint64_t part = digest_of_input(sweep, inputs->items[i]);

        digest = digest_add(digest, &part, sizeof part);
    }

    const char *path = cf_format(arena, "%s.inputs", output);
    const char *made =
        cf_format(arena, "%lld.%09ld ", (long long)about.st_mtim.tv_sec, about.st_mtim.tv_nsec);
    const char *record = cf_format(arena, "%s%016" PRIx64 "\n", made, digest);
    const char *earlier;

    if (cf_file_read(arena, path, &earlier, NULL) == CF_OK && cf_starts_with(earlier, made))
        return strcmp(earlier, record) == 0 ? CF_OK : cf_path_remove(output);

    /* It has just been made, or the build that made it was stopped. */
    bool stale = sweep->search_changed || inputs->count == 0;

    for (size_t i = 0; !stale && i < inputs->count; i++)
        stale = changed_since(arena, inputs->items[i], about.st_mtim);
    return stale ? cf_path_remove(output) : cf_file_write(arena, path, record);
}

static const char *search_stamp(const struct sweep *sweep)
{
    return cf_path_join(sweep->arena, sweep->folder, "search.stamp");
}

static void begin(struct sweep *sweep, struct cf_arena *arena, const char *folder)
{
    const char *earlier;

    *sweep =
        (struct sweep){.arena = arena, .folder = folder, .search = cf_include_variables(arena)};
    sweep->search_changed = cf_file_read(arena, search_stamp(sweep), &earlier, NULL) == CF_OK &&
                            strcmp(earlier, sweep->search) != 0;
}

static cf_status finish(const struct sweep *sweep, cf_status status)
{
    return status == CF_OK ? cf_file_write(sweep->arena, search_stamp(sweep), sweep->search)
                           : status;
}

/* "OUTPUT : INPUT...", with a backslash before each line end and each space in a name. */
static struct cf_strings read_depfile(const struct sweep *sweep, const char *path)
{
    struct cf_arena *arena = sweep->arena;
    const char *text;
    const char *colon = cf_file_read(arena, path, &text, NULL) == CF_OK ? strchr(text, ':') : NULL;

    if (!colon)
        return (struct cf_strings){0};
    text = cf_replace(arena, cf_replace(arena, colon + 1, "\\\n", " "), "\\ ", "\r");

    struct cf_strings inputs = cf_strings_split(arena, text, " \t\n");

    for (size_t i = 0; i < inputs.count; i++)
        inputs.items[i] =
            cf_path_join(arena, sweep->folder, cf_replace(arena, inputs.items[i], "\r", " "));
    return inputs;
}

cf_status cf_stale_remove_kernels(struct cf_arena *arena, const char *folder)
{
    struct cf_strings outputs = cf_path_glob(arena, folder, "*.device/*.ptx");
    struct cf_strings cubins = cf_path_glob(arena, folder, "*.device/*.cubin.d");
    cf_status status = CF_OK;
    struct sweep sweep;

    for (size_t i = 0; i < cubins.count; i++)
        cf_strings_add(arena, &outputs,
                       cf_copy(arena, cubins.items[i], strlen(cubins.items[i]) - strlen(".d")));
    begin(&sweep, arena, folder);
    for (size_t i = 0; status == CF_OK && i < outputs.count; i++) {
        struct cf_strings inputs = read_depfile(&sweep, cf_format(arena, "%s.d", outputs.items[i]));

        status = remove_or_record(&sweep, outputs.items[i], &inputs);
    }
    return finish(&sweep, status);
}

/* Ninja prints "OUTPUT: #deps ...", then an indented line for each input. */
cf_status cf_stale_remove_objects(struct cf_arena *arena, const char *ninja, const char *folder)
{
    const struct cf_process process = {.argv = CF_ARGV(ninja, "-t", "deps"), .folder = folder};
    const char *indent = "    ";
    const char *text;
    cf_status status = cf_process_run(arena, &process, &text);
    struct cf_strings lines = cf_strings_split(arena, text, "\n");
    struct sweep sweep;

    begin(&sweep, arena, folder);
    for (size_t i = 0; status == CF_OK && i < lines.count;) {
        const char *line = lines.items[i++];
        const char *end = strstr(line, ".o: #deps ");
        struct cf_strings inputs = {0};

        for (; i < lines.count && cf_starts_with(lines.items[i], indent); i++)
            cf_strings_add(arena, &inputs,
                           cf_path_join(arena, folder, lines.items[i] + strlen(indent)));
        if (end)
            status = remove_or_record(
                &sweep, cf_format(arena, "%s/%.*s.o", folder, (int)(end - line), line), &inputs);
    }
    return finish(&sweep, status);
}
