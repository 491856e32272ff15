#include "runtime/net/verbs/gpudirect.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/gpu/gpu.h"
#include "runtime/net/verbs/sysfs.h"

enum {
    GPU_PAGE = 65536, /* the unit in which the driver pins memory for another device */
    FLUSH_BYTES = 4,
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ
};

#define TEST_NS (10 * CF_SECOND)

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static cf_status check_dmabuf(struct ibv_pd *pd, const struct cf_gpu *gpu)
{
    int supported = 0;

    if (cf_cu.device_attribute(&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, gpu->device) !=
            CUDA_SUCCESS ||
        !supported)
        return cf_fail(CF_ERROR_UNSUPPORTED, "the GPU's driver has no DMA-BUF");
    if (!cf_ibv.reg_dmabuf_mr)
        return cf_fail(CF_ERROR_UNSUPPORTED, "libibverbs is too old for DMA-BUF");
    /* With no descriptor this always fails, and how it does tells whether the call exists. */
    errno = 0;
    if (!cf_ibv.reg_dmabuf_mr(pd, 0, 0, 0, -1, 0) &&
        (errno == EOPNOTSUPP || errno == EPROTONOSUPPORT))
        return cf_fail(CF_ERROR_UNSUPPORTED, "the adapter's driver has no DMA-BUF");
    return CF_OK;
}

static cf_status register_dmabuf(struct cf_ib_direct *direct, struct ibv_pd *pd,
                                 const struct cf_gpu *gpu)
{
    uintptr_t at = (uintptr_t)direct->slots;
    cf_status status = check_dmabuf(pd, gpu);
    int fd = -1;

    if (status == CF_OK)
        status = cf_driver_check(
            cf_cu.range_handle(&fd, at, direct->bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0),
            "export GPU memory as a DMA-BUF");
    if (status != CF_OK)
        return status;
    direct->method = "DMA-BUF";
    direct->mr = cf_ibv.reg_dmabuf_mr(pd, 0, direct->bytes, at, fd, ACCESS);
    status = direct->mr ? CF_OK : cf_fail_errno("cannot register a DMA-BUF");
    close(fd);
    return status;
}

static bool has_peermem(const char *sysfs)
{
    char found[PATH_MAX];

    /* The second is the module's forerunner, nv_peer_mem. */
    return cf_sysfs_resolve(found, "%s/module/nvidia_peermem", sysfs) ||
           cf_sysfs_resolve(found, "%s/kernel/mm/memory_peers/nv_mem", sysfs);
}

cf_status cf_ib_direct_register(struct cf_ib_direct *direct, struct ibv_pd *pd,
                                const struct cf_gpu *gpu, const char *sysfs)
{
    if (register_dmabuf(direct, pd, gpu) == CF_OK)
        return CF_OK;
    if (!has_peermem(sysfs))
        return cf_fail(CF_ERROR_UNSUPPORTED, "%s, and the module nvidia_peermem is not loaded",
                       cf_last_error());
    direct->method = "nvidia_peermem";
    direct->mr = cf_ibv.reg_mr(pd, direct->slots, direct->bytes, ACCESS);
    if (!direct->mr)
        return cf_fail_errno("%s, and nvidia_peermem cannot register the memory", cf_last_error());
    return CF_OK;
}

static cf_status allocate(struct cf_ib_direct *direct, size_t bytes)
{
    size_t unit = cf_round_up(GPU_PAGE, page_bytes());
    CUdeviceptr allocation;
    unsigned on = 1;
    cf_status status;

    direct->bytes = cf_round_up(bytes, unit);
    status = cf_driver_check(cf_cu.alloc(&allocation, direct->bytes + unit), "allocate GPU slots");
    if (status != CF_OK)
        return status;
    direct->allocation = allocation;
    direct->slots = (char *)cf_round_up(allocation, unit);
    return cf_driver_check(
        cf_cu.pointer_set_attribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, allocation),
        "prepare GPU memory for an adapter");
}

static cf_status open_loopback(struct cf_ib_direct *direct, const struct cf_ib_adapter *adapter,
                               unsigned depth)
{
    void *page =
        mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct cf_ib_queue *queue = &direct->loopback;
    struct cf_ib_route route;
    cf_status status;

    if (page == MAP_FAILED)
        return cf_fail_memory();
    direct->sink = page;
    status = cf_ib_register(adapter, page, page_bytes(), IBV_ACCESS_LOCAL_WRITE, &direct->sink_mr);
    if (status == CF_OK)
        status = cf_ib_route_find(&adapter->port, &adapter->port.address, true, &route);
    if (status == CF_OK)
        status = cf_ib_queue_create(adapter, depth, ACCESS, queue);
    if (status == CF_OK)
        status = cf_ib_queue_connect(queue, &route, queue->qp->qp_num, queue->first_psn);
    return status;
}

static bool post(const struct cf_ib_direct *direct, enum ibv_wr_opcode opcode, struct ibv_sge host,
                 const char *slot, uint64_t id)
{
    struct ibv_send_wr request = {
        .wr_id = id,
        .sg_list = &host,
        .num_sge = 1,
        .opcode = opcode,
        .wr.rdma = {.remote_addr = (uintptr_t)slot, .rkey = direct->mr->rkey}};
    struct ibv_send_wr *refused;

    return ibv_post_send(direct->loopback.qp, &request, &refused) == 0;
}

bool cf_ib_direct_flush(const struct cf_ib_direct *direct, const char *slot, uint64_t id)
{
    struct ibv_sge sink = {(uintptr_t)direct->sink, FLUSH_BYTES, direct->sink_mr->lkey};

    return post(direct, IBV_WR_RDMA_READ, sink, slot, id);
}

