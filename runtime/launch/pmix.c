/* PMIx, through a libpmix that is opened at run time. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "runtime/launch/pmix_abi.h"
#include "runtime/launch/process.h"
#include "runtime/launch/servers.h"

#define SONAME "libpmix.so.2"
#define FUNCTIONS(X)                                                                               \
    CF_PMIX_FUNCTIONS(X, struct cf_pmix_proc, struct cf_pmix_value, struct cf_pmix_info)

enum {
    PENDING = INT_MAX
};

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define FIELD(result, name, parameters) result(*name) parameters;
    FUNCTIONS(FIELD)
    struct cf_pmix_proc self;
    pid_t owner;      /* 0 until connected */
    atomic_int fence; /* its result; here because the callback may come after we gave up */
} pmix;

static cf_status check(const char *function, int result)
{
    if (result == CF_PMIX_SUCCESS)
        return CF_OK;
    return cf_fail(CF_ERROR_SYSTEM, "PMIx_%s failed with %s: see the launcher's own messages",
                   function, pmix.Error_string(result));
}

static bool find(void *library, const char *name, void *field)
{
    void *symbol = dlsym(library, name);

    memcpy(field, (void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

/*
 * A copy that the process holds already answers to the soname, wherever it came from. PMIx's
 * plugins may look for its symbols among the global ones.
 */
static cf_status load(const char *path)
{
    void *library = dlopen(path ? path : SONAME, RTLD_NOW | RTLD_GLOBAL);
    bool complete = library != NULL;

#define FIND(result, name, parameters)                                                             \
    complete = complete && find(library, "PMIx_" #name, (void *)&pmix.name);
    FUNCTIONS(FIND)
    if (complete)
        return CF_OK;
    cf_error_set("this job was started through PMIx, whose library cannot be used (%s): install "
                 "it, or set COLLFORGE_LIBPMIX to the launcher's own " SONAME
                 "; srun can do without it, with --mpi=none",
                 dlerror());
    if (library)
        dlclose(library);
    return CF_ERROR_UNSUPPORTED;
}

/* Init and Finalize are counted, so the program's MPI may end before or after this. */
static void finalize(int status, void *unused)
{
    (void)unused;
    if (status == 0 && getpid() == pmix.owner && atomic_load(&pmix.fence) != PENDING)
        pmix.Finalize(NULL, 0);
}

static cf_status connect_to_server(const char *path)
{
    cf_status status = load(path);
    sigset_t all;
    sigset_t before;
    int result;

    if (status != CF_OK)
        return status;
    /* For the thread that it starts. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    result = pmix.Init(&pmix.self, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result != CF_PMIX_SUCCESS)
        return cf_fail(CF_ERROR_SYSTEM,
                       "cannot reach the launcher: PMIx_Init failed with %s. Set COLLFORGE_LIBPMIX "
                       "to the launcher's own " SONAME ", and join before any MPI_Finalize; if the "
                       "PMIX_ variables are left from another job, unset them",
                       pmix.Error_string(result));
    pmix.owner = getpid();
    cf_process_on_exit(finalize);
    return CF_OK;
}

static void release(struct cf_pmix_value *value)
{
    if (value && value->type == CF_PMIX_STRING)
        free(value->data.string);
    free(value);
}

static struct cf_pmix_proc peer(uint32_t rank)
{
    struct cf_pmix_proc proc = pmix.self;

    proc.rank = rank;
    return proc;
}

static cf_status open_server(const struct cf_wishes *wishes, struct cf_launch *launch)
{
    cf_status status = pmix.owner ? CF_OK : connect_to_server(wishes->settings.libpmix);
    struct cf_pmix_proc job = peer(CF_PMIX_RANK_WILDCARD);
    struct cf_pmix_value *size = NULL;

    if (status == CF_OK)
        status = check("Get", pmix.Get(&job, CF_PMIX_JOB_SIZE, NULL, 0, &size));
    if (status != CF_OK)
        return status;
    if (size->type == CF_PMIX_UINT32 && size->data.uint32 <= INT_MAX &&
        pmix.self.rank < size->data.uint32) {
        launch->rank = (int)pmix.self.rank;
        launch->ranks = (int)size->data.uint32;
    } else {
        status =
            cf_fail(CF_ERROR_SYSTEM, "PMIx gives no job size that fits rank %u", pmix.self.rank);
    }
    release(size);
    return status;
}

static cf_status put(const char *key, const char *text, const struct cf_wait *wait)
{
    struct cf_pmix_value value = {.type = CF_PMIX_STRING, .data.string = (char *)text};

    (void)wait;
    return check("Put", pmix.Put(CF_PMIX_GLOBAL, key, &value));
}

static void fence_done(int result, void *unused)
{
    (void)unused;
    atomic_store(&pmix.fence, result);
}

static cf_status fence(const struct cf_wait *wait)
{
    static struct cf_pmix_info collect = {CF_PMIX_COLLECT_DATA, 0, {CF_PMIX_BOOL, {.flag = true}}};
    cf_status status = check("Commit", pmix.Commit());
    int result;

    if (status != CF_OK)
        return status;
    atomic_store(&pmix.fence, PENDING);
    result = pmix.Fence_nb(NULL, 0, &collect, 1, fence_done, NULL);
    if (result != CF_PMIX_SUCCESS)
        fence_done(result == CF_PMIX_OPERATION_SUCCEEDED ? CF_PMIX_SUCCESS : result, NULL);
    while (atomic_load(&pmix.fence) == PENDING)
        if (!cf_wait_pause(wait))
            return CF_ERROR_TIMEOUT;
    return check("Fence", atomic_load(&pmix.fence));
}

/* The fence has brought the value to this node, so this waits for no other rank. */
static cf_status get(const char *key, const struct cf_wait *wait, char *text, size_t capacity)
{
    struct cf_pmix_info here = {CF_PMIX_IMMEDIATE, 0, {CF_PMIX_BOOL, {.flag = true}}};
    struct cf_pmix_proc first = peer(0);
    struct cf_pmix_value *value = NULL;
    int result = pmix.Get(&first, key, &here, 1, &value);

    (void)wait;
    if (result != CF_PMIX_SUCCESS)
        return cf_fail(CF_ERROR_PEER,
                       "PMIx has nothing from rank 0 (%s): it has exited, or this is not the first "
                       "program of these ranks. Start each with its own mpirun or srun",
                       pmix.Error_string(result));
    snprintf(text, capacity, "%s", value->type == CF_PMIX_STRING ? value->data.string : "");
    release(value);
    return CF_OK;
}

const struct cf_server cf_pmix_server = {"PMIx", open_server, put, fence, get};
