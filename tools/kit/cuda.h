/* The CUDA driver as an application uses it, for the tools and tests. Errors end the process. */
#ifndef CF_KIT_CUDA_H
#define CF_KIT_CUDA_H

#include <cuda.h>
#include <cudaTypedefs.h>

#include "base/driver_table.h"
#include "tools/kit/failure.h"

#define CF_CUDA_FUNCTIONS(X)                                                                       \
    X(start, cuInit, 2000, "")                                                                     \
    X(error_name, cuGetErrorName, 6000, "")                                                        \
    X(gpu_count, cuDeviceGetCount, 2000, "")                                                       \
    X(gpu_name, cuDeviceGetName, 2000, "")                                                         \
    X(retain_context, cuDevicePrimaryCtxRetain, 7000, "")                                          \
    X(set_context, cuCtxSetCurrent, 4000, "")                                                      \
    X(alloc, cuMemAlloc, 3020, "_v2")                                                              \
    X(free, cuMemFree, 3020, "_v2")                                                                \
    X(alloc_pinned, cuMemHostAlloc, 2020, "")                                                      \
    X(free_pinned, cuMemFreeHost, 2000, "")                                                        \
    X(copy, cuMemcpyAsync, 4000, "")                                                               \
    X(set, cuMemsetD8Async, 3020, "")                                                              \
    X(new_stream, cuStreamCreate, 2000, "")                                                        \
    X(free_stream, cuStreamDestroy, 4000, "_v2")                                                   \
    X(finish, cuStreamSynchronize, 2000, "")                                                       \
    X(new_event, cuEventCreate, 2000, "")                                                          \
    X(free_event, cuEventDestroy, 4000, "_v2")                                                     \
    X(record, cuEventRecord, 2000, "")                                                             \
    X(query, cuEventQuery, 2000, "")                                                               \
    X(elapsed, cuEventElapsedTime, 2000, "")                                                       \
    X(begin_capture, cuStreamBeginCapture, 10010, "_v2")                                           \
    X(end_capture, cuStreamEndCapture, 10000, "")                                                  \
    X(instantiate, cuGraphInstantiateWithFlags, 11040, "")                                         \
    X(free_graph, cuGraphDestroy, 10000, "")                                                       \
    X(replay, cuGraphLaunch, 10000, "")                                                            \
    X(free_replay, cuGraphExecDestroy, 10000, "")

extern struct cf_cuda {
    CF_CUDA_FUNCTIONS(CF_DRIVER_FIELD)
} cf_cuda;

/* Opens the driver of the runtime's choice. Returns the number of GPUs; if 0, cf_failure(). */
int cf_cuda_open(void);

/* Looks up a further function of the open driver, into the function pointer at `function`. */
void cf_cuda_load(const char *symbol, void *function);

void cf_cuda_check(CUresult result, const char *call);
#define CF_CUDA(call) cf_cuda_check(call, #call)

/* Ends the stream's capture and makes its graph ready to launch. */
CUgraphExec cf_cuda_end_capture(CUstream stream);

#endif
