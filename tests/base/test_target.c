#include "tests/unit.h"

#include "base/target.h"
#include "base/text.h"

#define SM(cc, suffix) ((struct cf_target){CF_TARGET_CUBIN, cc, suffix})
#define PTX(cc, suffix) ((struct cf_target){CF_TARGET_PTX, cc, suffix})

static const char *gpus_for(struct cf_target target)
{
    static const unsigned gpus[] = {70,  72,  75,  80,  86,  87,  89, 90,
                                    100, 101, 103, 107, 110, 120, 121};
    static char text[128];

    text[0] = '\0';
    for (size_t i = 0; i < CF_COUNT_OF(gpus); i++)
        if (cf_target_runs_on(target, gpus[i]))
            cf_text_append(text, sizeof text, "%s%u", *text ? " " : "", gpus[i]);
    return text;
}

TEST(a_cubin_runs_upward_within_its_major_but_not_on_tegra)
{
    assert_string_equal(gpus_for(SM(70, 0)), "70 75");
    assert_string_equal(gpus_for(SM(80, 0)), "80 86 89");
    assert_string_equal(gpus_for(SM(89, 0)), "89");
    assert_string_equal(gpus_for(SM(100, 0)), "100 103 107");
}

TEST(a_tegra_cubin_runs_on_its_own_chip_under_either_name)
{
    assert_string_equal(gpus_for(SM(87, 0)), "87");
    assert_string_equal(gpus_for(SM(101, 0)), "101 110");
    assert_string_equal(gpus_for(SM(110, 'a')), "101 110");
}

TEST(plain_ptx_runs_on_all_that_is_newer)
{
    assert_string_equal(gpus_for(PTX(89, 0)), "89 90 100 101 103 107 110 120 121");
}

TEST(suffixes_narrow_cubins_and_ptx_alike)
{
    assert_string_equal(gpus_for(SM(90, 'a')), "90");
    assert_string_equal(gpus_for(PTX(100, 'a')), "100");
    assert_string_equal(gpus_for(SM(100, 'f')), "100 103 107");
    assert_string_equal(gpus_for(PTX(100, 'f')), "100 103 107");
    assert_string_equal(gpus_for(SM(120, 'f')), "120 121");
}

TEST(a_set_is_sorted_and_has_no_repeats)
{
    const struct cf_target targets[] = {PTX(90, 0), SM(100, 0), SM(90, 'a'), SM(90, 0), PTX(90, 0)};
    struct cf_target_set set = {0};
    char text[64];

    for (size_t i = 0; i < CF_COUNT_OF(targets); i++)
        assert_true(cf_target_set_add(&set, targets[i]));
    cf_target_set_format(&set, text, sizeof text);
    assert_string_equal(text, "sm_90 sm_90a sm_100 compute_90");
    assert_true(cf_target_set_has(&set, SM(90, 'a')));
    assert_false(cf_target_set_has(&set, PTX(90, 'a')));
}

TEST(a_full_set_takes_only_what_it_has)
{
    struct cf_target_set set = {0};

    for (unsigned cc = 0; cc < CF_TARGET_SET_MAX; cc++)
        assert_true(cf_target_set_add(&set, SM(cc, 0)));
    assert_true(cf_target_set_add(&set, SM(5, 0)));
    assert_false(cf_target_set_add(&set, PTX(5, 0)));
}

TEST(the_best_is_the_newest_cubin_and_else_the_newest_ptx)
{
    const struct cf_target_set set = {4, {SM(80, 0), SM(86, 0), PTX(80, 0), PTX(86, 0)}};

    assert_ptr_equal(cf_target_set_best(&set, 80), &set.items[0]);
    assert_ptr_equal(cf_target_set_best(&set, 89), &set.items[1]);
    assert_ptr_equal(cf_target_set_best(&set, 90), &set.items[3]);
    assert_null(cf_target_set_best(&set, 75));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cubin_runs_upward_within_its_major_but_not_on_tegra),
        cmocka_unit_test(a_tegra_cubin_runs_on_its_own_chip_under_either_name),
        cmocka_unit_test(plain_ptx_runs_on_all_that_is_newer),
        cmocka_unit_test(suffixes_narrow_cubins_and_ptx_alike),
        cmocka_unit_test(a_set_is_sorted_and_has_no_repeats),
        cmocka_unit_test(a_full_set_takes_only_what_it_has),
        cmocka_unit_test(the_best_is_the_newest_cubin_and_else_the_newest_ptx),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
