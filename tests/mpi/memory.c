#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/mpi/trial.h"

#define CUDA(name, version, suffix, ...)                                                           \
    CHECK(((PFN_##name##_v##version)dlsym(library, #name suffix))(__VA_ARGS__) == CUDA_SUCCESS)

enum memory usual;

static void *library;
static CUcontext primary;
static CUcontext current;

static void use_gpu(void)
{
    const char *path = getenv("COLLFORGE_LIBCUDA");

    if (!library) {
        /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test chooses the driver */
        library = dlopen(path ? path : "libcuda.so.1", RTLD_NOW);
        CHECK(library);
        CUDA(cuInit, 2000, "", 0);
        CUDA(cuDevicePrimaryCtxRetain, 7000, "", &primary, 0);
        current = primary;
    }
    CUDA(cuCtxSetCurrent, 4000, "", current);
}

void *memory_new(enum memory memory, size_t bytes)
{
    CUdeviceptr address = 0;
    void *pinned = NULL;

    if (memory == USUAL)
        memory = usual;
    if (memory == HOST)
        return calloc(1, bytes);
    use_gpu();
    if (memory == PINNED)
        CUDA(cuMemHostAlloc, 2020, "", &pinned, bytes, 0);
    else if (memory == MANAGED)
        CUDA(cuMemAllocManaged, 6000, "", &address, bytes, CU_MEM_ATTACH_GLOBAL);
    else if (memory == POOL)
        CUDA(cuMemAllocAsync, 11020, "", &address, bytes, NULL);
    else
        CUDA(cuMemAlloc, 3020, "_v2", &address, bytes);
    return pinned ? pinned : (void *)address;
}

void memory_copy(enum memory memory, void *to, const void *from, size_t bytes)
{
    if ((memory == USUAL ? usual : memory) == HOST) {
        memcpy(to, from, bytes);
        return;
    }
    use_gpu();
    CUDA(cuMemcpyAsync, 4000, "", (CUdeviceptr)to, (CUdeviceptr)from, bytes, NULL);
    CUDA(cuStreamSynchronize, 2000, "", NULL);
}

static void dawdle(void *unused)
{
    (void)unused;
    usleep(200000);
}

void memory_copy_late(void *to, const void *from, size_t bytes)
{
    CUDA(cuLaunchHostFunc, 10000, "", NULL, dawdle, NULL);
    CUDA(cuMemcpyAsync, 4000, "", (CUdeviceptr)to, (CUdeviceptr)from, bytes, NULL);
}

void gpu_use_context(bool second)
{
    static CUcontext other;
    CUresult (*create)(CUcontext * context, unsigned flags, CUdevice device);

    use_gpu();
    create = (__typeof__(create))dlsym(library, "cuCtxCreate_v2");
    if (!other)
        CHECK(create(&other, 0, 0) == CUDA_SUCCESS);
    current = second ? other : primary;
    use_gpu();
}

void gpu_reset(void)
{
    CUDA(cuDevicePrimaryCtxReset, 11000, "_v2", 0);
    library = NULL;
}

bool gpu_is_stand_in(void)
{
    return library && dlsym(library, "fake_bytes_written");
}

size_t gpu_bytes_written(void)
{
    return gpu_is_stand_in() ? ((size_t(*)(void))dlsym(library, "fake_bytes_written"))() : 0;
}
