#include "runtime/gpu/code.h"

#include <pthread.h>

/* Beyond this the oldest is forgotten, which is most likely of a context that has gone. */
#define REMEMBERED 1024

struct loaded {
    unsigned long long context; /* its id, since a handle comes back for a new context */
    const void *fatbin;
    CUmodule module;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct loaded table[REMEMBERED];
static size_t loads;

static const struct loaded *find(const struct loaded *wanted)
{
    for (size_t i = 0; i < loads && i < REMEMBERED; i++)
        if (table[i].context == wanted->context && table[i].fatbin == wanted->fatbin)
            return &table[i];
    return NULL;
}

CUresult cf_code_load(CUcontext context, const void *fatbin, CUmodule *module)
{
    struct loaded wanted = {.fatbin = fatbin};
    const struct loaded *found;
    CUresult result = cf_cu.context_id(context, &wanted.context);

    if (result != CUDA_SUCCESS)
        return result;
    pthread_mutex_lock(&lock);
    found = find(&wanted);
    *module = found ? found->module : NULL;
    pthread_mutex_unlock(&lock);
    if (found)
        return CUDA_SUCCESS;
    /* Outside the lock: it may wait for this context's kernels, and those for another thread. */
    result = cf_cu.module_load(&wanted.module, fatbin);
    if (result != CUDA_SUCCESS)
        return result;
    pthread_mutex_lock(&lock);
    table[loads++ % REMEMBERED] = wanted;
    pthread_mutex_unlock(&lock);
    *module = wanted.module;
    return CUDA_SUCCESS;
}
