/* What a link does with completions that no real adapter or honest peer would give on cue. */
#include <arpa/inet.h>

#include "base/text.h"
#include "runtime/net/verbs/links.h"
#include "tests/unit.h"

#define SLOT_BYTES 4096
#define CREDITS(count) ((uint32_t)(count) << CF_IB_CREDIT_SHIFT)

static struct rig {
    struct cf_network network;
    struct cf_ib ib;
    struct ibv_context context;
    struct ibv_qp qp;
    struct ibv_cq cq;
    struct ibv_mr host_mr;
    struct ibv_mr gpu_mr;

    struct ibv_send_wr sends[32];
    struct ibv_sge data[32];
    int send_count;
    uint64_t receive_id;
    struct ibv_wc next;
    bool has_next;
} rig;

static struct cf_link *const link0 = &rig.network.links[0];

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    if (request->num_sge)
        rig.data[rig.send_count] = *request->sg_list;
    rig.sends[rig.send_count++] = *request;
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    rig.receive_id = request->wr_id;
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *done)
{
    int count = rig.has_next;

    *done = rig.next;
    rig.has_next = false;
    return count;
}

/* The slots' addresses are made up, so that the CPU cannot touch them unnoticed. */
static int start(void **state)
{
    rig = (struct rig){
        .network = {.state = &rig.ib, .slot_bytes = SLOT_BYTES, .link_count = 1},
        .context.ops = {.post_send = post_send, .post_recv = post_recv, .poll_cq = poll_cq},
        .qp = {.context = &rig.context, .qp_type = IBV_QPT_RC},
        .cq.context = &rig.context,
        .host_mr.lkey = 1,
        .gpu_mr.lkey = 2};
    *link0 = (struct cf_link){.out = {(char *)0x10000, (char *)0x20000},
                              .in = {(char *)0x30000, (char *)0x40000}};
    rig.ib.adapter.cq = &rig.cq;
    rig.ib.pool_mr = &rig.host_mr;
    rig.ib.links[0] = (struct cf_ib_link){.queue = {.qp = &rig.qp, .inline_bytes = 64},
                                          .theirs = {{0x50000, 5}, {0x60000, 6}}};
    return cf_ib_listen(&rig.ib, 0);
}
/* NOLINTEND(misc-unused-parameters) */

static void use_gpudirect(void)
{
    rig.network.gpudirect = true;
    rig.ib.direct =
        (struct cf_ib_direct){.mr = &rig.gpu_mr, .loopback.qp = &rig.qp, .sink_mr = &rig.host_mr};
}

static void deliver(struct ibv_wc done)
{
    rig.next = done;
    rig.has_next = true;
    cf_ib_poll(&rig.network);
}

static void receive(uint32_t word)
{
    deliver((struct ibv_wc){
        .wr_id = rig.receive_id, .opcode = IBV_WC_RECV_RDMA_WITH_IMM, .imm_data = htonl(word)});
}

static void complete(int send, enum ibv_wc_status status)
{
    assert_true(send < rig.send_count);
    deliver((struct ibv_wc){.wr_id = rig.sends[send].wr_id, .status = status});
}

static void post(enum cf_space space, size_t bytes)
{
    cf_ib_post(&rig.network, link0, space, bytes);
    link0->posted++;
}

static void release(void)
{
    cf_ib_release(&rig.network, link0);
    link0->released++;
}

static void expect_sends(int count, uint32_t last_word)
{
    assert_int_equal(rig.send_count, count);
    assert_int_equal(ntohl(rig.sends[count - 1].imm_data), last_word);
}

TEST(a_credit_rides_on_a_message_and_two_go_alone)
{
    receive(8);
    release();
    post(CF_SPACE_HOST, 16);
    expect_sends(1, 16 | CREDITS(1));
    receive(8);
    receive(8);
    release();
    release();
    expect_sends(2, CREDITS(2));
}

TEST(one_credit_goes_alone_when_the_peer_has_no_room)
{
    receive(8);
    release();
    for (int i = 1; i < CF_SLOTS; i++) {
        assert_int_equal(rig.send_count, 0);
        receive(8);
    }
    expect_sends(1, CREDITS(1));
}

TEST(notes_never_overfill_the_send_queue)
{
    for (int i = 0; i < 2 * (CF_SLOTS + 1); i++) {
        receive(8);
        release();
    }
    expect_sends(CF_SLOTS, CREDITS(2));
    assert_false(cf_ib_is_flushed(&rig.network));
    complete(0, IBV_WC_SUCCESS);
    expect_sends(CF_SLOTS + 1, CREDITS(2));
    assert_true(cf_ib_is_flushed(&rig.network));
}

