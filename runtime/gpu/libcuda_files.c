/* Finding a node's libcudas, its kernel driver and its GPUs, all without loading anything. */
#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/text.h"
#include "runtime/gpu/libcuda.h"

/* /etc/ld.so.cache. Before glibc 2.32 a table in an older format comes first. */
#define OLD_CACHE "ld.so-1.7.0"
#define CACHE "glibc-ld.so.cache1.1"
enum {
    OLD_COUNT_AT = 12,
    OLD_HEADER = 16,
    OLD_ENTRY = 12,
    COUNT_AT = 20,
    HEADER = 48,
    ENTRY = 24,
    NAME_AT = 4,
    PATH_AT = 8
};

static const char *read_line(const char *path, char *line, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, line, capacity - 1);

    if (fd >= 0)
        close(fd);
    line[got > 0 ? got : 0] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return line;
}

struct cf_driver_version cf_kernel_driver_version(void)
{
    char line[512];
    struct cf_driver_version version =
        cf_driver_version_find(read_line("/sys/module/nvidia/version", line, sizeof line));

    if (version.parts[0])
        return version;
    return cf_driver_version_find(read_line("/proc/driver/nvidia/version", line, sizeof line));
}

struct cf_driver_version cf_libcuda_version(const char *path)
{
    char real[PATH_MAX];
    const char *suffix = NULL;

    if (strchr(path, '/') && realpath(path, real))
        suffix = strstr(strrchr(real, '/'), ".so.");
    return cf_driver_version_find(suffix ? suffix + strlen(".so.") : "");
}

static bool is_known(const struct cf_libcuda_node *node, const char *path)
{
    struct stat new;
    struct stat old;

    for (size_t i = 0; i < node->file_count; i++)
        if (stat(path, &new) == 0 && stat(node->files[i].path, &old) == 0 &&
            new.st_dev == old.st_dev &&new.st_ino == old.st_ino)
            return true;
    return false;
}

static void add_file(struct cf_libcuda_node *node, const char *path, bool on_path)
{
    char real[PATH_MAX];
    struct cf_view view;
    struct cf_view json;

    if (node->file_count == CF_LIBCUDA_FILES_MAX || is_known(node, path) || !realpath(path, real) ||
        !cf_view_map(real, &view))
        return;
    /* The loader too passes over a library for another CPU. */
    if (cf_elf_is_native(view)) {
        struct cf_libcuda_file *file = &node->files[node->file_count++];
        struct cf_view notes = cf_elf_section(view, ".note.cuda.fwd_compatibility");

        snprintf(file->path, sizeof file->path, "%s", path);
        file->version = cf_libcuda_version(real);
        file->on_path = on_path;
        file->is_stub = fnmatch("*/stubs/libcuda.so*", real, 0) == 0;
        if (cf_elf_take_note(&notes, "NVIDIA Corporation", &json))
            cf_libcuda_read_branches(json, file);
    }
    cf_view_unmap(view);
}

static bool starts_with(struct cf_view view, size_t header_size, const char *magic)
{
    return view.size >= header_size && memcmp(view.data, magic, strlen(magic)) == 0;
}

static const char *string_at(struct cf_view cache, const unsigned char *field)
{
    size_t at = cf_read_u32(field);

    return at < cache.size && memchr(cache.data + at, 0, cache.size - at)
               ? (const char *)cache.data + at
               : "";
}

static void add_entries(struct cf_libcuda_node *node, struct cf_view cache)
{
    size_t count;

    if (starts_with(cache, OLD_HEADER, OLD_CACHE)) {
        size_t old = OLD_HEADER + (size_t)cf_read_u32(cache.data + OLD_COUNT_AT) * OLD_ENTRY;

        old = cf_smaller(cf_round_up(old, 8), cache.size);
        cache = (struct cf_view){cache.data + old, cache.size - old};
    }
    if (!starts_with(cache, HEADER, CACHE))
        return;
    count = cf_smaller(cf_read_u32(cache.data + COUNT_AT), (cache.size - HEADER) / ENTRY);
    for (size_t i = 0; i < count; i++) {
        const unsigned char *entry = cache.data + HEADER + i * ENTRY;

        if (strcmp(string_at(cache, entry + NAME_AT), CF_LIBCUDA) == 0)
            add_file(node, string_at(cache, entry + PATH_AT), true);
    }
}

