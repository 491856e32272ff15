/* The launch path on the stand-in driver: what gets launched, and how errors come back. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <collforge.h>

#include "runtime/signature.h"
#include "tests/runtime/support.h"

enum {
    RANKS = 3
};

/* The host never reads through these. */
#define SEND ((char *)(UINT64_C(1) << 44))
#define RECV ((char *)(UINT64_C(2) << 44))
#define STREAM ((cf_stream)0x1000)
#define OTHER_STREAM ((cf_stream)0x2000)

static cf_comm *comms[CF_MAX_RANKS];

static int join(void **state)
{
    reset_world(state);
    join_all_well(RANKS, comms);
    return 0;
}

static int leave(void **state)
{
    (void)state;
    destroy_all(RANKS, comms);
    return 0;
}

static cf_status sum(int rank, const void *send, void *recv, size_t count, cf_dtype dtype)
{
    return cf_allreduce(comms[rank], send, recv, count, dtype, CF_SUM, CF_MEMORY_GPU, STREAM);
}

static cf_status scatter(int rank, const void *send, void *recv, size_t count, int root)
{
    return cf_scatter(comms[rank], send, recv, count, CF_U8, root, CF_MEMORY_GPU, STREAM);
}

static void a_call_is_one_launch_that_knows_no_call_number(void **state)
{
    struct fake_cuda before = fake_cuda;
    struct fake_launch first;

    (void)state;
    assert_int_equal(sum(1, SEND, RECV, UINT64_C(5) << 31, CF_F64), CF_OK);
    first = *fake_last_launch();
    assert_int_equal(first.launch.bytes, UINT64_C(40) << 31);
    assert_int_equal(sum(1, SEND, RECV, UINT64_C(5) << 31, CF_F64), CF_OK);
    assert_memory_equal(&first.launch, &fake_last_launch()->launch, sizeof first.launch);
    assert_int_equal(fake_cuda.launches, before.launches + 2);
    assert_int_equal(fake_cuda.created, before.created);
    assert_int_equal(fake_cuda.waits, before.waits);
}

static void only_a_change_of_stream_waits_for_the_last_call(void **state)
{
    int waits;

    (void)state;
    assert_int_equal(sum(0, SEND, RECV, 1, CF_F32), CF_OK);
    waits = fake_cuda.stream_waits;
    assert_int_equal(sum(0, SEND, RECV, 1, CF_F32), CF_OK);
    assert_int_equal(fake_cuda.stream_waits, waits);
    assert_int_equal(
        cf_allreduce(comms[0], SEND, RECV, 1, CF_F32, CF_SUM, CF_MEMORY_GPU, OTHER_STREAM), CF_OK);
    assert_int_equal(fake_cuda.stream_waits, waits + 1);
}

static bool overlaps_with(int code_cc, const char *setting)
{
    bool overlaps;

    reset_world(NULL);
    fake_cuda.code_cc = code_cc;
    setenv("COLLFORGE_OVERLAP", setting, 1);
    join_all_well(1, comms);
    assert_int_equal(sum(0, SEND, RECV, 1, CF_F32), CF_OK);
    overlaps = fake_last_launch()->overlaps;
    destroy_all(1, comms);
    return overlaps;
}

static void only_code_that_waits_for_its_stream_starts_early(void **state)
{
    (void)state;
    assert_true(overlaps_with(90, "on"));
    assert_false(overlaps_with(80, "on"));
    assert_false(overlaps_with(90, "off"));
}

static void expect_refusal(cf_status status, enum cf_refusal refusal, const char *text)
{
    const cf_launch *launch = &fake_last_launch()->launch;

    assert_int_equal(status, CF_ERROR_REFUSED);
    expect_text(cf_comm_error(comms[1]), text);
    assert_int_equal(launch->signature[CF_FIELD_REFUSAL], refusal);
    assert_true(launch->has_aside);
    expect_text((const char *)launch->aside, text);
    assert_true(launch->agree_only);
    assert_null(launch->recv);
}

