/* How GPU memory gets registered and tested, with stand-ins for the driver and the adapter. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "runtime/gpu/gpu.h"
#include "runtime/net/verbs/gpudirect.h"
#include "tests/runtime/fake_cuda.h"
#include "tests/verbs/tree.h"

#define SLOT_BYTES 4096

static struct rig {
    bool gpu_has_dmabuf;
    bool export_fails;
    int trial_errno; /* of a DMA-BUF registration with no descriptor */
    bool dmabuf_fails;
    bool plain_fails;
    int drops; /* an opcode whose transfers succeed and move nothing, or -1 */
    enum ibv_wc_status status;

    int exported;
    int plain_registrations;
    int live; /* regions and queue pairs */
    int completions;

    struct ibv_context context;
    struct ibv_cq cq;
    struct ibv_qp qp;
    struct ibv_mr mr;
    struct cf_gpu gpu;
    struct cf_ib_direct direct;
    struct cf_network network;
    _Alignas(8) char pool[2][CF_SLOTS * SLOT_BYTES];
} rig;

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static CUresult attribute(int *value, CUdevice_attribute which, CUdevice device)
{
    *value = which == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED && rig.gpu_has_dmabuf;
    return CUDA_SUCCESS;
}

static CUresult export(void *fd, CUdeviceptr at, size_t bytes, CUmemRangeHandleType type,
                       unsigned long long flags)
{
    if (rig.export_fails || at % 65536 || bytes % 65536)
        return CUDA_ERROR_INVALID_VALUE;
    *(int *)fd = rig.exported = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return CUDA_SUCCESS;
}

static struct ibv_mr *region(int error)
{
    errno = error;
    rig.live += !error;
    return error ? NULL : &rig.mr;
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                    uint64_t iova, int fd, int access)
{
    if (fd < 0)
        return region(rig.trial_errno);
    return region(rig.dmabuf_fails || iova != (uintptr_t)rig.direct.slots ? EINVAL : 0);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *at, size_t length, int access)
{
    rig.plain_registrations++;
    return region(rig.plain_fails ? EFAULT : 0);
}

static int dereg_mr(struct ibv_mr *mr)
{
    rig.live--;
    return 0;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted)
{
    /* As an adapter that sends little inline. */
    if (wanted->cap.max_inline_data > 100)
        return NULL;
    rig.live++;
    return &rig.qp;
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *change, int mask)
{
    return 0;
}

static int destroy_qp(struct ibv_qp *qp)
{
    rig.live--;
    return 0;
}

static const char *wc_status_str(enum ibv_wc_status status)
{
    return "pretend error";
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    void *host = (void *)request->sg_list->addr;
    void *gpu = (void *)request->wr.rdma.remote_addr;
    bool reads = request->opcode == IBV_WR_RDMA_READ;

    if ((int)request->opcode != rig.drops)
        memcpy(reads ? host : gpu, reads ? gpu : host, request->sg_list->length);
    rig.completions++;
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *done)
{
    if (rig.completions == 0)
        return 0;
    rig.completions--;
    *done = (struct ibv_wc){.status = rig.status};
    return 1;
}
/* NOLINTEND(misc-unused-parameters) */

/* DMA-BUF works, and there is no nvidia_peermem. */
static void reset(void)
{
    rig = (struct rig){.gpu_has_dmabuf = true,
                       .trial_errno = EBADF,
                       .drops = -1,
                       .context.ops = {.post_send = post_send, .poll_cq = poll_cq},
                       .cq.context = &rig.context,
                       .qp = {.context = &rig.context, .qp_type = IBV_QPT_RC},
                       .network = {.slot_bytes = SLOT_BYTES, .link_count = 1}};
    rig.network.links[0] =
        (struct cf_link){.out = {rig.pool[0], rig.pool[0]}, .in = {rig.pool[1], rig.pool[1]}};
    cf_ibv = (struct cf_verbs){.reg_dmabuf_mr = reg_dmabuf_mr,
                               .reg_mr = reg_mr,
                               .dereg_mr = dereg_mr,
                               .create_qp = create_qp,
                               .modify_qp = modify_qp,
                               .destroy_qp = destroy_qp,
                               .wc_status_str = wc_status_str};
    assert_int_equal(cf_driver_open(FAKE_CUDA_PATH, &(bool){false}), CF_OK);
    cf_cu.device_attribute = attribute;
    cf_cu.range_handle = export;
}

static const char *const obstacles[] = {"the GPU's driver has no DMA-BUF",
                                        "libibverbs is too old for DMA-BUF",
                                        "the adapter's driver has no DMA-BUF",
                                        "the adapter's driver has no DMA-BUF",
                                        "cannot export GPU memory",
                                        "cannot register a DMA-BUF"};