static void add_cached(struct cf_libcuda_node *node)
{
    struct cf_view cache;

    if (!cf_view_map("/etc/ld.so.cache", &cache))
        return;
    add_entries(node, cache);
    cf_view_unmap(cache);
}

/* The folders in which a dlopen from this code looks. The caller frees them. */
static Dl_serinfo *loader_folders(void)
{
    static const char here = 0;
    Dl_serinfo size;
    Dl_serinfo *folders;
    Dl_info symbol;
    void *self = NULL;

    if (!dladdr1(&here, &symbol, &self, RTLD_DL_LINKMAP) ||
        dlinfo(self, RTLD_DI_SERINFOSIZE, &size) != 0)
        return NULL;
    folders = malloc(size.dls_size + sizeof size);
    if (!folders)
        return NULL;
    *folders = size;
    if (dlinfo(self, RTLD_DI_SERINFO, folders) == 0)
        return folders;
    free(folders);
    return NULL;
}

static bool is_built_in(const char *folder)
{
    if (strncmp(folder, "/usr/", strlen("/usr/")) == 0)
        folder += strlen("/usr");
    return strcmp(folder, "/lib") == 0 || strcmp(folder, "/lib64") == 0 ||
           fnmatch("/lib/*-linux-gnu", folder, FNM_PATHNAME) == 0;
}

static void add_folders(struct cf_libcuda_node *node, const Dl_serpath *folders, size_t from,
                        size_t to)
{
    char path[PATH_MAX];

    for (size_t i = from; i < to; i++) {
        snprintf(path, sizeof path, "%s/" CF_LIBCUDA, folders[i].dls_name);
        add_file(node, path, true);
    }
}

/* The loader looks in its cache just before the folders that are built into it. */
static void add_from_loader(struct cf_libcuda_node *node)
{
    Dl_serinfo *info = loader_folders();
    const Dl_serpath *folders = info ? info->dls_serpath : NULL;
    size_t count = info ? info->dls_cnt : 0;
    size_t before_cache = count;

    while (before_cache > 0 && is_built_in(folders[before_cache - 1].dls_name))
        before_cache--;
    add_folders(node, folders, 0, before_cache);
    add_cached(node);
    add_folders(node, folders, before_cache, count);
    free(info);
}

static void add_compat(struct cf_libcuda_node *node, const char *path)
{
    add_file(node, path, false);
}

static void add_gpu(struct cf_libcuda_node *node, const char *path)
{
    char model[256]; /* the first line: "Model: NVIDIA H100 80GB HBM3" */
    unsigned cc = cf_cc_of_model(read_line(path, model, sizeof model));

    for (size_t i = 0; i < node->cc_count; i++)
        if (node->ccs[i] == cc)
            return;
    if (cc && node->cc_count < CF_COUNT_OF(node->ccs))
        node->ccs[node->cc_count++] = cc;
}

static void add_each(struct cf_libcuda_node *node, const char *pattern,
                     void (*add)(struct cf_libcuda_node *node, const char *path))
{
    glob_t found = {0};

    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            add(node, found.gl_pathv[i]);
    globfree(&found);
}

void cf_libcuda_survey(struct cf_libcuda_node *node)
{
    node->kernel = cf_kernel_driver_version();
    add_from_loader(node);
    add_each(node, "/usr/local/cuda*/compat/libcuda.so.*.*", add_compat);
    /* NGC's images keep it here, and link compat/lib to it only in their entrypoint. */
    add_each(node, "/usr/local/cuda*/compat/lib.real/libcuda.so.*.*", add_compat);
    add_each(node, "/proc/driver/nvidia/gpus/*/information", add_gpu);
}