static void a_refusal_is_still_announced(void **state)
{
    (void)state;
    expect_refusal(sum(1, NULL, RECV, 1, CF_F32), CF_REFUSAL_BUFFER, "send is NULL");
    /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the test */
    expect_refusal(sum(1, SEND, RECV, 1, (cf_dtype)99), CF_REFUSAL_TYPE, "99 is no cf_dtype");
    expect_refusal(sum(1, SEND, RECV + 2, 1, CF_F32), CF_REFUSAL_BUFFER, "not aligned for f32");
    expect_refusal(sum(1, SEND, RECV, SIZE_MAX / 4 + 2, CF_F32), CF_REFUSAL_SIZE, "more than any");
    expect_refusal(sum(1, (char *)4096, RECV, 1, CF_F32), CF_REFUSAL_BUFFER, "GPU can reach");
    expect_refusal(sum(1, SEND, SEND + 4, 2, CF_F32), CF_REFUSAL_OVERLAP, "overlap");
    expect_refusal(scatter(1, SEND, RECV, 8, -1), CF_REFUSAL_ROOT, "the ranks are 0 to 2");
    expect_refusal(scatter(1, SEND, SEND, 8, 1), CF_REFUSAL_OP, "recv starting 8 bytes into");
    /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the test */
    expect_refusal(cf_allreduce(comms[1], SEND, RECV, 1, CF_F32, CF_SUM, (cf_memory)3, STREAM),
                   CF_REFUSAL_MEMORY, "3 is no cf_memory");
}

static void a_call_that_cannot_use_its_stream_is_refused_on_another(void **state)
{
    (void)state;
    expect_refusal(cf_allreduce(comms[1], SEND, RECV, 1, CF_U8, CF_SUM, CF_MEMORY_GPU, NULL),
                   CF_REFUSAL_STREAM, "a stream of its own");
    fake_cuda.fail_in = 1;
    expect_refusal(sum(1, SEND, RECV, 1, CF_F32), CF_REFUSAL_STREAM, "cannot launch the kernel");
}

static void what_a_rank_does_not_need_is_ignored(void **state)
{
    (void)state;
    assert_int_equal(scatter(1, NULL, RECV, 8, 0), CF_OK);
    assert_int_equal(scatter(1, SEND, SEND + 8, 8, 1), CF_OK);
    assert_int_equal(sum(1, SEND, SEND + 4, 1, CF_F32), CF_OK);
    assert_int_equal(sum(1, NULL, NULL, 0, CF_F32), CF_OK);
    assert_true(fake_last_launch()->launch.agree_only);
}

static void a_call_that_no_rank_can_make_launches_nothing(void **state)
{
    int launches = fake_cuda.launches;

    (void)state;
    assert_int_equal(cf_gather(comms[0], SEND, RECV, 1, CF_U8, 0, CF_MEMORY_GPU, STREAM),
                     CF_ERROR_NOT_BUILT);
    expect_text(cf_comm_error(comms[0]), "gather was not built into this package: it needs CC 9.0");
    assert_int_equal(cf_scatter(NULL, SEND, RECV, 1, CF_U8, 0, CF_MEMORY_GPU, STREAM),
                     CF_ERROR_ARGUMENT);
    assert_int_equal(fake_cuda.launches, launches);
}

static void a_latched_error_fails_calls_until_sync_reports_it(void **state)
{
    cf_report *report = &comms[0]->gpu.pinned->report;

    (void)state;
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(scatter(rank, SEND, RECV, 8, rank / 2), CF_OK);
        memcpy(report->signature[rank], fake_last_launch()->launch.signature,
               sizeof *report->signature);
    }
    report->latched = 7;
    fake_cuda.launches = 0;
    assert_int_equal(sum(0, SEND, RECV, 1, CF_F32), CF_ERROR_MISMATCH);
    assert_int_equal(fake_cuda.launches, 1);
    assert_int_equal(cf_comm_status(comms[0]), CF_ERROR_MISMATCH);
    assert_int_equal(cf_comm_sync(comms[0]), CF_ERROR_MISMATCH);
    expect_text(cf_comm_error(comms[0]), "call 7: rank 0 (");
    expect_text(cf_comm_error(comms[0]),
                "called scatter with count 8, type u8, root 0, but rank 2");
    assert_int_equal(report->cleared, 7);
    assert_int_equal(sum(0, SEND, RECV, 1, CF_F32), CF_OK);
}

