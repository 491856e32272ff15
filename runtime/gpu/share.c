#include "runtime/gpu/share.h"

#include "runtime/gpu/vmm.h"

static bool is_from_mem_alloc(CUdeviceptr address)
{
    unsigned capable = 0;

    return cf_cu.pointer_attribute(&capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                   address) == CUDA_SUCCESS &&
           capable;
}

static bool export_vmm(CUdeviceptr allocation, int *fd)
{
    CUmemGenericAllocationHandle handle;
    CUresult result;

    if (cf_cu.vmm_retain(&handle, (void *)(uintptr_t)allocation) != CUDA_SUCCESS)
        return false;
    result = cf_vmm_export(handle, fd);
    cf_cu.vmm_release(handle);
    return result == CUDA_SUCCESS;
}

cf_status cf_share_offer(const void *buffer, size_t bytes, struct cf_shared_buffer *offer, int *fd)
{
    size_t size = 0;
    unsigned type;
    bool whole;

    *offer = (struct cf_shared_buffer){.address = (CUdeviceptr)buffer};
    *fd = -1;
    if (bytes == 0)
        return CF_OK;
    if (cf_cu.pointer_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, offer->address) !=
        CUDA_SUCCESS)
        return cf_fail(CF_ERROR_ARGUMENT, "cannot register %p: it is not GPU memory", buffer);
    offer->kind = CF_SHARE_DIRECT;
    if (cf_cu.address_range(&offer->allocation, &size, offer->address) != CUDA_SUCCESS)
        return CF_OK;
    offer->allocation_size = size;
    whole = bytes <= offer->allocation + size - offer->address;

    if (is_from_mem_alloc(offer->address)) {
        if (!whole)
            return cf_fail(CF_ERROR_ARGUMENT,
                           "cannot register %zu bytes at %p: its allocation ends after %llu", bytes,
                           buffer, offer->allocation + size - offer->address);
        if (cf_cu.ipc_export(&offer->ipc, offer->allocation) == CUDA_SUCCESS)
            offer->kind = CF_SHARE_IPC;
    } else if (whole && export_vmm(offer->allocation, fd)) {
        offer->kind = CF_SHARE_VMM;
    }
    return CF_OK;
}

static bool enable_peer(CUcontext context)
{
    CUresult result = cf_cu.enable_peer(context, 0);

    return result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

static bool map_vmm(int fd, size_t size, CUdevice device, CUdeviceptr *at)
{
    if (fd < 0 || cf_cu.vmm_reserve(at, size, 0, 0, 0) != CUDA_SUCCESS)
        return false;
    if (cf_vmm_map_fd(fd, *at, size, device) == CUDA_SUCCESS)
        return true;
    cf_cu.vmm_unreserve(*at, size);
    return false;
}

CUdeviceptr cf_share_map(const cf_comm *comm, int owner, const struct cf_shared_buffer *offer,
                         int fd, struct cf_mapping *mapping)
{
    CUdeviceptr at = 0;
    bool mapped = false;

    if (offer->kind == CF_SHARE_NONE)
        return 0;
    if (cf_comm_shares_context(comm, owner))
        return offer->address;
    /* A process cannot open its own IPC handles. */
    if (offer->kind == CF_SHARE_IPC && cf_comm_shares_process(comm, owner))
        return enable_peer(comm->placements[owner].context) ? offer->address : 0;

    if (offer->kind == CF_SHARE_IPC)
        mapped =
            cf_cu.ipc_open(&at, offer->ipc, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) == CUDA_SUCCESS;
    else if (offer->kind == CF_SHARE_VMM)
        mapped = map_vmm(fd, offer->allocation_size, comm->gpu.device, &at);
    if (!mapped)
        return 0;
    *mapping = (struct cf_mapping){(enum cf_share_kind)offer->kind, at, offer->allocation_size};
    return at + (offer->address - offer->allocation);
}

void cf_share_unmap(const struct cf_mapping *mapping)
{
    if (mapping->kind == CF_SHARE_IPC) {
        cf_cu.ipc_close(mapping->allocation);
    } else if (mapping->kind == CF_SHARE_VMM) {
        cf_cu.vmm_unmap(mapping->allocation, mapping->size);
        cf_cu.vmm_unreserve(mapping->allocation, mapping->size);
    }
}
