/* GPU memory shared through file descriptors. It lives as long as anyone has it mapped. */
#ifndef CF_RUNTIME_VMM_H
#define CF_RUNTIME_VMM_H

#include "runtime/gpu/driver.h"

/* These return the driver's result, since a failure is not an error to every caller. */

CUresult cf_vmm_export(CUmemGenericAllocationHandle handle, int *fd);

/* Maps an allocation into a reserved range, for `device` to read and write. */
CUresult cf_vmm_map(CUmemGenericAllocationHandle handle, CUdeviceptr at, size_t size,
                    CUdevice device);

/* The same for another rank's allocation. */
CUresult cf_vmm_map_fd(int fd, CUdeviceptr at, size_t size, CUdevice device);

#endif
