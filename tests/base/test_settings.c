#include "tests/unit.h"

#include <stdlib.h>

#include "base/settings.h"
#include "tests/base/capture.h"

static cf_status read_with(const char *name, const char *value, enum cf_settings_user user,
                           struct cf_settings *settings)
{
    clearenv();
    setenv(name, value, 1);
    return cf_settings_read(user, settings);
}

static void read_with_a_typo(void)
{
    struct cf_settings settings;

    read_with("COLLFORGE_TIMOUT", "5", CF_SETTINGS_RUNTIME, &settings);
}

/* First, since only the first read of a process warns. */
TEST(an_unknown_variable_draws_one_warning_with_the_nearest_name)
{
    assert_contains(
        stderr_of(read_with_a_typo),
        "COLLFORGE_TIMOUT is not a setting and is ignored; the nearest is COLLFORGE_TIMEOUT");
    assert_string_equal(stderr_of(read_with_a_typo), "");
}

TEST(an_empty_variable_means_the_default)
{
    struct cf_settings settings;

    assert_int_equal(read_with("COLLFORGE_TIMEOUT", "", CF_SETTINGS_RUNTIME, &settings), CF_OK);
    assert_true(settings.timeout_ns == 600000000000);
    assert_int_equal(settings.log_level, CF_LOG_WARN);
    assert_null(settings.libcuda);
}

TEST(values_are_parsed)
{
    struct cf_settings settings;

    assert_int_equal(read_with("COLLFORGE_TIMEOUT", "0.5", CF_SETTINGS_RUNTIME, &settings), CF_OK);
    assert_int_equal(settings.timeout_ns, 500000000);
    assert_int_equal(read_with("COLLFORGE_LOG", "ERROR", CF_SETTINGS_BUILDER, &settings), CF_OK);
    assert_int_equal(settings.log_level, CF_LOG_ERROR);
    assert_int_equal(read_with("COLLFORGE_MAX_BLOCKS", "7", CF_SETTINGS_RUNTIME, &settings), CF_OK);
    assert_int_equal(settings.max_blocks, 7);
    assert_int_equal(read_with("COLLFORGE_CACHE", "/a b", CF_SETTINGS_BUILDER, &settings), CF_OK);
    assert_string_equal(settings.cache, "/a b");
}

TEST(a_bad_value_is_quoted_with_its_variable)
{
    static const char *const bad[][2] = {{"COLLFORGE_TIMEOUT", "soon"},
                                         {"COLLFORGE_TIMEOUT", "0"},
                                         {"COLLFORGE_TIMEOUT", "-1"},
                                         {"COLLFORGE_MAX_BLOCKS", "0"},
                                         {"COLLFORGE_MAX_BLOCKS", "4294967296"},
                                         {"COLLFORGE_LOG", "loud"}};
    struct cf_settings settings;

    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        assert_int_equal(read_with(bad[i][0], bad[i][1], CF_SETTINGS_RUNTIME, &settings),
                         CF_ERROR_ARGUMENT);
        assert_contains(cf_last_error(), bad[i][0]);
        assert_contains(cf_last_error(), bad[i][1]);
    }
}

TEST(the_builder_does_not_read_the_runtimes_variables)
{
    struct cf_settings settings;

    assert_int_equal(read_with("COLLFORGE_TIMEOUT", "soon", CF_SETTINGS_BUILDER, &settings), CF_OK);
    assert_int_equal(settings.timeout_ns, 0);
}

TEST(a_switch_is_off_only_for_the_listed_words)
{
    static const char *const off[] = {NULL, "", "0", "false", "No", "OFF"};
    static const char *const on[] = {"1", "yes", "TRUE", "anything"};

    for (size_t i = 0; i < sizeof off / sizeof off[0]; i++)
        assert_false(cf_switch_is_on(off[i]));
    for (size_t i = 0; i < sizeof on / sizeof on[0]; i++)
        assert_true(cf_switch_is_on(on[i]));
}

TEST(a_huge_time_means_never)
{
    assert_true(cf_seconds_to_ns(2) == 2000000000);
    assert_true(cf_seconds_to_ns(1e30) == UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unknown_variable_draws_one_warning_with_the_nearest_name),
        cmocka_unit_test(an_empty_variable_means_the_default),
        cmocka_unit_test(values_are_parsed),
        cmocka_unit_test(a_bad_value_is_quoted_with_its_variable),
        cmocka_unit_test(the_builder_does_not_read_the_runtimes_variables),
        cmocka_unit_test(a_switch_is_off_only_for_the_listed_words),
        cmocka_unit_test(a_huge_time_means_never),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