static cf_status register_despite(size_t obstacle)
{
    reset();
    rig.gpu_has_dmabuf = obstacle != 0;
    if (obstacle == 1)
        cf_ibv.reg_dmabuf_mr = NULL;
    if (obstacle == 2 || obstacle == 3)
        rig.trial_errno = obstacle == 2 ? EOPNOTSUPP : EPROTONOSUPPORT;
    rig.export_fails = obstacle == 4;
    rig.dmabuf_fails = obstacle == 5;
    return cf_ib_direct_register(&rig.direct, NULL, &rig.gpu, tree);
}

TEST(dmabuf_goes_first_with_or_without_peermem)
{
    for (int loaded = 0; loaded < 2; loaded++) {
        assert_int_equal(register_despite(CF_COUNT_OF(obstacles)), CF_OK);
        assert_string_equal(rig.direct.method, "DMA-BUF");
        assert_int_equal(rig.plain_registrations, 0);
        assert_int_equal(fcntl(rig.exported, F_GETFD), -1);
        tree_write("1", "module/nvidia_peermem/version");
    }
}

TEST(peermem_steps_in_whatever_stops_dmabuf)
{
    tree_write("1", "module/nvidia_peermem/version");
    for (size_t i = 0; i < CF_COUNT_OF(obstacles); i++) {
        assert_int_equal(register_despite(i), CF_OK);
        assert_string_equal(rig.direct.method, "nvidia_peermem");
        assert_int_equal(rig.live, 1);
    }
    rig.plain_fails = true;
    assert_int_not_equal(cf_ib_direct_register(&rig.direct, NULL, &rig.gpu, tree), CF_OK);
    assert_contains(cf_last_error(), "nvidia_peermem cannot register");
}

TEST(with_neither_both_reasons_are_given)
{
    for (size_t i = 0; i < CF_COUNT_OF(obstacles); i++) {
        assert_int_equal(register_despite(i), CF_ERROR_UNSUPPORTED);
        assert_contains(cf_last_error(), obstacles[i]);
        assert_contains(cf_last_error(), "nvidia_peermem is not loaded");
        assert_int_equal(rig.plain_registrations, 0);
    }
}

static cf_status open_direct(void)
{
    struct cf_ib_adapter adapter = {.port.address.mtu = IBV_MTU_4096, .cq = &rig.cq};

    return cf_ib_direct_open(&rig.direct, &rig.network, &adapter, &rig.mr, &rig.gpu,
                             &(struct cf_patience){.timeout_ns = CF_SECOND});
}

static void expect_host_slots(const char *reason)
{
    assert_contains(cf_last_error(), reason);
    assert_false(rig.network.gpudirect);
    assert_ptr_equal(rig.network.links[0].in[CF_SPACE_GPU], rig.pool[1]);
    assert_null(rig.direct.mr);
    assert_int_equal(rig.live, 0);
    assert_int_equal(fake_cuda.live, 0);
}

TEST(slots_move_to_the_gpu_once_the_pattern_has_passed)
{
    reset();
    assert_int_equal(open_direct(), CF_OK);
    assert_true(rig.network.gpudirect);
    assert_ptr_equal(rig.network.links[0].out[CF_SPACE_GPU], rig.direct.slots);
    assert_ptr_equal(rig.network.links[0].in[CF_SPACE_GPU], rig.direct.slots + sizeof rig.pool[0]);
    assert_ptr_equal(rig.network.links[0].in[CF_SPACE_HOST], rig.pool[1]);
    cf_ib_direct_close(&rig.direct);
    assert_int_equal(rig.live, 0);
    assert_int_equal(fake_cuda.live, 0);
}

TEST(a_pattern_that_fails_either_way_leaves_host_slots)
{
    reset();
    rig.drops = IBV_WR_RDMA_WRITE;
    assert_int_not_equal(open_direct(), CF_OK);
    expect_host_slots("wrote to GPU memory came out wrong");
    rig.drops = IBV_WR_RDMA_READ;
    assert_int_not_equal(open_direct(), CF_OK);
    expect_host_slots("read from GPU memory came out wrong");
    rig.status = IBV_WC_REM_ACCESS_ERR;
    assert_int_not_equal(open_direct(), CF_OK);
    expect_host_slots("failed: pretend error");
}

TEST(any_failure_of_the_driver_leaves_host_slots)
{
    int failing = 0;

    reset();
    for (fake_cuda.fail_in = ++failing; open_direct() != CF_OK; fake_cuda.fail_in = ++failing)
        expect_host_slots("pretend failure");
    assert_true(failing > 3 && fake_cuda.fail_in > 0);
    fake_cuda.fail_in = 0;
    cf_ib_direct_close(&rig.direct);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TREE_TEST(dmabuf_goes_first_with_or_without_peermem),
        TREE_TEST(peermem_steps_in_whatever_stops_dmabuf),
        TREE_TEST(with_neither_both_reasons_are_given),
        cmocka_unit_test(slots_move_to_the_gpu_once_the_pattern_has_passed),
        cmocka_unit_test(a_pattern_that_fails_either_way_leaves_host_slots),
        cmocka_unit_test(any_failure_of_the_driver_leaves_host_slots),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
