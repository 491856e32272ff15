#include "runtime/gpu/gpu.h"

#include <string.h>
#include <sys/mman.h>

#include <collforge/comm.h>

#include "base/error.h"

static unsigned attribute(CUdevice device, CUdevice_attribute which)
{
    int value = 0;

    return cf_cu.device_attribute(&value, which, device) == CUDA_SUCCESS ? (unsigned)value : 0;
}

cf_status cf_gpu_describe(struct cf_gpu *gpu)
{
    CUdevice device = gpu->device;
    CUresult result = cf_cu.device_name(gpu->name, sizeof gpu->name, device);

    if (result == CUDA_SUCCESS)
        result = cf_cu.device_uuid(&gpu->uuid, device);
    if (result == CUDA_SUCCESS)
        result = cf_cu.device_bus_id(gpu->bus_id, sizeof gpu->bus_id, device);
    gpu->cc = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
              attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    gpu->multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    gpu->reads_pageable = attribute(device, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
    gpu->reads_registered =
        attribute(device, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) &&
        attribute(device, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
    return cf_driver_check(result, "query the GPU");
}

static cf_status find_device(int ordinal, int local_rank, CUdevice *device)
{
    int count = 0;
    cf_status status = cf_driver_check(cf_cu.device_count(&count), "count the GPUs");

    if (status != CF_OK)
        return status;
    if (count == 0)
        return cf_driver_check(CUDA_ERROR_NO_DEVICE, "find a GPU");
    if (ordinal == CF_DEVICE_AUTO)
        ordinal = local_rank % count;
    if (ordinal < 0 || ordinal >= count)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "there is no GPU %d: this process sees 0 to %d; check CUDA_VISIBLE_DEVICES",
                       ordinal, count - 1);
    return cf_driver_check(cf_cu.device_get(device, ordinal), "open the GPU");
}

cf_status cf_gpu_select(struct cf_gpu *gpu, int device, int local_rank)
{
    CUcontext context = NULL;
    CUdevice current = 0;
    cf_status status = CF_OK;

    if (cf_cu.context_current(&context) != CUDA_SUCCESS ||
        cf_cu.context_device(&current) != CUDA_SUCCESS)
        context = NULL;
    gpu->device = current;
    if (!context || device != CF_DEVICE_AUTO)
        status = find_device(device, local_rank, &gpu->device);
    if (status == CF_OK)
        status = cf_gpu_describe(gpu);
    if (status == CF_OK && (!context || gpu->device != current)) {
        status = cf_driver_check(cf_cu.primary_retain(&context, gpu->device), "create a context");
        gpu->retained = status == CF_OK;
    }
    gpu->context = status == CF_OK ? context : NULL;
    return status;
}

cf_status cf_gpu_select_as(struct cf_gpu *gpu, const struct cf_gpu *other)
{
    CUcontext context = other->context;
    cf_status status;

    gpu->device = other->device;
    status = cf_gpu_describe(gpu);
    if (status == CF_OK && other->retained) {
        status = cf_driver_check(cf_cu.primary_retain(&context, gpu->device), "keep the context");
        gpu->retained = status == CF_OK;
    }
    gpu->context = status == CF_OK ? context : NULL;
    return status;
}

void cf_gpu_release(struct cf_gpu *gpu)
{
    if (gpu->retained)
        cf_cu.primary_release(gpu->device);
}

struct cf_visit cf_gpu_enter(const struct cf_gpu *gpu)
{
    struct cf_visit visit = {NULL, CU_STREAM_CAPTURE_MODE_RELAXED};

    if (!gpu->context)
        return visit;
    cf_cu.context_current(&visit.context);
    if (visit.context != gpu->context)
        cf_cu.context_set(gpu->context);
    cf_cu.capture_mode(&visit.capture_mode);
    return visit;
}

void cf_gpu_leave(const struct cf_gpu *gpu, struct cf_visit visit)
{
    if (!gpu->context)
        return;
    cf_cu.capture_mode(&visit.capture_mode);
    if (visit.context != gpu->context)
        cf_cu.context_set(visit.context);
}

cf_status cf_gpu_pin(const struct cf_gpu *gpu, size_t bytes, void **memory)
{
    CUresult result;

    if (gpu->reads_registered) {
        /* Shared, so that a fork does not make its pages copy-on-write. */
        *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (*memory == MAP_FAILED)
            return cf_fail_memory();
        result = cf_cu.host_register(*memory, bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
        if (result != CUDA_SUCCESS)
            munmap(*memory, bytes);
    } else {
        result = cf_cu.host_alloc(memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    }
    if (result == CUDA_SUCCESS)
        memset(*memory, 0, bytes);
    return cf_driver_check(result, "pin host memory");
}

void cf_gpu_unpin(const struct cf_gpu *gpu, void *memory, size_t bytes)
{
    if (!gpu->reads_registered) {
        cf_cu.host_free(memory);
        return;
    }
    cf_cu.host_unregister(memory);
    munmap(memory, bytes);
}

cf_status cf_gpu_open(struct cf_gpu *gpu)
{
    void *pinned = NULL;
    cf_status status = cf_gpu_pin(gpu, sizeof *gpu->pinned, &pinned);

    if (status != CF_OK)
        return status;
    gpu->pinned = pinned;
    return cf_driver_check(cf_cu.stream_create(&gpu->stream, CU_STREAM_NON_BLOCKING),
                           "create a stream");
}

void cf_gpu_close(struct cf_gpu *gpu)
{
    if (gpu->stream)
        cf_cu.stream_destroy(gpu->stream);
    if (gpu->pinned)
        cf_gpu_unpin(gpu, gpu->pinned, sizeof *gpu->pinned);
}

cf_status cf_gpu_finish(const struct cf_gpu *gpu, const struct cf_patience *patience)
{
    struct cf_wait wait = cf_wait_begin(patience);
    CUresult result;

    /* A short timeout is meant for peers, not for this rank's own GPU. */
    cf_wait_extend(&wait, 10 * CF_SECOND);
    while ((result = cf_cu.stream_query(gpu->stream)) == CUDA_ERROR_NOT_READY)
        if (!cf_wait_pause(&wait))
            return cf_fail(CF_ERROR_TIMEOUT, "GPU %d did not get to a small task within %.1f s",
                           gpu->device, cf_seconds(wait.limit));
    return cf_driver_check(result, "finish work on the GPU");
}
