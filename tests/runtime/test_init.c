/* cf_comm_init on the stand-in driver. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/runtime/support.h"

static cf_comm *comms[CF_MAX_RANKS];
static struct outcome outcomes[CF_MAX_RANKS];

static void expect_init_error(cf_status status, const char *text)
{
    join_all(2, comms, outcomes);
    expect_all(outcomes, 2, status, text);
    assert_null(comms[0]);
    assert_int_equal(fake_cuda.live, 0);
}

static uint64_t *registry_of(const cf_comm *comm, int rank)
{
    return (uint64_t *)(uintptr_t)CF_WINDOW_FIELD(&comm->window, rank, registry);
}

static void every_rank_maps_every_scratch(void **state)
{
    (void)state;
    fake_cuda.gpus = 4;
    join_all_well(CF_MAX_RANKS, comms);
    for (int rank = 0; rank < CF_MAX_RANKS; rank++) {
        assert_int_equal(cf_comm_rank(comms[rank]), rank);
        assert_int_equal(cf_comm_size(comms[rank]), CF_MAX_RANKS);
        assert_int_equal(cf_comm_device(comms[rank]), rank % 4);
        *registry_of(comms[rank], rank) = 100 + (uint64_t)rank;
    }
    for (int rank = 0; rank < CF_MAX_RANKS; rank++)
        for (int peer = 0; peer < CF_MAX_RANKS; peer++)
            assert_int_equal(*registry_of(comms[rank], peer), 100 + peer);
    destroy_all(CF_MAX_RANKS, comms);
}

static void expect_blocks(int ranks, unsigned blocks)
{
    join_all_well(ranks, comms);
    for (int rank = 0; rank < ranks; rank++) {
        assert_int_equal(comms[rank]->limits.max_blocks, blocks);
        assert_true(comms[rank]->window.stride <= 64 << 20);
    }
    destroy_all(ranks, comms);
}

static void blocks_that_share_a_gpu_get_a_multiprocessor_each(void **state)
{
    (void)state;
    fake_cuda.multiprocessors = 132;
    expect_blocks(2, 64);
    expect_blocks(3, 42);
    expect_blocks(16, 8);
    fake_cuda.gpus = 2;
    expect_blocks(2, 32);
    fake_cuda.multiprocessors = 40;
    expect_blocks(3, 20);
    setenv("COLLFORGE_MAX_BLOCKS", "1000", 1);
    expect_blocks(3, 20);
    setenv("COLLFORGE_MAX_BLOCKS", "5", 1);
    expect_blocks(3, 5);
    fake_cuda.gpus = 1;
    fake_cuda.multiprocessors = 1;
    expect_init_error(CF_ERROR_UNSUPPORTED, "use fewer ranks");
}

static void a_gpu_with_no_code_is_told_what_was_built_and_what_to_add(void **state)
{
    (void)state;
    fake_cuda.cc = 120;
    expect_init_error(CF_ERROR_NO_CODE, "allreduce has no code for GPU 0 (Fake GPU, CC 12.0): CUDA "
                                        "13.0 built it for sm_80 sm_90. Add 12.0 to the arch list");
    fake_cuda.cc = 61;
    expect_init_error(CF_ERROR_NO_CODE, "needs CC 7.0 or newer");
    fake_cuda.cc = 89;
    expect_blocks(1, 32);
    cf_image_allreduce.max_cc = 86;
    expect_init_error(CF_ERROR_NO_CODE, "needs CC 8.6 or older");
}

static void a_driver_too_old_for_the_code_is_named(void **state)
{
    (void)state;
    fake_cuda.version = 12090;
    expect_init_error(CF_ERROR_DRIVER, "only CUDA 12.9: update the driver, or install the cu12");
    fake_cuda.version = 13000;
    fake_cuda.cc = 100;
    set_image((struct cf_target[]){{CF_TARGET_PTX, 90, 0}}, 1);
    expect_blocks(1, 32);
    cf_image_allreduce.cuda_version = 13020;
    expect_init_error(CF_ERROR_DRIVER, "only PTX for this GPU, from CUDA 13.2");
}

static void bad_settings_are_quoted(void **state)
{
    static const char *const bad[] = {"alreduce=1K", "allreduce", "allreduce=1X",
                                      "allreduce=1:2:3:4:5"};

    (void)state;
    for (size_t i = 0; i < CF_COUNT_OF(bad); i++) {
        setenv("COLLFORGE_SWITCH_POINTS", bad[i], 1);
        expect_init_error(CF_ERROR_ARGUMENT, bad[i]);
    }
    setenv("COLLFORGE_TIMEOUT", "soon", 1);
    expect_init_error(CF_ERROR_ARGUMENT, "COLLFORGE_TIMEOUT is \"soon\"");
}

static void bad_arguments_are_named(void **state)
{
    struct {
        cf_comm_config known;
        long later;
    } config = {CF_COMM_CONFIG_INIT, 0};
    cf_unique_id id = {{0}};

    (void)state;
    assert_int_equal(cf_comm_init(&id, 0, 1, NULL, comms), CF_ERROR_ARGUMENT);
    expect_text(cf_last_error(), "no unique id");
    assert_int_equal(cf_unique_id_create(&id), CF_OK);
    assert_int_equal(cf_comm_init(&id, 2, 2, NULL, comms), CF_ERROR_ARGUMENT);
    assert_int_equal(cf_comm_init(&id, 0, 17, NULL, comms), CF_ERROR_UNSUPPORTED);
    assert_int_equal(cf_comm_init(&id, 0, 1, &(cf_comm_config){0}, comms), CF_ERROR_ARGUMENT);
    expect_text(cf_last_error(), "CF_COMM_CONFIG_INIT");
    config.known.device = 1;
    assert_int_equal(cf_comm_init(&id, 0, 1, &config.known, comms), CF_ERROR_ARGUMENT);
    expect_text(cf_last_error(), "there is no GPU 1");

    /* A program built against a later release works as long as it uses nothing new. */
    config.known.device = 0;
    config.known.size = sizeof config;
    assert_int_equal(cf_comm_init(&id, 0, 1, &config.known, comms), CF_OK);
    destroy_all(1, comms);
    config.later = 1;
    assert_int_equal(cf_comm_init(&id, 0, 1, &config.known, comms), CF_ERROR_UNSUPPORTED);

    id.bytes[4]++;
    assert_int_equal(cf_comm_init(&id, 0, 1, NULL, comms), CF_ERROR_MISMATCH);
    expect_text(cf_last_error(), "wire version");
}

