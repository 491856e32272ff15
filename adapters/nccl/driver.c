#include "adapters/nccl/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#define LIBCUDA "libcuda.so.1"

enum {
    KNOWN_GPUS = 64 /* the context of a further one is retained each time */
};

struct cf_nccl_driver cf_nccl_cu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext primaries[KNOWN_GPUS];

/* `flag` is RTLD_NOLOAD or 0. Returns what went wrong, or NULL. */
static const char *load(int flag)
{
    static const char *const symbols[] = {CF_NCCL_DRIVER_FUNCTIONS(CF_DRIVER_SYMBOL) NULL};
    const char *setting = getenv("COLLFORGE_LIBCUDA");
    void *library = dlopen(LIBCUDA, RTLD_NOW | RTLD_NOLOAD);
    const char *cause;

    if (!library)
        /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user chooses the driver */
        library = dlopen(setting && *setting ? setting : LIBCUDA, RTLD_NOW | flag);
    if (library && !cf_driver_table_fill(&cf_nccl_cu, library, symbols))
        return NULL;
    cause = dlerror();
    return cause ? cause : "it is not loaded";
}

static const char *load_once(int flag)
{
    const char *cause;

    pthread_mutex_lock(&lock);
    cause = cf_nccl_cu.init ? NULL : load(flag);
    pthread_mutex_unlock(&lock);
    return cause;
}

struct cf_nccl_gpu cf_nccl_gpu_current(void)
{
    struct cf_nccl_gpu gpu = {0};

    if (load_once(RTLD_NOLOAD) || cf_nccl_cu.context_current(&gpu.context) != CUDA_SUCCESS ||
        cf_nccl_cu.context_device(&gpu.device) != CUDA_SUCCESS)
        return (struct cf_nccl_gpu){0};
    return gpu;
}

static ncclResult_t retain_primary(struct cf_nccl_gpu *gpu)
{
    const char *cause = load_once(0);
    CUresult result;

    if (cause)
        return cf_nccl_fail(ncclUnhandledCudaError,
                            "cannot open the NVIDIA driver (%s): run on a node that has one, or "
                            "set COLLFORGE_LIBCUDA to its " LIBCUDA,
                            cause);
    pthread_mutex_lock(&lock);
    if (gpu->device < KNOWN_GPUS)
        gpu->context = primaries[gpu->device];
    result = gpu->context ? CUDA_SUCCESS : cf_nccl_cu.init(0);
    if (!gpu->context && result == CUDA_SUCCESS)
        result = cf_nccl_cu.primary_retain(&gpu->context, gpu->device);
    if (gpu->device < KNOWN_GPUS && result == CUDA_SUCCESS)
        primaries[gpu->device] = gpu->context;
    pthread_mutex_unlock(&lock);
    return cf_nccl_driver_check(result, "open the GPU");
}

ncclResult_t cf_nccl_gpu_enter(struct cf_nccl_gpu gpu, struct cf_nccl_visit *visit)
{
    ncclResult_t result = gpu.context ? ncclSuccess : retain_primary(&gpu);

    *visit = (struct cf_nccl_visit){NULL, CU_STREAM_CAPTURE_MODE_RELAXED};
    if (result != ncclSuccess)
        return result;
    cf_nccl_cu.context_current(&visit->context);
    result = cf_nccl_driver_check(cf_nccl_cu.context_set(gpu.context), "use the CUDA context");
    if (result == ncclSuccess)
        cf_nccl_cu.capture_mode(&visit->capture_mode);
    return result;
}

void cf_nccl_gpu_leave(struct cf_nccl_visit *visit)
{
    cf_nccl_cu.capture_mode(&visit->capture_mode);
    cf_nccl_cu.context_set(visit->context);
}

ncclResult_t cf_nccl_driver_check(CUresult result, const char *what)
{
    const char *reason = NULL;

    if (result == CUDA_SUCCESS)
        return ncclSuccess;
    if (cf_nccl_cu.error_string(result, &reason) != CUDA_SUCCESS || !reason)
        reason = "the driver gives no reason";
    return cf_nccl_fail(ncclUnhandledCudaError, "cannot %s: %s (CUDA error %d)", what, reason,
                        (int)result);
}
