#include "tests/verbs/tree.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *tree;

int tree_create(void **state __attribute__((unused)))
{
    static char root[32];

    /* The name must not count as a PCI bridge. */
    snprintf(root, sizeof root, "/tmp/pci-sysfs-XXXXXX");
    tree = mkdtemp(root);
    return tree ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *about __attribute__((unused)),
                      int kind __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

int tree_remove(void **state __attribute__((unused)))
{
    return nftw(tree, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

static void make_way(char *path, const char *format, va_list arguments)
{
    int start = snprintf(path, PATH_MAX, "%s/", tree);

    vsnprintf(path + start, (size_t)(PATH_MAX - start), format, arguments);
    for (char *slash = strchr(path + start, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

void tree_write(const char *line, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    FILE *file;

    va_start(arguments, format);
    make_way(path, format, arguments);
    va_end(arguments);
    file = fopen(path, "w");
    if (!file)
        abort();
    fprintf(file, "%s\n", line);
    assert_int_equal(fclose(file), 0);
}

void tree_link(const char *target, const char *format, ...)
{
    char path[PATH_MAX];
    char full[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    make_way(path, format, arguments);
    va_end(arguments);
    snprintf(full, sizeof full, "%s/%s", tree, target);
    assert_int_equal(symlink(full, path), 0);
}

void tree_gid(const char *device, int index, const char *type, const char *gid)
{
    tree_write(gid, "class/infiniband/%s/ports/1/gids/%d", device, index);
    tree_write(type, "class/infiniband/%s/ports/1/gid_attrs/types/%d", device, index);
}