TEST(a_slot_is_free_once_it_is_both_sent_and_returned)
{
    post(CF_SPACE_HOST, 8);
    post(CF_SPACE_HOST, 8);
    receive(CREDITS(1));
    assert_int_equal(link0->freed, 0);
    complete(0, IBV_WC_SUCCESS);
    assert_false(cf_ib_is_flushed(&rig.network));
    complete(1, IBV_WC_SUCCESS);
    assert_true(cf_ib_is_flushed(&rig.network));
    assert_int_equal(link0->freed, 1);
}

TEST(only_small_messages_in_host_memory_go_inline)
{
    post(CF_SPACE_GPU, 64);
    post(CF_SPACE_HOST, 65);
    use_gpudirect();
    post(CF_SPACE_GPU, 8);
    assert_int_equal(rig.sends[0].send_flags, IBV_SEND_INLINE);
    assert_int_equal(rig.sends[1].send_flags, 0);
    assert_int_equal(rig.sends[2].send_flags, 0);
    assert_int_equal(rig.data[2].lkey, 2);
    assert_int_equal(rig.data[2].addr, 0x20000 + 2 * SLOT_BYTES);
    assert_int_equal(rig.sends[2].wr.rdma.rkey, 6);
    assert_int_equal(rig.sends[2].wr.rdma.remote_addr, 0x60000 + 2 * SLOT_BYTES);
}

TEST(a_message_in_gpu_memory_arrives_only_after_its_flush)
{
    use_gpudirect();
    receive(8);
    receive(9 | CF_IB_GPU_SPACE);
    receive(10);
    receive(CF_IB_GOODBYE);
    assert_int_equal(link0->arrived, 1);
    assert_null(link0->lost);
    assert_int_equal(rig.send_count, 1);
    assert_int_equal(rig.sends[0].opcode, IBV_WR_RDMA_READ);
    assert_int_equal(rig.sends[0].wr.rdma.remote_addr, 0x40000 + SLOT_BYTES);
    complete(0, IBV_WC_SUCCESS);
    assert_int_equal(link0->arrived, 3);
    assert_int_equal(link0->length[1], 9);
    assert_contains(link0->lost, "closed");
}

TEST(a_failed_flush_loses_the_link)
{
    use_gpudirect();
    receive(8 | CF_IB_GPU_SPACE);
    complete(0, IBV_WC_RETRY_EXC_ERR);
    assert_int_equal(link0->arrived, 0);
    assert_non_null(link0->lost);
}

TEST(a_failed_write_loses_the_link_and_ends_its_sending)
{
    post(CF_SPACE_HOST, 8);
    complete(0, IBV_WC_RETRY_EXC_ERR);
    assert_contains(link0->lost, "does not answer");
    post(CF_SPACE_HOST, 8);
    assert_int_equal(rig.send_count, 1);
    assert_true(cf_ib_is_flushed(&rig.network));
}

TEST(a_length_beyond_the_slot_is_refused)
{
    receive(SLOT_BYTES);
    receive(SLOT_BYTES + 1);
    receive(8);
    assert_int_equal(link0->arrived, 1);
    assert_contains(link0->lost, "fits no slot");
}

TEST(credits_for_nothing_are_refused)
{
    post(CF_SPACE_HOST, 8);
    complete(0, IBV_WC_SUCCESS);
    receive(CREDITS(2));
    assert_int_equal(link0->freed, 0);
    assert_contains(link0->lost, "did not have");
}

TEST(a_message_into_a_full_ring_is_refused)
{
    for (int i = 0; i <= CF_SLOTS; i++)
        receive(8);
    assert_int_equal(link0->arrived, CF_SLOTS);
    assert_contains(link0->lost, "no slot free");
}

#define CASE(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_credit_rides_on_a_message_and_two_go_alone),
        CASE(one_credit_goes_alone_when_the_peer_has_no_room),
        CASE(notes_never_overfill_the_send_queue),
        CASE(a_slot_is_free_once_it_is_both_sent_and_returned),
        CASE(only_small_messages_in_host_memory_go_inline),
        CASE(a_message_in_gpu_memory_arrives_only_after_its_flush),
        CASE(a_failed_flush_loses_the_link),
        CASE(a_failed_write_loses_the_link_and_ends_its_sending),
        CASE(a_length_beyond_the_slot_is_refused),
        CASE(credits_for_nothing_are_refused),
        CASE(a_message_into_a_full_ring_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
