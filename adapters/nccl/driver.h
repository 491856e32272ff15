/* What the adapter needs of the process's own libcuda. */
#ifndef CF_NCCL_DRIVER_H
#define CF_NCCL_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>

#include "adapters/nccl/error.h"
#include "base/driver_table.h"

#define CF_NCCL_DRIVER_FUNCTIONS(X)                                                                \
    X(init, cuInit, 2000, "")                                                                      \
    X(error_string, cuGetErrorString, 6000, "")                                                    \
    X(device_count, cuDeviceGetCount, 2000, "")                                                    \
    X(device_attribute, cuDeviceGetAttribute, 2000, "")                                            \
    X(primary_retain, cuDevicePrimaryCtxRetain, 7000, "")                                          \
    X(context_current, cuCtxGetCurrent, 4000, "")                                                  \
    X(context_set, cuCtxSetCurrent, 4000, "")                                                      \
    X(context_device, cuCtxGetDevice, 2000, "")                                                    \
    X(capture_mode, cuThreadExchangeStreamCaptureMode, 10010, "")                                  \
    X(stream_create, cuStreamCreate, 2000, "")                                                     \
    X(stream_destroy, cuStreamDestroy, 4000, "_v2")                                                \
    X(stream_wait, cuStreamWaitEvent, 3020, "")                                                    \
    X(event_create, cuEventCreate, 2000, "")                                                       \
    X(event_destroy, cuEventDestroy, 4000, "_v2")                                                  \
    X(event_record, cuEventRecord, 2000, "")                                                       \
    X(alloc, cuMemAlloc, 3020, "_v2")                                                              \
    X(free, cuMemFree, 3020, "_v2")                                                                \
    X(vmm_granularity, cuMemGetAllocationGranularity, 10020, "")                                   \
    X(vmm_create, cuMemCreate, 10020, "")                                                          \
    X(vmm_release, cuMemRelease, 10020, "")                                                        \
    X(vmm_reserve, cuMemAddressReserve, 10020, "")                                                 \
    X(vmm_unreserve, cuMemAddressFree, 10020, "")                                                  \
    X(vmm_map, cuMemMap, 10020, "")                                                                \
    X(vmm_unmap, cuMemUnmap, 10020, "")                                                            \
    X(vmm_set_access, cuMemSetAccess, 10020, "")

/* Constant once cf_nccl_gpu_enter has succeeded. */
extern struct cf_nccl_driver {
    CF_NCCL_DRIVER_FUNCTIONS(CF_DRIVER_FIELD)
} cf_nccl_cu;

struct cf_nccl_gpu {
    int device;
    CUcontext context; /* NULL for the device's primary one */
};

/* As CUDA's runtime has it: the thread's context, or else GPU 0. This loads no driver. */
struct cf_nccl_gpu cf_nccl_gpu_current(void);

struct cf_nccl_visit {
    CUcontext context;
    CUstreamCaptureMode capture_mode;
};

/* Makes the GPU's context current. A primary context is retained for good. */
ncclResult_t cf_nccl_gpu_enter(struct cf_nccl_gpu gpu, struct cf_nccl_visit *visit);
void cf_nccl_gpu_leave(struct cf_nccl_visit *visit);

/* Fails with "cannot WHAT: the driver's reason" unless the result is a success. */
ncclResult_t cf_nccl_driver_check(CUresult result, const char *what);

#endif
