/* The CUDA driver that the program has loaded. The adapter itself neither loads nor starts one. */
#ifndef CF_MPI_DRIVER_H
#define CF_MPI_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/driver_table.h"

#define CF_MPI_DRIVER_FUNCTIONS(X)                                                                 \
    X(pointer_attributes, cuPointerGetAttributes, 7000, "")                                        \
    X(context_current, cuCtxGetCurrent, 4000, "")                                                  \
    X(context_set, cuCtxSetCurrent, 4000, "")                                                      \
    X(context_device, cuCtxGetDevice, 2000, "")                                                    \
    X(context_id, cuCtxGetId, 12000, "")                                                           \
    X(primary_retain, cuDevicePrimaryCtxRetain, 7000, "")                                          \
    X(primary_release, cuDevicePrimaryCtxRelease, 11000, "_v2")                                    \
    X(stream_create, cuStreamCreate, 2000, "")                                                     \
    X(stream_destroy, cuStreamDestroy, 4000, "_v2")                                                \
    X(stream_wait, cuStreamWaitEvent, 3020, "")                                                    \
    X(stream_finish, cuStreamSynchronize, 2000, "")                                                \
    X(event_create, cuEventCreate, 2000, "")                                                       \
    X(event_destroy, cuEventDestroy, 4000, "_v2")                                                  \
    X(event_record, cuEventRecord, 2000, "")                                                       \
    X(copy, cuMemcpyAsync, 4000, "")                                                               \
    X(copy_rows, cuMemcpy2DAsync, 3020, "_v2")

/* Filled once cf_mpi_driver_is_loaded() has said so. */
extern struct cf_mpi_driver {
    CF_MPI_DRIVER_FUNCTIONS(CF_DRIVER_FIELD)
} cf_mpi_cu;

bool cf_mpi_driver_is_loaded(void);

/* Managed memory counts as the GPU's, and pinned memory as the host's. */
struct cf_mpi_place {
    bool on_gpu;
    CUcontext context; /* in which to use it; NULL if there is none to be had */
    uintptr_t end;     /* of its allocation */
};

struct cf_mpi_place cf_mpi_locate(const void *address);

/* The thread's context if that is on `device`, else the device's primary one; or NULL. */
CUcontext cf_mpi_context_on(int device);

/* Makes a context the thread's, and returns the one that was. */
CUcontext cf_mpi_context_swap(CUcontext context);

#endif
