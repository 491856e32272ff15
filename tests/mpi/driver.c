/*
 * The stand-in driver, with GPU memory that the host cannot touch and a default stream that keeps
 * work queued until something waits for it. All other functions are those of tests/runtime.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/runtime/fake_cuda.h"
#include "tests/runtime/fake_relay.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter) */

struct allocation {
    CUdeviceptr start;
    size_t bytes;
    CUcontext context;
    bool managed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(512) char heap[128 << 20];
static size_t used;
static struct allocation allocations[4096];
static atomic_size_t allocation_count;

static _Alignas(65536) char pinned[64 << 20];
static atomic_size_t pinned_used;

static _Thread_local size_t written;
static _Thread_local struct {
    bool delayed; /* the next copy is to wait */
    bool recorded;
    CUdeviceptr to, from;
    size_t bytes;
} queued;

size_t fake_bytes_written(void)
{
    return written;
}

static void *untagged(CUdeviceptr address)
{
    return (void *)(address & ~FAKE_PINNED_TAG);
}

/* Each follows the last without a gap, as small ones of a real driver do. */
static CUresult allocate(CUdeviceptr *address, size_t bytes, bool managed, bool has_context)
{
    CUcontext context = NULL;
    bool fits;

    if (has_context)
        cuCtxGetCurrent(&context);
    pthread_mutex_lock(&lock);
    fits =
        used + bytes <= sizeof heap && allocation_count < sizeof allocations / sizeof *allocations;
    if (fits) {
        *address = (uintptr_t)&heap[used] | (managed ? 0 : FAKE_PINNED_TAG);
        allocations[allocation_count] = (struct allocation){*address, bytes, context, managed};
        allocation_count++;
        used += (bytes + 511) / 512 * 512;
    }
    pthread_mutex_unlock(&lock);
    return fits ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    return allocate(dptr, bytesize, false, true);
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    return allocate(dptr, bytesize, true, true);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    return allocate(dptr, bytesize, false, false);
}

static struct allocation find(CUdeviceptr address)
{
    for (size_t i = allocation_count; i-- > 0;)
        if (address - allocations[i].start < allocations[i].bytes)
            return allocations[i];
    return (struct allocation){0};
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    struct allocation found = find(ptr);

    for (unsigned i = 0; i < numAttributes; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)data[i] = found.start ? CU_MEMORYTYPE_DEVICE : 0;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
            *(unsigned *)data[i] = found.managed;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_CONTEXT)
            *(CUcontext *)data[i] = found.context;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(CUdeviceptr *)data[i] = found.start;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *(size_t *)data[i] = found.bytes;
    }
    return CUDA_SUCCESS;
}

static void run_queued(void)
{
    if (queued.bytes)
        memcpy(untagged(queued.to), untagged(queued.from), queued.bytes);
    memset(&queued, 0, sizeof queued);
}

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY;
}

static bool leaves_allocation(CUdeviceptr address, size_t bytes)
{
    struct allocation found = find(address);

    return found.start && address + bytes > found.start + found.bytes;
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    if (leaves_allocation(dst, ByteCount) || leaves_allocation(src, ByteCount))
        return CUDA_ERROR_INVALID_VALUE;
    written += dst & FAKE_PINNED_TAG ? ByteCount : 0;
    if (queued.delayed) {
        queued = (__typeof__(queued)){.to = dst, .from = src, .bytes = ByteCount};
        return CUDA_SUCCESS;
    }
    if (is_default(hStream))
        run_queued();
    memcpy(untagged(dst), untagged(src), ByteCount);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    CUresult result = CUDA_SUCCESS;

    if (pCopy->srcPitch < pCopy->WidthInBytes || pCopy->dstPitch < pCopy->WidthInBytes)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t row = 0; row < pCopy->Height && result == CUDA_SUCCESS; row++)
        result =
            cuMemcpyAsync(pCopy->dstDevice + row * pCopy->dstPitch,
                          pCopy->srcDevice + row * pCopy->srcPitch, pCopy->WidthInBytes, hStream);
    return result;
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
    queued.delayed = true;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    queued.recorded = queued.recorded || is_default(hStream);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    if (queued.recorded)
        run_queued();
    return CUDA_SUCCESS;
}

/* A context is known by its GPU, so a second one is on a second GPU. */
CUresult cuCtxCreate_v2(CUcontext *pctx, unsigned flags, CUdevice dev)
{
    fake_cuda.gpus = 2;
    return cuDevicePrimaryCtxRetain(pctx, 1);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    *pi = attrib == CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED ||
          attrib == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM;
    if (*pi)
        return CUDA_SUCCESS;
    return ((__typeof__(&cuDeviceGetAttribute))dlsym(RTLD_NEXT, __func__))(pi, attrib, dev);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    size_t bytes = (bytesize / 65536 + 1) * 65536;
    size_t start = atomic_fetch_add(&pinned_used, bytes);

    if (start + bytes > sizeof pinned)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pp = &pinned[start];
    return CUDA_SUCCESS;
}

/* It takes the pinned memory with it. */
CUresult cuDevicePrimaryCtxReset(CUdevice dev)
{
    mprotect(pinned, pinned_used, PROT_NONE);
    fake_cuda.resets++;
    return CUDA_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters, readability-non-const-parameter) */
