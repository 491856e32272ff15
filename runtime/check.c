#include "runtime/check.h"

/* More than any GPU holds, and less than a place in a signature can express. */
#define BYTES_MAX (UINT64_C(1) << 50)

static enum cf_refusal check_path(const cf_comm *comm, const struct cf_module *module,
                                  cf_memory memory)
{
    if (memory != CF_MEMORY_HOST && memory != CF_MEMORY_GPU)
        return cf_fail(CF_REFUSAL_MEMORY, "%d is no cf_memory", (int)memory);
    if (memory == CF_MEMORY_HOST)
        return module->run ? CF_REFUSAL_NONE
                           : cf_fail(CF_REFUSAL_NO_PATH, "the op takes GPU memory only");
    if (comm->path == CF_PATH_NONE)
        return cf_fail(CF_REFUSAL_NO_GPU, "the communicator takes host memory only, as %s",
                       comm->why_no_gpu);
    if (comm->path == CF_PATH_RELAY && !module->relay)
        return cf_fail(CF_REFUSAL_NO_PATH,
                       "the op has no relay kernel, so it runs only between GPUs of one node that "
                       "map each other");
    return CF_REFUSAL_NONE;
}

static enum cf_refusal check_values(const cf_comm *comm, const cf_call *call)
{
    if (!cf_dtype_name(call->dtype))
        return cf_fail(CF_REFUSAL_TYPE, "%d is no cf_dtype", (int)call->dtype);
    if (!cf_redop_name(call->redop))
        return cf_fail(CF_REFUSAL_TYPE, "%d is no cf_redop", (int)call->redop);
    if (call->root < 0 || call->root >= comm->layout.ranks)
        return cf_fail(CF_REFUSAL_ROOT, "the root is %d, but the ranks are 0 to %d", call->root,
                       comm->layout.ranks - 1);
    if (cf_bytes(1, call->count, call->dtype) > BYTES_MAX)
        return cf_fail(CF_REFUSAL_SIZE, "the count %zu is more than any memory holds", call->count);
    if (call->send.bytes > BYTES_MAX || call->recv.bytes > BYTES_MAX)
        return cf_fail(CF_REFUSAL_SIZE, "%s would span more than any memory holds",
                       call->send.bytes > BYTES_MAX ? "send" : "recv");
    return CF_REFUSAL_NONE;
}

static bool is_in_reach(const struct cf_gpu *gpu, const void *address)
{
    CUdeviceptr at = (CUdeviceptr)address;
    CUdeviceptr seen_from_here;
    unsigned type;

    if (cf_cu.pointer_attribute(&seen_from_here, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, at) ==
        CUDA_SUCCESS)
        return true;
    /* What CUDA knows but cannot reach from here belongs to another GPU. */
    return gpu->reads_pageable &&
           cf_cu.pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, at) != CUDA_SUCCESS;
}

static bool is_gpu_only(const void *address)
{
    CUdeviceptr at = (CUdeviceptr)address;
    unsigned type = 0;
    unsigned managed = 0;

    return cf_cu.pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, at) == CUDA_SUCCESS &&
           type == CU_MEMORYTYPE_DEVICE &&
           cf_cu.pointer_attribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, at) == CUDA_SUCCESS &&
           !managed;
}

/* With no `gpu`, the driver is not asked. */
static enum cf_refusal check_buffer(const cf_buffer *buffer, const char *name, const cf_call *call,
                                    const struct cf_gpu *gpu)
{
    cf_dtype dtype = call->dtype;

    if (buffer->bytes == 0)
        return CF_REFUSAL_NONE;
    if (!buffer->address)
        return cf_fail(CF_REFUSAL_BUFFER, "%s is NULL", name);
    if (((uintptr_t)buffer->address & (cf_dtype_size(dtype) - 1)) != 0)
        return cf_fail(CF_REFUSAL_BUFFER, "%s (%p) is not aligned for %s", name, buffer->address,
                       cf_dtype_name(dtype));
    if (gpu && call->memory == CF_MEMORY_HOST && is_gpu_only(buffer->address))
        return cf_fail(CF_REFUSAL_BUFFER, "%s (%p) is GPU memory: give CF_MEMORY_GPU", name,
                       buffer->address);
    if (gpu && call->memory == CF_MEMORY_GPU && !is_in_reach(gpu, buffer->address))
        return cf_fail(CF_REFUSAL_BUFFER, "%s (%p) is not memory that the GPU can reach", name,
                       buffer->address);
    return CF_REFUSAL_NONE;
}