struct trial {
    const struct cf_ib_direct *direct;
    struct ibv_cq *cq;
    const struct cf_gpu *gpu;
    struct cf_patience patience;
    uint32_t *sent; /* host slots */
    uint32_t *seen;
    uint32_t lkey;
    uint32_t bytes;
};

static void fill(const struct trial *trial, uint32_t seed)
{
    for (uint32_t i = 0; i < trial->bytes / sizeof *trial->sent; i++) {
        trial->sent[i] = (seed + i) * 2654435761U;
        trial->seen[i] = ~trial->sent[i];
    }
}

static cf_status compare(const struct trial *trial, const char *what)
{
    if (memcmp(trial->sent, trial->seen, trial->bytes) != 0)
        return cf_fail(CF_ERROR_SYSTEM,
                       "a test pattern that the adapter %s GPU memory came out wrong", what);
    return CF_OK;
}

static cf_status complete(const struct trial *trial, bool posted)
{
    struct cf_wait wait = cf_wait_begin(&trial->patience);
    struct ibv_wc done;
    int count = -1;

    while (posted && (count = ibv_poll_cq(trial->cq, 1, &done)) == 0)
        if (!cf_wait_pause(&wait))
            return cf_fail(CF_ERROR_TIMEOUT, "a test transfer with GPU memory did not end");
    if (count < 0 || done.status != IBV_WC_SUCCESS)
        return cf_fail(CF_ERROR_SYSTEM, "a test transfer with GPU memory failed: %s",
                       count < 0 ? "the adapter refused it" : cf_ibv.wc_status_str(done.status));
    return CF_OK;
}

static cf_status finish_copy(const struct trial *trial, CUresult started)
{
    cf_status status = cf_driver_check(started, "copy a test pattern");

    return status == CF_OK ? cf_gpu_finish(trial->gpu, &trial->patience) : status;
}

static cf_status try_writing(const struct trial *trial, char *slot)
{
    struct ibv_sge from = {(uintptr_t)trial->sent, trial->bytes, trial->lkey};
    cf_status status;

    fill(trial, trial->direct->loopback.first_psn);
    status = complete(trial, post(trial->direct, IBV_WR_RDMA_WRITE, from, slot, CF_IB_TEST_ID));
    if (status == CF_OK)
        status = complete(trial, cf_ib_direct_flush(trial->direct, slot, CF_IB_TEST_ID));
    if (status == CF_OK)
        status = finish_copy(trial, cf_cu.copy_to_host(trial->seen, (uintptr_t)slot, trial->bytes,
                                                       trial->gpu->stream));
    return status == CF_OK ? compare(trial, "wrote to") : status;
}

static cf_status try_reading(const struct trial *trial, char *slot)
{
    struct ibv_sge to = {(uintptr_t)trial->seen, trial->bytes, trial->lkey};
    cf_status status;

    fill(trial, ~trial->direct->loopback.first_psn);
    status = finish_copy(
        trial, cf_cu.copy_to_gpu((uintptr_t)slot, trial->sent, trial->bytes, trial->gpu->stream));
    if (status == CF_OK)
        status = complete(trial, post(trial->direct, IBV_WR_RDMA_READ, to, slot, CF_IB_TEST_ID));
    return status == CF_OK ? compare(trial, "read from") : status;
}

cf_status cf_ib_direct_open(struct cf_ib_direct *direct, struct cf_network *network,
                            const struct cf_ib_adapter *adapter, const struct ibv_mr *pool_mr,
                            const struct cf_gpu *gpu, const struct cf_patience *patience)
{
    size_t ring = CF_SLOTS * network->slot_bytes;
    size_t bytes = 2 * ring * (size_t)network->link_count;
    struct trial trial = {.direct = direct,
                          .cq = adapter->cq,
                          .gpu = gpu,
                          .patience = *patience,
                          .sent = (void *)network->links[0].out[CF_SPACE_HOST],
                          .seen = (void *)network->links[0].in[CF_SPACE_HOST],
                          .lkey = pool_mr->lkey,
                          .bytes = (uint32_t)network->slot_bytes};
    cf_status status = allocate(direct, bytes);

    trial.patience.timeout_ns = TEST_NS;
    if (status == CF_OK)
        status = cf_ib_direct_register(direct, adapter->pd, gpu, CF_SYSFS);
    if (status == CF_OK)
        status = open_loopback(direct, adapter, CF_SLOTS * (unsigned)network->link_count);
    if (status == CF_OK)
        status = try_writing(&trial, direct->slots + bytes - network->slot_bytes);
    if (status == CF_OK)
        status = try_reading(&trial, direct->slots);
    if (status != CF_OK) {
        cf_ib_direct_close(direct);
        return status;
    }
    for (int i = 0; i < network->link_count; i++) {
        network->links[i].out[CF_SPACE_GPU] = direct->slots + 2 * ring * (size_t)i;
        network->links[i].in[CF_SPACE_GPU] = network->links[i].out[CF_SPACE_GPU] + ring;
    }
    network->gpudirect = true;
    return CF_OK;
}

void cf_ib_direct_close(struct cf_ib_direct *direct)
{
    cf_ib_queue_destroy(&direct->loopback);
    cf_ib_deregister(&direct->sink_mr);
    if (direct->sink)
        munmap(direct->sink, page_bytes());
    cf_ib_deregister(&direct->mr);
    if (direct->allocation)
        cf_cu.free(direct->allocation);
    *direct = (struct cf_ib_direct){0};
}
