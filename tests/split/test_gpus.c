/* What a part takes over from its parent, on the stand-in driver. */
#include <stdlib.h>

#include "tests/runtime/support.h"
#include "tests/unit.h"

enum {
    RANKS = 4
};

static cf_comm *comms[RANKS];
static cf_comm *parts[RANKS];
static struct outcome outcomes[RANKS];

/* On a new thread, which has no context. The two parts each have their ranks in reverse. */
static cf_status split_in_two(int rank, void *config)
{
    return cf_comm_split(comms[rank], rank / 2, -rank, config, &parts[rank]);
}

static void split_well(cf_comm_config *config)
{
    run_threads(RANKS, split_in_two, config, outcomes);
    expect_all(outcomes, RANKS, CF_OK, "");
}

static void destroy_parents_first(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        cf_comm_destroy(comms[rank]);
    destroy_all(RANKS, parts);
}

TEST(a_part_keeps_the_gpu_and_context_and_a_hold_on_them)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;

    fake_cuda.gpus = RANKS;
    join_all_well(RANKS, comms);
    setenv("COLLFORGE_TIMEOUT", "77", 1);
    split_well(&config);
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(cf_comm_device(parts[rank]), rank);
        assert_ptr_equal(parts[rank]->gpu.context, comms[rank]->gpu.context);
        assert_true(parts[rank]->gpu.retained);
        assert_int_equal(parts[rank]->patience.timeout_ns, 30 * CF_SECOND);
        assert_null(parts[rank]->bootstrap_patience.progress);
    }
    destroy_parents_first();
}

TEST(a_config_may_choose_another_gpu_and_timeout)
{
    fake_cuda.gpus = 2;
    join_all_well(RANKS, comms);
    split_well(&(cf_comm_config){sizeof(cf_comm_config), .device = 1, .timeout = 55});
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(cf_comm_device(parts[rank]), 1);
        assert_int_equal(parts[rank]->patience.timeout_ns, 55 * CF_SECOND);
    }
    destroy_parents_first();
}

static void expect_blocks(int multiprocessors, unsigned of_parent, unsigned of_part)
{
    fake_cuda.multiprocessors = multiprocessors;
    join_all_well(RANKS, comms);
    split_well(NULL);
    for (int rank = 0; rank < RANKS; rank++) {
        assert_int_equal(comms[rank]->limits.max_blocks, of_parent);
        assert_int_equal(parts[rank]->limits.max_blocks, of_part);
    }
    destroy_parents_first();
}

TEST(parts_on_one_gpu_together_take_no_more_than_it_holds)
{
    expect_blocks(40, 10, 10);
    /* The relay's own limit is no reason to slow a part that stays on its node. */
    pretend_nodes = "aabb";
    expect_blocks(132, CF_RELAY_BLOCKS, 32);
}

TEST(a_driver_failure_in_one_part_fails_all_and_leaves_nothing)
{
    int descriptors;
    int live;

    join_all_well(RANKS, comms);
    descriptors = open_descriptors();
    live = fake_cuda.live;
    /* Among the first calls, which look at the GPU, and among those that load kernels. */
    for (int call = 1; call < 100; call += 49) {
        fake_cuda.fail_in = call;
        run_threads(RANKS, split_in_two, NULL, outcomes);
        expect_all(outcomes, RANKS, outcomes[0].status, "cannot make the part of color");
        expect_all(outcomes, RANKS, outcomes[0].status, "pretend failure");
        assert_int_not_equal(outcomes[0].status, CF_OK);
        assert_int_equal(fake_cuda.live, live);
        assert_int_equal(open_descriptors(), descriptors);
    }
    split_well(NULL);
    destroy_parents_first();
}

/* The stand-in runs no kernel, so the test writes rank 1's signature, and there is no verdict. */
TEST(a_split_answers_a_peers_kernel_with_one)
{
    cf_scratch *scratch;
    int launches;

    join_all_well(2, comms);
    scratch = (cf_scratch *)(uintptr_t)comms[0]->window.base;
    scratch->mailbox[0].signature[1][0] = (uint64_t)CF_FLAG_PERIOD << 32;
    launches = fake_cuda.launches;
    assert_int_not_equal(cf_comm_split(comms[0], 0, 0, NULL, parts), CF_OK);
    assert_int_equal(fake_cuda.launches, launches + 1);
    assert_true(fake_last_launch()->launch.agree_only);
    assert_null(parts[0]);
    destroy_all(2, comms);
}

#define CASE(name) cmocka_unit_test_setup(name, reset_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_part_keeps_the_gpu_and_context_and_a_hold_on_them),
        CASE(a_config_may_choose_another_gpu_and_timeout),
        CASE(parts_on_one_gpu_together_take_no_more_than_it_holds),
        CASE(a_split_answers_a_peers_kernel_with_one),
        CASE(a_driver_failure_in_one_part_fails_all_and_leaves_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