static void an_abort_lasts_and_reaches_every_scratch(void **state)
{
    (void)state;
    assert_int_equal(cf_comm_abort(comms[2]), CF_OK);
    for (int rank = 0; rank < RANKS; rank++)
        assert_int_equal(
            *(uint64_t *)(uintptr_t)CF_WINDOW_FIELD(&comms[rank]->window, rank, broken),
            CF_BROKEN(CF_ERROR_ABORTED, 2, 0, 0));
    assert_int_equal(cf_comm_sync(comms[2]), CF_ERROR_ABORTED);
    assert_int_equal(sum(2, SEND, RECV, 1, CF_F32), CF_ERROR_ABORTED);
}

/* Thread 1 aborts rank 0, whose own thread waits for ranks that never come, and then destroys it.
 */
static cf_status abort_or_register(int index, void *comm)
{
    cf_region *region;
    cf_status status;

    if (index == 1) {
        usleep(100000);
        return cf_comm_abort(comm);
    }
    status = cf_comm_register(comm, SEND, 1000, &region);
    return cf_comm_destroy(comm) == status ? status : CF_ERROR_SYSTEM;
}

static void an_abort_ends_a_registration_and_destroy_may_follow_at_once(void **state)
{
    struct outcome outcomes[2];

    (void)state;
    fake_cuda.copy_us = 200000;
    comms[0]->bootstrap_patience.timeout_ns = UINT64_MAX;
    run_threads(2, abort_or_register, comms[0], outcomes);
    comms[0] = NULL;
    fake_cuda.copy_us = 0;
    expect_all(outcomes, 1, CF_ERROR_ABORTED, "aborted the communicator");
    assert_int_equal(outcomes[1].status, CF_OK);
}

static void sync_gives_up_on_a_call_that_never_starts(void **state)
{
    (void)state;
    comms[0]->patience.timeout_ns = 1;
    assert_int_equal(sum(0, SEND, RECV, 1, CF_F32), CF_OK);
    fake_cuda.stuck = 1;
    assert_int_equal(cf_comm_sync(comms[0]), CF_ERROR_TIMEOUT);
    expect_text(cf_comm_error(comms[0]), "still queued behind other work");
    fake_cuda.stuck = 0;
    assert_int_equal(cf_comm_sync(comms[0]), CF_OK);
}

/* So many bytes take the pipeline, which alone can be zero-copy. */
#define LONG ((size_t)2 << 20)

static cf_status register_send(int rank, void *regions)
{
    return cf_comm_register(comms[rank], SEND, rank == 2 ? 0 : LONG + 1000,
                            (cf_region **)regions + rank);
}

static uint64_t place_of(int rank, size_t offset, size_t bytes)
{
    assert_int_equal(sum(rank, SEND + offset, RECV, LONG + bytes, CF_U8), CF_OK);
    return fake_last_launch()->launch.signature[CF_FIELD_SEND];
}

static void only_buffers_wholly_inside_a_region_count_as_registered(void **state)
{
    cf_region *regions[RANKS];
    struct outcome outcomes[RANKS];

    (void)state;
    run_threads(RANKS, register_send, (void *)regions, outcomes);
    expect_all(outcomes, RANKS, CF_OK, "");
    assert_int_equal(place_of(0, 100, 900), 100);
    assert_int_equal(sum(0, SEND, RECV, 8, CF_U8), CF_OK);
    assert_int_equal(fake_last_launch()->launch.signature[CF_FIELD_SEND], CF_PLACE_PRIVATE);
    assert_int_equal(place_of(0, 100, 901), CF_PLACE_PRIVATE);
    assert_int_equal(place_of(2, 0, 1), CF_PLACE_PRIVATE);
    assert_int_equal(cf_comm_deregister(comms[0], regions[0]), CF_OK);
    assert_int_equal(place_of(0, 100, 900), CF_PLACE_PRIVATE);

    /* Slot 0 is still taken on the other ranks. */
    for (uint64_t slot = 1; slot < CF_MAX_REGIONS; slot++) {
        run_threads(RANKS, register_send, (void *)regions, outcomes);
        assert_int_equal(place_of(0, 5, 1), slot << CF_PLACE_SLOT_SHIFT | 5);
    }
    run_threads(RANKS, register_send, (void *)regions, outcomes);
    expect_all(outcomes, RANKS, CF_ERROR_UNSUPPORTED, "up to 256 regions");
}

