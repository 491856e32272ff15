#include "runtime/gpu/window.h"

#include <stdio.h>

#include "base/error.h"
#include "runtime/bootstrap/socket.h"
#include "runtime/gpu/vmm.h"

_Static_assert(sizeof(cf_scratch) % CF_PIECE_ALIGN == 0, "the staging area is aligned");

static CUmemAllocationProp properties(const struct cf_gpu *gpu)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->device},
    };
}

cf_status cf_window_granularity(const struct cf_gpu *gpu, size_t *granularity)
{
    CUmemAllocationProp wanted = properties(gpu);
    CUresult result =
        cf_cu.vmm_granularity(granularity, &wanted, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);

    if (result != CUDA_ERROR_NOT_SUPPORTED)
        return cf_driver_check(result, "share GPU memory through file descriptors");
    *granularity = 0;
    return CF_OK;
}

static cf_status create_own(struct cf_window *window, const struct cf_bootstrap *bootstrap,
                            const struct cf_gpu *gpu, size_t zeroed, int *fd)
{
    CUmemAllocationProp wanted = properties(gpu);
    CUmemGenericAllocationHandle handle;
    char what[64];
    CUresult result =
        cf_cu.vmm_reserve(&window->base, window->stride * (size_t)window->ranks, 0, 0, 0);
    CUdeviceptr own = cf_window_of(window, bootstrap->rank);

    snprintf(what, sizeof what, "set up %zu MiB of GPU scratch", window->stride >> 20);
    if (result == CUDA_SUCCESS)
        result = cf_cu.vmm_create(&handle, window->stride, &wanted, 0);
    if (result != CUDA_SUCCESS)
        return cf_driver_check(result, what);
    result = cf_vmm_map(handle, own, window->stride, gpu->device);
    if (result == CUDA_SUCCESS) {
        window->mapped |= 1U << bootstrap->rank;
        result = cf_vmm_export(handle, fd);
    }
    cf_cu.vmm_release(handle);
    if (result == CUDA_SUCCESS && zeroed > 0)
        result = cf_cu.fill(own, 0, zeroed, gpu->stream);
    if (result != CUDA_SUCCESS)
        return cf_driver_check(result, what);
    return cf_gpu_finish(gpu, bootstrap->patience);
}

static cf_status map_peer(struct cf_window *window, const struct cf_gpu *gpu, int rank, int fd)
{
    char what[64];
    cf_status status;

    if (fd < 0)
        return cf_fail(CF_ERROR_SYSTEM,
                       "cannot receive the scratch of local rank %d: raise ulimit -n", rank);
    snprintf(what, sizeof what, "map the scratch of local rank %d", rank);
    status = cf_driver_check(
        cf_vmm_map_fd(fd, cf_window_of(window, rank), window->stride, gpu->device), what);
    if (status == CF_ERROR_DRIVER)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "%s; for that, every rank must see the others' GPUs (CUDA_VISIBLE_DEVICES, "
                       "srun --gpus-per-node) and have peer access (nvidia-smi topo -p2p r)",
                       cf_last_error());
    if (status == CF_OK)
        window->mapped |= 1U << rank;
    return status;
}

static cf_status map_all(struct cf_window *window, struct cf_bootstrap *bootstrap,
                         const struct cf_gpu *gpu, size_t zeroed)
{
    int fd = -1;
    int fds[CF_MAX_RANKS];
    cf_status status;

    status = create_own(window, bootstrap, gpu, zeroed, &fd);
    status = cf_bootstrap_exchange(bootstrap, status, &(struct cf_exchange){.fd = &fd, .fds = fds});
    cf_fd_close(&fd);
    if (status != CF_OK)
        return status;
    for (int rank = 0; rank < window->ranks; rank++) {
        if (rank != bootstrap->rank && status == CF_OK)
            status = map_peer(window, gpu, rank, fds[rank]);
        cf_fd_close(&fds[rank]);
    }
    return cf_bootstrap_agree(bootstrap, status);
}

cf_status cf_window_open(struct cf_window *window, struct cf_bootstrap *bootstrap,
                         const struct cf_gpu *gpu, size_t stride, size_t zeroed)
{
    cf_status status;

    *window = (struct cf_window){.stride = stride, .ranks = bootstrap->ranks};
    status = map_all(window, bootstrap, gpu, zeroed);
    if (status != CF_OK)
        cf_window_close(window);
    return status;
}

void cf_window_close(struct cf_window *window)
{
    for (int rank = 0; rank < window->ranks; rank++)
        if (window->mapped >> rank & 1)
            cf_cu.vmm_unmap(cf_window_of(window, rank), window->stride);
    if (window->base)
        cf_cu.vmm_unreserve(window->base, window->stride * (size_t)window->ranks);
    *window = (struct cf_window){0};
}
