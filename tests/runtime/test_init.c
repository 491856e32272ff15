/* cf_comm_init on the stand-in driver. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <collforge.h>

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
    static const char *const bad[] = {"alreduce=1K", "allreduce",    "allreduce=1X",
                                      "allreduce=",  "allreduce=1:", "allreduce=1:2:3:4:5"};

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
    assert_int_equal(cf_comm_init(&id, 0, INT32_MAX, NULL, comms), CF_ERROR_UNSUPPORTED);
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
        /* A driver that does not start leaves host memory. */
        if (outcomes[0].status == CF_OK) {
            assert_int_equal(cf_comm_device(comms[0]), CF_DEVICE_NONE);
            expect_text(comms[1]->why_no_gpu, "cannot start the NVIDIA driver: pretend failure");
            destroy_all(2, comms);
            continue;
        }
        expect_all(outcomes, 2, CF_ERROR_NO_MEMORY, "pretend failure");
        assert_int_equal(fake_cuda.live, 0);
    }
    assert_true(failing > 40);
    fake_cuda.fail_in = 0;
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
    static cf_op op = {sizeof op,           CF_OP_ABI + 1, "extra",
                       &cf_image_allreduce, kernels,       .plan = plan_nothing};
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

static cf_status call_on(cf_memory memory)
{
    float value = 1;

    return cf_allreduce(comms[0], &value, &value, 1, CF_F32, CF_SUM, memory, NULL);
}

/* First, since a process opens the driver only once. */
static void without_a_driver_there_is_host_memory_and_the_reason(void **state)
{
    static const char *const cases[][2] = {{"/no/such/libcuda.so.1", "/no/such/libcuda.so.1"},
                                           {"libm.so.6", "lacks cuInit"}};
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_unique_id id;

    (void)state;
    config.device = 0;
    for (size_t i = 0; i < CF_COUNT_OF(cases); i++) {
        setenv("COLLFORGE_LIBCUDA", cases[i][0], 1);
        join_all_well(1, comms);
        assert_int_equal(cf_comm_device(comms[0]), CF_DEVICE_NONE);
        assert_null(cf_comm_transport(comms[0], CF_MEMORY_GPU));
        assert_int_equal(call_on(CF_MEMORY_GPU), CF_ERROR_REFUSED);
        expect_text(cf_comm_error(comms[0]), cases[i][1]);
        assert_int_equal(call_on(CF_MEMORY_HOST), CF_OK);
        destroy_all(1, comms);

        assert_int_equal(cf_unique_id_create(&id), CF_OK);
        assert_int_equal(cf_comm_init(&id, 0, 1, &config, comms), CF_ERROR_DRIVER);
        expect_text(cf_last_error(), cases[i][1]);
    }
}

static void a_rank_takes_its_gpu_by_its_place_in_its_node(void **state)
{
    static const int devices[] = {0, 0, 1, 1, 2, 0};

    (void)state;
    fake_cuda.gpus = 3;
    pretend_nodes = "ababaa";
    join_all_well(6, comms);
    for (int rank = 0; rank < 6; rank++) {
        assert_int_equal(cf_comm_device(comms[rank]), devices[rank]);
        assert_int_equal(cf_comm_node(comms[0], rank), pretend_nodes[rank] - 'a');
        assert_string_equal(cf_comm_transport(comms[rank], CF_MEMORY_GPU), "tcp");
    }
    assert_int_equal(cf_comm_node(comms[0], 6), -1);
    /* Three ranks are on GPU 0, on whatever nodes. */
    assert_int_equal(comms[0]->limits.max_blocks, fake_cuda.multiprocessors / 3);
    destroy_all(6, comms);
}

static void expect_transport(const char *transport, const char *warning)
{
    char log[CF_MESSAGE_MAX] = "";
    FILE *file = tmpfile();
    int saved = dup(STDERR_FILENO);

    if (!file || saved < 0)
        abort();
    dup2(fileno(file), STDERR_FILENO);
    join_all(3, comms, outcomes);
    dup2(saved, STDERR_FILENO);
    close(saved);
    assert_true(pread(fileno(file), log, sizeof log - 1, 0) >= 0);
    fclose(file);
    expect_all(outcomes, 3, CF_OK, "");
    expect_text(log, warning);
    assert_int_equal(*log == '\0', *warning == '\0');
    for (int rank = 0; rank < 3; rank++)
        assert_string_equal(cf_comm_transport(comms[rank], CF_MEMORY_GPU), transport);
    destroy_all(3, comms);
}

