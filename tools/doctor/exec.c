/* Starting another program on the libcuda that the runtime would take. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "tools/doctor/node.h"

enum {
    CANNOT_RUN = 126, /* as in shells */
    NOT_FOUND = 127
};

static bool leads_to(const char *folder, const char *real)
{
    char link[PATH_MAX] = "";
    char found[PATH_MAX];

    cf_text_append(link, sizeof link, "%s/" CF_LIBCUDA, folder);
    return realpath(link, found) && strcmp(found, real) == 0;
}

/* The real file's own folder comes first, since its PTX compiler lies there. */
static cf_status find_folder(const char *path, char folder[PATH_MAX])
{
    char real[PATH_MAX];
    char given[PATH_MAX] = "";

    if (!strchr(path, '/') || !realpath(path, real))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "there is no file %s: set COLLFORGE_LIBCUDA to the whole path of a %s", path,
                       CF_LIBCUDA);
    snprintf(folder, PATH_MAX, "%.*s", (int)(strrchr(real, '/') - real), real);
    if (leads_to(folder, real))
        return CF_OK;
    cf_text_append(given, sizeof given, "%.*s", (int)(strrchr(path, '/') - path), path);
    if (leads_to(given, real) && realpath(given, folder))
        return CF_OK;
    return cf_fail(CF_ERROR_ARGUMENT,
                   "programs look for the name %s, which does not lead to %s in its folder: make "
                   "that link",
                   CF_LIBCUDA, path);
}

static cf_status put_first(const char *folder)
{
    const char *rest = getenv("LD_LIBRARY_PATH");
    bool has_rest = rest && *rest; /* an empty entry would mean the working folder */
    char *list = NULL;
    cf_status status;

    if (strpbrk(folder, ":;"))
        return cf_fail(CF_ERROR_ARGUMENT,
                       "LD_LIBRARY_PATH cannot hold %s: rename it to have no : or ;", folder);
    if (asprintf(&list, "%s%s%s", folder, has_rest ? ":" : "", has_rest ? rest : "") < 0)
        return cf_fail_memory();
    status = setenv("LD_LIBRARY_PATH", list, 1) == 0 ? CF_OK : cf_fail_memory();
    free(list);
    return status;
}

static cf_status prepare(struct cf_node *node)
{
    const struct cf_libcuda *libcuda = &node->libcuda;
    char folder[PATH_MAX];
    cf_status status;

    if (node->is_unfit)
        return cf_fail(CF_ERROR_SYSTEM, "%s", node->unfit);
    status = cf_node_choose_driver(node);
    /* A system folder in front would also hide the user's own NCCL and MPI, for nothing. */
    if (status != CF_OK || libcuda->is_default || strcmp(libcuda->path, CF_LIBCUDA) == 0)
        return status;
    status = find_folder(libcuda->path, folder);
    return status == CF_OK ? put_first(folder) : status;
}

int cf_node_exec(struct cf_node *node, char **command)
{
    int error;

    if (prepare(node) != CF_OK) {
        fprintf(stderr, "error: %s\n", cf_last_error());
        return EXIT_FAILURE;
    }
    cf_log(CF_LOG_INFO, "the driver is %s: %s", node->libcuda.path, node->libcuda.why);
    execvp(command[0], command);
    error = errno;
    fprintf(stderr, "error: cannot start %s: %s\n", command[0], strerror(error));
    return error == ENOENT ? NOT_FOUND : CANNOT_RUN;
}
