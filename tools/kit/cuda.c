#include "tools/kit/cuda.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <collforge/comm.h>

struct cf_cuda cf_cuda;

static void *library;

void cf_cuda_load(const char *symbol, void *function)
{
    void *found = dlsym(library, symbol);

    if (!found)
        cf_die("the NVIDIA driver lacks %s: version 525 or later is needed", symbol);
    memcpy(function, (const void *)&found, sizeof found);
}

static const char *name_of(CUresult result)
{
    const char *name = NULL;

    return cf_cuda.error_name(result, &name) == CUDA_SUCCESS && name ? name : "unknown";
}

/* The library chooses and opens the driver for a communicator on any GPU, even one that no node
 * has. */
static void let_library_choose(void)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_comm *never = NULL;
    cf_unique_id id;

    config.device = INT_MAX;
    if (cf_unique_id_create(&id) == CF_OK && cf_comm_init(&id, 0, 1, &config, &never) == CF_OK)
        cf_comm_destroy(never);
}

static void load(void)
{
    const char *path = getenv("COLLFORGE_LIBCUDA");

    let_library_choose();
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user chooses the driver */
    library = dlopen(path && *path ? path : "libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!library) {
        cf_failure_set("%s", cf_last_error());
        return;
    }
#define FIND(field, name, version, suffix) cf_cuda_load(#name suffix, (void *)&cf_cuda.field);
    CF_CUDA_FUNCTIONS(FIND)
}

int cf_cuda_open(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int count = 0;
    CUresult result;

    pthread_mutex_lock(&lock);
    if (!library)
        load();
    pthread_mutex_unlock(&lock);
    if (!library)
        return 0;
    result = cf_cuda.start(0);
    if (result == CUDA_SUCCESS)
        result = cf_cuda.gpu_count(&count);
    if (count == 0)
        cf_failure_set("the NVIDIA driver offers no GPU (CUDA error %d, %s)", (int)result,
                       name_of(result));
    return count;
}

void cf_cuda_check(CUresult result, const char *call)
{
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        cf_die("the GPU is out of memory: use smaller sizes or fewer ranks");
    if (result != CUDA_SUCCESS)
        cf_die("%s failed with %s (%d)", call, name_of(result), (int)result);
}

CUgraphExec cf_cuda_end_capture(CUstream stream)
{
    CUgraph graph;
    CUgraphExec replay;

    CF_CUDA(cf_cuda.end_capture(stream, &graph));
    CF_CUDA(cf_cuda.instantiate(&replay, graph, 0));
    CF_CUDA(cf_cuda.free_graph(graph));
    return replay;
}