/* Whatever the setting says, no flagged algorithm is given more than a mailbox holds. */
static void plans_stay_within_the_limits(void **state)
{
    reset_world(state);
    setenv("COLLFORGE_SWITCH_POINTS", "allreduce=1G:1G, scatter=1G", 1);
    for (int ranks = 1; ranks <= CF_MAX_RANKS; ranks += 3) {
        const cf_launch *launch = &fake_last_launch()->launch;

        join_all_well(ranks, comms);
        for (size_t bytes = 1; bytes < UINT64_C(1) << 36; bytes += bytes / 16 + 1) {
            size_t words = (bytes + 7) / 8;
            size_t sent[] = {words, 2 * ((words + (size_t)ranks - 1) / (size_t)ranks), 0};

            assert_int_equal(sum(0, SEND, RECV, bytes, CF_I8), CF_OK);
            assert_true(sent[(launch->signature[CF_FIELD_PLAN] >> 48) % 3] <=
                        launch->mailbox_words);
            assert_int_equal(launch->piece % CF_PIECE_ALIGN, 0);
            assert_int_equal(scatter(0, SEND, RECV, bytes, 0), CF_OK);
            assert_int_equal(launch->piece == 0, words <= launch->mailbox_words);
            assert_true(fake_last_launch()->threads > CF_LISTENERS(ranks));
        }
        destroy_all(ranks, comms);
    }
}

static void a_long_table_of_parts_goes_in_several_deposits(void **state)
{
    enum {
        MANY = 601
    };
    static cf_part parts[MANY];
    static cf_part received[MANY + 1];
    cf_comm *comm = comms[0];

    (void)state;
    for (uint64_t rank = 0; rank < MANY; rank++)
        parts[rank] = (cf_part){rank + 1, rank + 2};
    assert_int_equal(cf_module_deposit(&comm->modules.items[0], (CUdeviceptr)received, parts,
                                       sizeof parts, STREAM),
                     CF_OK);
    assert_int_equal(cf_gpu_finish(&comm->gpu, &comm->patience), CF_OK);
    assert_memory_equal(received, parts, sizeof parts);
    assert_int_equal(received[MANY].start, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_call_is_one_launch_that_knows_no_call_number, join,
                                        leave),
        cmocka_unit_test_setup_teardown(only_a_change_of_stream_waits_for_the_last_call, join,
                                        leave),
        cmocka_unit_test(only_code_that_waits_for_its_stream_starts_early),
        cmocka_unit_test_setup_teardown(a_refusal_is_still_announced, join, leave),
        cmocka_unit_test_setup_teardown(what_a_rank_does_not_need_is_ignored, join, leave),
        cmocka_unit_test_setup_teardown(a_call_that_no_rank_can_make_launches_nothing, join, leave),
        cmocka_unit_test_setup_teardown(a_latched_error_fails_calls_until_sync_reports_it, join,
                                        leave),
        cmocka_unit_test_setup_teardown(an_abort_lasts_and_reaches_every_scratch, join, leave),
        cmocka_unit_test_setup_teardown(only_buffers_wholly_inside_a_region_count_as_registered,
                                        join, leave),
        cmocka_unit_test_setup_teardown(a_call_that_cannot_use_its_stream_is_refused_on_another,
                                        join, leave),
        cmocka_unit_test_setup_teardown(an_abort_ends_a_registration_and_destroy_may_follow_at_once,
                                        join, leave),
        cmocka_unit_test_setup_teardown(sync_gives_up_on_a_call_that_never_starts, join, leave),
        cmocka_unit_test_setup_teardown(a_long_table_of_parts_goes_in_several_deposits, join,
                                        leave),
        cmocka_unit_test(plans_stay_within_the_limits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
