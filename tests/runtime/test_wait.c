/* When a wait sleeps, and when its progress function keeps it awake. */
#include <time.h>

#include "runtime/wait.h"
#include "tests/unit.h"

enum {
    ROUNDS = 100,
    BUSY_NS = 50000
};

struct worker {
    bool is_busy;
    int calls;
};

static uint64_t processor_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * CF_SECOND + (uint64_t)now.tv_nsec;
}

static void work(void *context)
{
    struct worker *worker = context;

    worker->calls++;
    if (worker->is_busy)
        for (uint64_t start = processor_time(); processor_time() - start < BUSY_NS;)
            continue;
}

TEST(a_young_wait_stays_awake)
{
    struct worker worker = {0};
    const struct cf_patience patience = {.progress = work, .context = &worker};
    const struct cf_wait wait = cf_wait_begin(&patience);

    assert_true(cf_wait_make_progress(&wait, UINT64_MAX));
    assert_int_equal(worker.calls, 1);
}

TEST(an_old_wait_stays_awake_for_as_long_as_there_is_work)
{
    struct worker worker = {.is_busy = true};
    const struct cf_patience patience = {60 * CF_SECOND, work, &worker, NULL};
    const struct cf_wait wait = cf_wait_begin(&patience);

    for (int round = 0; round < ROUNDS; round++)
        assert_true(cf_wait_make_progress(&wait, 0));
    assert_int_equal(worker.calls, ROUNDS);
    worker.is_busy = false;
    while (cf_wait_make_progress(&wait, 0))
        assert_true(cf_wait_left(&wait) > 0);
}

/* The next piece of a message comes only after a gap. Any one try may lose its core meanwhile. */
TEST(it_stays_awake_over_a_gap_in_the_work)
{
    struct worker worker = {0};
    const struct cf_patience patience = {60 * CF_SECOND, work, &worker, NULL};
    const struct cf_wait wait = cf_wait_begin(&patience);
    int bridged = 0;

    for (int round = 0; round < ROUNDS; round++) {
        worker.is_busy = true;
        cf_wait_make_progress(&wait, 0);
        worker.is_busy = false;
        bridged += cf_wait_make_progress(&wait, 0);
    }
    assert_in_range(bridged, ROUNDS / 2, ROUNDS);
}

TEST(the_work_of_another_wait_does_not_count_without_a_function)
{
    struct worker worker = {.is_busy = true};
    const struct cf_patience with = {.progress = work, .context = &worker};
    const struct cf_patience without = {0};
    const struct cf_wait busy = cf_wait_begin(&with);
    const struct cf_wait plain = cf_wait_begin(&without);

    assert_true(cf_wait_make_progress(&busy, 0));
    assert_false(cf_wait_make_progress(&plain, 0));
    assert_true(cf_wait_make_progress(&plain, UINT64_MAX));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_young_wait_stays_awake),
        cmocka_unit_test(an_old_wait_stays_awake_for_as_long_as_there_is_work),
        cmocka_unit_test(it_stays_awake_over_a_gap_in_the_work),
        cmocka_unit_test(the_work_of_another_wait_does_not_count_without_a_function),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