static void gpus_that_cannot_map_each_other_go_through_the_host(void **state)
{
    (void)state;
    fake_cuda.gpus = 3;
    expect_transport("gpu", "");
    fake_cuda.isolated = 1;
    expect_transport("shm", "every rank must see the others' GPUs");
    fake_cuda.isolated = 0;
    setenv("COLLFORGE_PEER_ACCESS", "off", 1);
    expect_transport("shm", "go through host memory, which is slower: rank 0 has COLLFORGE_PEER");
}

static void between_nodes_too_any_driver_call_may_fail(void **state)
{
    pretend_nodes = "ab";
    any_driver_call_may_fail_and_nothing_leaks(state);
}

static void a_low_limit_on_file_sizes_is_an_error_and_no_signal(void **state)
{
    struct rlimit usual;

    (void)state;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max}), 0);
    join_all(2, comms, outcomes);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    expect_all(outcomes, 2, CF_ERROR_SYSTEM, "ulimit -f allows 4096");
}

static void a_context_loads_code_once(void **state)
{
    (void)state;
    for (fake_cuda.resets = 1; fake_cuda.resets <= 2; fake_cuda.resets++) {
        /* The two built ops have one image. */
        expect_blocks(1, 32);
        assert_int_equal(fake_cuda.loads, fake_cuda.resets);
        expect_blocks(2, 16);
        assert_int_equal(fake_cuda.loads, fake_cuda.resets);
    }
}

static void cancel_once_launched(void *cancel)
{
    *(uint64_t *)cancel = fake_cuda.launches > 0;
}

/* Now and then the test kernel is so quick that init succeeds. */
static void a_cancel_during_the_last_test_leaks_nothing(void **state)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    uint64_t cancel;

    (void)state;
    config.progress = cancel_once_launched;
    config.cancel = config.progress_context = &cancel;
    setenv("COLLFORGE_PEER_ACCESS", "off", 1);
    for (int attempt = 0; attempt < 5; attempt++) {
        cf_unique_id id;

        cancel = fake_cuda.launches = 0;
        assert_int_equal(cf_unique_id_create(&id), CF_OK);
        cf_comm_init(&id, 0, 1, &config, &comms[0]);
        cf_comm_destroy(comms[0]);
        assert_int_equal(fake_cuda.live, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(without_a_driver_there_is_host_memory_and_the_reason, reset_world),
        cmocka_unit_test_setup(a_rank_takes_its_gpu_by_its_place_in_its_node, reset_world),
        cmocka_unit_test_setup(gpus_that_cannot_map_each_other_go_through_the_host, reset_world),
        cmocka_unit_test_setup(between_nodes_too_any_driver_call_may_fail, reset_world),
        cmocka_unit_test_setup(every_rank_maps_every_scratch, reset_world),
        cmocka_unit_test_setup(blocks_that_share_a_gpu_get_a_multiprocessor_each, reset_world),
        cmocka_unit_test_setup(a_gpu_with_no_code_is_told_what_was_built_and_what_to_add,
                               reset_world),
        cmocka_unit_test_setup(a_driver_too_old_for_the_code_is_named, reset_world),
        cmocka_unit_test_setup(a_low_limit_on_file_sizes_is_an_error_and_no_signal, reset_world),
        cmocka_unit_test_setup(a_context_loads_code_once, reset_world),
        cmocka_unit_test_setup(a_cancel_during_the_last_test_leaks_nothing, reset_world),
        cmocka_unit_test_setup(bad_settings_are_quoted, reset_world),
        cmocka_unit_test_setup(bad_arguments_are_named, reset_world),
        cmocka_unit_test_setup(any_driver_call_may_fail_and_nothing_leaks, reset_world),
        cmocka_unit_test_setup(outside_ops_are_checked_and_compared, reset_world),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
