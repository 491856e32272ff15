/* The CUDA driver, opened at run time. */
#ifndef CF_RUNTIME_DRIVER_H
#define CF_RUNTIME_DRIVER_H

#include <stdbool.h>

#include <cuda.h>
#include <cudaTypedefs.h>

#include <collforge/status.h>

#include "base/driver_table.h"

/* All exist in every CUDA 12 driver. */
#define CF_DRIVER_FUNCTIONS(X)                                                                     \
    X(init, cuInit, 2000, "")                                                                      \
    X(version, cuDriverGetVersion, 2020, "")                                                       \
    X(error_string, cuGetErrorString, 6000, "")                                                    \
    X(device_count, cuDeviceGetCount, 2000, "")                                                    \
    X(device_get, cuDeviceGet, 2000, "")                                                           \
    X(device_name, cuDeviceGetName, 2000, "")                                                      \
    X(device_uuid, cuDeviceGetUuid, 11040, "_v2")                                                  \
    X(device_attribute, cuDeviceGetAttribute, 2000, "")                                            \
    X(device_bus_id, cuDeviceGetPCIBusId, 4010, "")                                                \
    X(primary_retain, cuDevicePrimaryCtxRetain, 7000, "")                                          \
    X(primary_release, cuDevicePrimaryCtxRelease, 11000, "_v2")                                    \
    X(context_current, cuCtxGetCurrent, 4000, "")                                                  \
    X(context_set, cuCtxSetCurrent, 4000, "")                                                      \
    X(context_device, cuCtxGetDevice, 2000, "")                                                    \
    X(context_id, cuCtxGetId, 12000, "")                                                           \
    X(enable_peer, cuCtxEnablePeerAccess, 4000, "")                                                \
    X(module_load, cuModuleLoadData, 2000, "")                                                     \
    X(module_function, cuModuleGetFunction, 2000, "")                                              \
    X(function_attribute, cuFuncGetAttribute, 2020, "")                                            \
    X(occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, "")                            \
    X(launch, cuLaunchKernel, 4000, "")                                                            \
    X(launch_with, cuLaunchKernelEx, 11060, "")                                                    \
    X(stream_create, cuStreamCreate, 2000, "")                                                     \
    X(stream_destroy, cuStreamDestroy, 4000, "_v2")                                                \
    X(stream_query, cuStreamQuery, 2000, "")                                                       \
    X(stream_id, cuStreamGetId, 12000, "")                                                         \
    X(stream_wait, cuStreamWaitEvent, 3020, "")                                                    \
    X(event_create, cuEventCreate, 2000, "")                                                       \
    X(event_destroy, cuEventDestroy, 4000, "_v2")                                                  \
    X(event_record, cuEventRecord, 2000, "")                                                       \
    X(event_query, cuEventQuery, 2000, "")                                                         \
    X(capture_mode, cuThreadExchangeStreamCaptureMode, 10010, "")                                  \
    X(capture_info, cuStreamGetCaptureInfo, 11030, "_v2")                                          \
    X(capture_depend, cuStreamUpdateCaptureDependencies, 11030, "")                                \
    X(graph_add_record, cuGraphAddEventRecordNode, 11010, "")                                      \
    X(graph_add_edges, cuGraphAddDependencies, 10000, "")                                          \
    X(graph_remove_edges, cuGraphRemoveDependencies, 10000, "")                                    \
    X(host_alloc, cuMemHostAlloc, 2020, "")                                                        \
    X(host_free, cuMemFreeHost, 2000, "")                                                          \
    X(host_register, cuMemHostRegister, 6050, "_v2")                                               \
    X(host_unregister, cuMemHostUnregister, 4000, "")                                              \
    X(host_address, cuMemHostGetDevicePointer, 3020, "_v2")                                        \
    X(alloc, cuMemAlloc, 3020, "_v2")                                                              \
    X(free, cuMemFree, 3020, "_v2")                                                                \
    X(range_handle, cuMemGetHandleForAddressRange, 11070, "")                                      \
    X(pointer_set_attribute, cuPointerSetAttribute, 6000, "")                                      \
    X(fill, cuMemsetD8Async, 3020, "")                                                             \
    X(copy_to_gpu, cuMemcpyHtoDAsync, 3020, "_v2")                                                 \
    X(copy_to_host, cuMemcpyDtoHAsync, 3020, "_v2")                                                \
    X(pointer_attribute, cuPointerGetAttribute, 4000, "")                                          \
    X(address_range, cuMemGetAddressRange, 3020, "_v2")                                            \
    X(ipc_export, cuIpcGetMemHandle, 4010, "")                                                     \
    X(ipc_open, cuIpcOpenMemHandle, 11000, "_v2")                                                  \
    X(ipc_close, cuIpcCloseMemHandle, 4010, "")                                                    \
    X(vmm_granularity, cuMemGetAllocationGranularity, 10020, "")                                   \
    X(vmm_create, cuMemCreate, 10020, "")                                                          \
    X(vmm_retain, cuMemRetainAllocationHandle, 11000, "")                                          \
    X(vmm_release, cuMemRelease, 10020, "")                                                        \
    X(vmm_export, cuMemExportToShareableHandle, 10020, "")                                         \
    X(vmm_import, cuMemImportFromShareableHandle, 10020, "")                                       \
    X(vmm_reserve, cuMemAddressReserve, 10020, "")                                                 \
    X(vmm_unreserve, cuMemAddressFree, 10020, "")                                                  \
    X(vmm_map, cuMemMap, 10020, "")                                                                \
    X(vmm_unmap, cuMemUnmap, 10020, "")                                                            \
    X(vmm_set_access, cuMemSetAccess, 10020, "")

struct cf_driver {
    CF_DRIVER_FUNCTIONS(CF_DRIVER_FIELD)
};

/* Filled by cf_driver_open, and constant from then on. */
extern struct cf_driver cf_cu;

/*
 * Chooses a libcuda, opens it once per process and initialises it. `setting` is COLLFORGE_LIBCUDA
 * or NULL. After a failure, `absent` tells a node that simply has no GPU from one where something
 * is wrong. CF_ERROR_ARGUMENT says that the process holds another libcuda than `setting`.
 */
cf_status cf_driver_open(const char *setting, bool *absent);

/* The same for a caller that has made the choice with cf_libcuda_choose. */
struct cf_libcuda;
cf_status cf_driver_open_chosen(const struct cf_libcuda *choice, bool *absent);

/* CF_OK for CUDA_SUCCESS; else an error that reads "cannot WHAT: the driver's reason". */
cf_status cf_driver_check(CUresult result, const char *what);

#endif
