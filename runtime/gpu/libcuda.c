#include "runtime/gpu/libcuda.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/driver_error.h"
#include "base/log.h"
#include "base/text.h"

/* What libcuda opens by name, with the number in that name. Later ones may need earlier ones. */
static const char *const companions[][2] = {
    {"libnvidia-gpucomp.so", NULL},  {"libnvidia-ptxjitcompiler.so", "1"},
    {"libnvidia-nvvm70.so", "4"},    {"libnvidia-nvvm.so", "4"},
    {"libnvidia-tileiras.so", NULL},
};

static const char *path_of(void *library)
{
    struct link_map *map = NULL;

    return dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 ? map->l_name : CF_LIBCUDA;
}

/* The loader knows a library again by its soname and by its inode, whatever it was opened as. */
static void *find_loaded(const char *name)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);

    dlerror();
    return library;
}

cf_status cf_libcuda_check_setting(const char *setting, void *loaded)
{
    if (!setting || find_loaded(setting) == loaded)
        return CF_OK;
    return cf_fail(CF_ERROR_ARGUMENT,
                   "COLLFORGE_LIBCUDA is %s, but this process has already loaded %s and cannot "
                   "hold two: unset it, or start the program with `collforge-doctor --exec`",
                   setting, path_of(loaded));
}

static void take_given(enum cf_libcuda_source source, const char *path, const char *why,
                       struct cf_libcuda *choice)
{
    *choice = (struct cf_libcuda){.source = source,
                                  .version = cf_libcuda_version(path),
                                  .kernel = cf_kernel_driver_version()};
    snprintf(choice->path, sizeof choice->path, "%s", path);
    snprintf(choice->why, sizeof choice->why, "%s", why);
}

cf_status cf_libcuda_choose(const char *setting, const cf_op *const *ops, size_t op_count,
                            struct cf_libcuda *choice)
{
    void *loaded = find_loaded(CF_LIBCUDA);
    struct cf_libcuda_node *node;

    if (loaded) {
        take_given(CF_LIBCUDA_LOADED, path_of(loaded), "the process had already loaded it", choice);
        return cf_libcuda_check_setting(setting, loaded);
    }
    take_given(CF_LIBCUDA_SETTING, setting ? setting : "", "COLLFORGE_LIBCUDA names it", choice);
    if (setting)
        return CF_OK;
    node = calloc(1, sizeof *node);
    if (!node)
        return cf_fail_memory();
    cf_libcuda_survey(node);
    cf_libcuda_decide(node, cf_libcuda_needed(node, ops, op_count), choice);
    free(node);
    return CF_OK;
}

static bool load_companion(const char *folder, const char *stem, const char *number)
{
    char path[PATH_MAX] = "";

    if (!number || !*number)
        return false;
    cf_text_append(path, sizeof path, "%s/%s.%s", folder, stem, number);
    if (access(path, F_OK) != 0)
        return false;
    if (!dlopen(path, RTLD_LAZY | RTLD_LOCAL))
        cf_log(CF_LOG_WARN, "the driver may be unable to compile PTX: %s", dlerror());
    return true;
}

/* Once they are loaded, the loader gives libcuda these and looks for no others. */
static void load_companions(const struct cf_libcuda *choice)
{
    char folder[PATH_MAX];

    if (!strchr(choice->path, '/') || !realpath(choice->path, folder))
        return;
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < CF_COUNT_OF(companions); i++)
        if (!load_companion(folder, companions[i][0], choice->version.text))
            load_companion(folder, companions[i][0], companions[i][1]);
}

cf_status cf_libcuda_load(const struct cf_libcuda *choice, void **library)
{
    bool is_loaded = choice->source == CF_LIBCUDA_LOADED;

    if (choice->source == CF_LIBCUDA_STUB) {
        const struct cf_driver_error *stub = cf_driver_error_find(CF_DRIVER_STUB);

        return cf_fail(CF_ERROR_DRIVER, "%s %s, and no driver is on the library path: %s",
                       choice->path, stub->cause,
                       "run on a node that has one, or set COLLFORGE_LIBCUDA to its " CF_LIBCUDA);
    }
    if (!is_loaded && !choice->is_default)
        load_companions(choice);
    *library = dlopen(is_loaded ? CF_LIBCUDA : choice->path, RTLD_NOW | RTLD_LOCAL);
    if (!*library)
        return cf_fail(CF_ERROR_DRIVER,
                       "cannot open the NVIDIA driver (%s): run on a node that has one, or set "
                       "COLLFORGE_LIBCUDA to its " CF_LIBCUDA,
                       dlerror());
    cf_log(CF_LOG_INFO, "the driver is %s: %s", choice->path, choice->why);
    return CF_OK;
}