static enum cf_refusal check_factor(const cf_call *call, const struct cf_gpu *gpu)
{
    cf_buffer factor = {(void *)(uintptr_t)call->factor, .bytes = cf_dtype_size(call->dtype)};

    if (call->factor_memory == CF_MEMORY_HOST)
        return CF_REFUSAL_NONE;
    if (call->factor_memory != CF_MEMORY_GPU)
        return cf_fail(CF_REFUSAL_TYPE,
                       "CF_PREMUL_SUM needs a factor: call the function that ends in _premul");
    if (call->memory == CF_MEMORY_HOST)
        return cf_fail(CF_REFUSAL_BUFFER, "a call on host memory needs its factor in host memory");
    if (call->factor - (uintptr_t)call->recv.address < call->recv.bytes)
        return cf_fail(CF_REFUSAL_OVERLAP, "the factor (%p) lies in recv: keep them apart",
                       factor.address);
    return check_buffer(&factor, "the factor", call, gpu);
}

static enum cf_refusal check_legs(const cf_call *call, const struct cf_gpu *gpu)
{
    enum cf_refusal refusal = CF_REFUSAL_NONE;

    for (size_t i = 0; i < call->leg_count && !refusal; i++) {
        const cf_leg *leg = &call->legs[i];

        refusal =
            check_buffer(&(cf_buffer){leg->buffer, leg->bytes, 0}, leg->receives ? "recv" : "send",
                         &(cf_call){.memory = call->memory, .dtype = leg->dtype}, gpu);
    }
    return refusal;
}

static enum cf_refusal check_overlap(const cf_call *call)
{
    const cf_buffer *longer = call->send.bytes >= call->recv.bytes ? &call->send : &call->recv;
    const cf_buffer *shorter = longer == &call->send ? &call->recv : &call->send;
    uintptr_t outer = (uintptr_t)longer->address;
    uintptr_t inner = (uintptr_t)shorter->address;

    if (shorter->bytes == 0 || inner >= outer + longer->bytes || outer >= inner + shorter->bytes ||
        inner == outer + call->in_place_offset)
        return CF_REFUSAL_NONE;
    return cf_fail(CF_REFUSAL_OVERLAP,
                   "send (%p) and recv (%p) overlap: keep them apart, or in place, with %s "
                   "starting %zu bytes into the other",
                   call->send.address, call->recv.address, shorter == &call->send ? "send" : "recv",
                   call->in_place_offset);
}

enum cf_refusal cf_call_check(const cf_comm *comm, const struct cf_module *module,
                              const cf_call *call, const struct cf_gpu *gpu)
{
    enum cf_refusal refusal = call->refusal ? cf_fail(CF_REFUSAL_OP, "%s", call->refusal)
                                            : check_path(comm, module, call->memory);

    if (!refusal)
        refusal = check_values(comm, call);
    if (!refusal)
        refusal = check_buffer(&call->send, "send", call, gpu);
    if (!refusal)
        refusal = check_buffer(&call->recv, "recv", call, gpu);
    if (!refusal && call->redop == CF_PREMUL_SUM)
        refusal = check_factor(call, gpu);
    if (!refusal)
        refusal = check_legs(call, gpu);
    return refusal ? refusal : check_overlap(call);
}

enum cf_refusal cf_plan_check(const cf_comm *comm, const struct cf_module *module,
                              const cf_plan *plan)
{
    const cf_limits *limits = &comm->limits;

    if (plan->refusal)
        return cf_fail(CF_REFUSAL_OP, "%s", plan->refusal);
    if ((uint64_t)plan->kernel + plan->variant < module->kernel_count && plan->blocks >= 1 &&
        plan->blocks <= limits->max_blocks && plan->threads % 32 == 0 &&
        plan->threads >= CF_LISTENERS(limits->ranks) && plan->threads <= CF_MAX_THREADS &&
        plan->piece <= limits->piece_max)
        return CF_REFUSAL_NONE;
    return cf_fail(CF_REFUSAL_OP,
                   "the op's plan (kernel %u, %u blocks, %u threads, pieces of %zu bytes) is "
                   "outside the limits that cf_plan states",
                   plan->kernel, plan->blocks, plan->threads, plan->piece);
}
