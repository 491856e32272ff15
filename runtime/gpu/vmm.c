#include "runtime/gpu/vmm.h"

#include <fcntl.h>
#include <stdint.h>

CUresult cf_vmm_export(CUmemGenericAllocationHandle handle, int *fd)
{
    CUresult result = cf_cu.vmm_export(fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);

    if (result == CUDA_SUCCESS)
        fcntl(*fd, F_SETFD, FD_CLOEXEC);
    else
        *fd = -1;
    return result;
}

CUresult cf_vmm_map(CUmemGenericAllocationHandle handle, CUdeviceptr at, size_t size,
                    CUdevice device)
{
    CUmemAccessDesc access = {
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
        .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    CUresult result = cf_cu.vmm_map(at, size, 0, handle, 0);

    if (result != CUDA_SUCCESS)
        return result;
    result = cf_cu.vmm_set_access(at, size, &access, 1);
    if (result != CUDA_SUCCESS)
        cf_cu.vmm_unmap(at, size);
    return result;
}

CUresult cf_vmm_map_fd(int fd, CUdeviceptr at, size_t size, CUdevice device)
{
    CUmemGenericAllocationHandle handle;
    CUresult result =
        cf_cu.vmm_import(&handle, (void *)(intptr_t)fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);

    if (result != CUDA_SUCCESS)
        return result;
    result = cf_vmm_map(handle, at, size, device);
    cf_cu.vmm_release(handle);
    return result;
}
