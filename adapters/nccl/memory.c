/* GPU memory that a window can share between processes, and that outlives its owner there. */
#include <pthread.h>
#include <stdlib.h>

#include "adapters/nccl/driver.h"

struct allocation {
    struct allocation *next;
    struct cf_nccl_gpu gpu;
    CUdeviceptr address;
    size_t bytes; /* 0 for one from cuMemAlloc */
    CUmemGenericAllocationHandle handle;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;

static CUresult allow(const struct allocation *allocation, int device)
{
    CUmemAccessDesc access = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                              .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

    return cf_nccl_cu.vmm_set_access(allocation->address, allocation->bytes, &access, 1);
}

/* As in NCCL, the process's other GPUs reach it too, if they can. */
static CUresult map(const struct allocation *allocation)
{
    int devices = 0;
    CUresult result =
        cf_nccl_cu.vmm_map(allocation->address, allocation->bytes, 0, allocation->handle, 0);

    if (result != CUDA_SUCCESS)
        return result;
    result = allow(allocation, allocation->gpu.device);
    if (result != CUDA_SUCCESS) {
        cf_nccl_cu.vmm_unmap(allocation->address, allocation->bytes);
        return result;
    }
    cf_nccl_cu.device_count(&devices);
    for (int device = 0; device < devices; device++)
        if (device != allocation->gpu.device)
            allow(allocation, device);
    return CUDA_SUCCESS;
}

static CUmemAllocationProp properties_for(int device)
{
    int reaches_network = 0;

    cf_nccl_cu.device_attribute(
        &reaches_network, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device);
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
        .allocFlags.gpuDirectRDMACapable = reaches_network != 0,
    };
}

static CUresult allocate(struct allocation *allocation, size_t bytes)
{
    CUmemAllocationProp properties = properties_for(allocation->gpu.device);
    size_t unit = 0;
    CUresult result =
        cf_nccl_cu.vmm_granularity(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);

    if (result == CUDA_ERROR_NOT_SUPPORTED)
        return cf_nccl_cu.alloc(&allocation->address, bytes);
    if (result != CUDA_SUCCESS)
        return result;
    if (bytes > SIZE_MAX - unit)
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocation->bytes = (bytes + unit - 1) / unit * unit;
    result = cf_nccl_cu.vmm_create(&allocation->handle, allocation->bytes, &properties, 0);
    if (result != CUDA_SUCCESS)
        return result;
    result = cf_nccl_cu.vmm_reserve(&allocation->address, allocation->bytes, unit, 0, 0);
    if (result != CUDA_SUCCESS)
        goto release;
    result = map(allocation);
    if (result == CUDA_SUCCESS)
        return CUDA_SUCCESS;

    cf_nccl_cu.vmm_unreserve(allocation->address, allocation->bytes);
release:
    cf_nccl_cu.vmm_release(allocation->handle);
    return result;
}

static CUresult release(const struct allocation *allocation)
{
    CUresult result;

    if (allocation->bytes == 0)
        return cf_nccl_cu.free(allocation->address);
    result = cf_nccl_cu.vmm_unmap(allocation->address, allocation->bytes);
    cf_nccl_cu.vmm_unreserve(allocation->address, allocation->bytes);
    cf_nccl_cu.vmm_release(allocation->handle);
    return result;
}

ncclResult_t pncclMemAlloc(void **memory, size_t bytes)
{
    struct allocation *allocation;
    struct cf_nccl_visit visit;
    ncclResult_t result;

    if (!memory)
        return cf_nccl_fail_null("ncclMemAlloc", "the place for the address");
    *memory = NULL;
    if (bytes == 0)
        return ncclSuccess;
    allocation = calloc(1, sizeof *allocation);
    if (!allocation)
        return cf_nccl_fail_memory();
    allocation->gpu = cf_nccl_gpu_current();
    result = cf_nccl_gpu_enter(allocation->gpu, &visit);
    if (result == ncclSuccess) {
        result = cf_nccl_driver_check(allocate(allocation, bytes), "allocate GPU memory");
        cf_nccl_gpu_leave(&visit);
    }
    if (result != ncclSuccess) {
        free(allocation);
        return result;
    }
    *memory = (void *)(uintptr_t)allocation->address;
    pthread_mutex_lock(&lock);
    allocation->next = allocations;
    allocations = allocation;
    pthread_mutex_unlock(&lock);
    return ncclSuccess;
}
CF_NCCL_EXPORT(ncclMemAlloc);

static struct allocation *take(const void *memory)
{
    struct allocation **link = &allocations;
    struct allocation *allocation;

    pthread_mutex_lock(&lock);
    while (*link && (*link)->address != (uintptr_t)memory)
        link = &(*link)->next;
    allocation = *link;
    if (allocation)
        *link = allocation->next;
    pthread_mutex_unlock(&lock);
    return allocation;
}

ncclResult_t pncclMemFree(void *memory)
{
    struct allocation *allocation = take(memory);
    struct cf_nccl_visit visit;
    ncclResult_t result;

    if (!allocation)
        return memory
                   ? cf_nccl_fail(ncclInvalidArgument,
                                  "ncclMemFree: %p is not, or no longer, from ncclMemAlloc", memory)
                   : ncclSuccess;
    result = cf_nccl_gpu_enter(allocation->gpu, &visit);
    if (result == ncclSuccess) {
        result = cf_nccl_driver_check(release(allocation), "free GPU memory");
        cf_nccl_gpu_leave(&visit);
    }
    free(allocation);
    return result;
}
CF_NCCL_EXPORT(ncclMemFree);
