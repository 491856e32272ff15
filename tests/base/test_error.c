#include "tests/unit.h"

#include <errno.h>
#include <pthread.h>

#include "base/log.h"
#include "tests/base/capture.h"

TEST(fail_gives_the_status_and_keeps_the_message)
{
    assert_int_equal(cf_fail(CF_ERROR_TIMEOUT, "rank %d", 3), CF_ERROR_TIMEOUT);
    assert_string_equal(cf_last_error(), "rank 3");
}

TEST(a_message_can_wrap_the_last_one)
{
    cf_error_set("inner");
    cf_error_set("outer: %s!", cf_last_error());
    assert_string_equal(cf_last_error(), "outer: inner!");
}

TEST(errno_is_appended_and_kept)
{
    errno = ENOENT;
    assert_int_equal(cf_fail_errno("cannot read %s", "x"), CF_ERROR_SYSTEM);
    assert_string_equal(cf_last_error(), "cannot read x: No such file or directory");
    assert_int_equal(errno, ENOENT);
}

TEST(a_long_message_is_cut)
{
    cf_error_set("%*s", 3 * CF_MESSAGE_MAX, "x");
    assert_int_equal(strlen(cf_last_error()), CF_MESSAGE_MAX - 1);
}

TEST(a_copy_is_cut_to_its_buffer)
{
    char buffer[8] = "1234567";

    cf_error_set("abcdef");
    cf_error_copy(buffer, 4);
    assert_memory_equal(buffer, "abc\000567", sizeof buffer);
    cf_error_copy(buffer, sizeof buffer);
    assert_string_equal(buffer, "abcdef");
}

static void *fail_elsewhere(void *unused)
{
    cf_error_set("another thread");
    return unused;
}

TEST(each_thread_has_its_own_message)
{
    pthread_t thread;

    cf_error_set("this thread");
    assert_int_equal(pthread_create(&thread, NULL, fail_elsewhere, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_string_equal(cf_last_error(), "this thread");
}

TEST(every_status_has_its_own_words)
{
    for (cf_status a = CF_OK; a <= CF_ERROR_PEER; a++) {
        assert_string_not_equal(cf_status_string(a), "unknown status");
        for (cf_status b = CF_OK; b < a; b++)
            assert_string_not_equal(cf_status_string(a), cf_status_string(b));
    }
}

static void log_at_every_level(void)
{
    for (enum cf_log_level level = CF_LOG_ERROR; level <= CF_LOG_DEBUG; level++)
        cf_log(level, "%d", (int)level);
}

TEST(the_log_shows_its_level_and_those_above)
{
    assert_string_equal(stderr_of(log_at_every_level), "collforge: error: 0\ncollforge: warn: 1\n");
    cf_log_set_level(CF_LOG_ERROR);
    assert_string_equal(stderr_of(log_at_every_level), "collforge: error: 0\n");
    cf_log_set_level(CF_LOG_DEBUG);
    assert_contains(stderr_of(log_at_every_level), "collforge: info: 2\ncollforge: debug: 3\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fail_gives_the_status_and_keeps_the_message),
        cmocka_unit_test(a_message_can_wrap_the_last_one),
        cmocka_unit_test(errno_is_appended_and_kept),
        cmocka_unit_test(a_long_message_is_cut),
        cmocka_unit_test(a_copy_is_cut_to_its_buffer),
        cmocka_unit_test(each_thread_has_its_own_message),
        cmocka_unit_test(every_status_has_its_own_words),
        cmocka_unit_test(the_log_shows_its_level_and_those_above),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