static void any_driver_call_may_fail_and_nothing_leaks(void **state)
{
    int descriptors = open_descriptors();
    int failing = 1;

    (void)state;
    for (;; failing++) {
        fake_cuda.fail_in = failing;
        join_all(2, comms, outcomes);
        if (fake_cuda.fail_in > 0)
            break;
        expect_all(outcomes, 2, CF_ERROR_NO_MEMORY, "pretend failure");
        assert_int_equal(fake_cuda.live, 0);
    }
    assert_true(failing > 40);
    expect_all(outcomes, 2, CF_OK, "");
    destroy_all(2, comms);
    assert_int_equal(open_descriptors(), descriptors);
}

static void plan_nothing(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    (void)call;
    (void)limits;
    (void)plan;
}

static void outside_ops_are_checked_and_compared(void **state)
{
    static const char *const kernels[] = {"kernel", NULL};
    static cf_op op = {sizeof op, CF_OP_ABI + 1, "extra", &cf_image_allreduce,
                       kernels,   plan_nothing,  NULL};
    cf_unique_id id;
    int child_status;
    pid_t child;

    (void)state;
    assert_int_equal(cf_op_register(&op), CF_ERROR_UNSUPPORTED);
    expect_text(cf_last_error(), "rebuild it");
    op.abi = CF_OP_ABI;
    op.size += 8;
    assert_int_equal(cf_op_register(&op), CF_ERROR_UNSUPPORTED);
    expect_text(cf_last_error(), "a later Collforge");
    op.size -= 8;
    op.name = "scatter";
    assert_int_equal(cf_op_register(&op), CF_ERROR_ARGUMENT);
    expect_text(cf_last_error(), "two ops are named scatter");

    op.name = "extra";
    assert_int_equal(cf_unique_id_create(&id), CF_OK);
    child = fork();
    if (child == 0)
        _exit(cf_op_register(&op) != CF_OK ||
              cf_comm_init(&id, 1, 2, NULL, comms) != CF_ERROR_MISMATCH);
    assert_int_equal(cf_comm_init(&id, 0, 2, NULL, comms), CF_ERROR_MISMATCH);
    expect_text(cf_last_error(), ",extra,");
    assert_int_equal(waitpid(child, &child_status, 0), child);
    assert_int_equal(child_status, 0);
}

/* First, since a process opens the driver only once. */
static void a_missing_driver_is_an_error_on_every_rank(void **state)
{
    (void)state;
    setenv("COLLFORGE_LIBCUDA", "/no/such/libcuda.so.1", 1);
    expect_init_error(CF_ERROR_DRIVER, "/no/such/libcuda.so.1");
    setenv("COLLFORGE_LIBCUDA", "libm.so.6", 1);
    expect_init_error(CF_ERROR_DRIVER, "lacks cuInit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_missing_driver_is_an_error_on_every_rank, reset_world),
        cmocka_unit_test_setup(every_rank_maps_every_scratch, reset_world),
        cmocka_unit_test_setup(blocks_that_share_a_gpu_get_a_multiprocessor_each, reset_world),
        cmocka_unit_test_setup(a_gpu_with_no_code_is_told_what_was_built_and_what_to_add,
                               reset_world),
        cmocka_unit_test_setup(a_driver_too_old_for_the_code_is_named, reset_world),
        cmocka_unit_test_setup(bad_settings_are_quoted, reset_world),
        cmocka_unit_test_setup(bad_arguments_are_named, reset_world),
        cmocka_unit_test_setup(any_driver_call_may_fail_and_nothing_leaks, reset_world),
        cmocka_unit_test_setup(outside_ops_are_checked_and_compared, reset_world),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
