#include "tests/unit.h"

#include "base/cuda_table.h"
#include "base/text.h"

static bool builds(unsigned version, unsigned cc, char suffix)
{
    struct cf_target_set cubins;

    cf_cuda_cubins(version, &cubins);
    return cf_target_set_has(&cubins, (struct cf_target){CF_TARGET_CUBIN, cc, suffix});
}

TEST(the_tables_ascend)
{
    for (size_t i = 1; i < cf_cc_count; i++)
        assert_true(cf_cc_table[i - 1].cc < cf_cc_table[i].cc);
    for (size_t i = 1; i < cf_cuda_count; i++)
        assert_true(cf_cuda_table[i - 1].version < cf_cuda_table[i].version);
}

TEST(a_target_is_built_from_its_first_release_to_its_last)
{
    assert_true(builds(CF_CUDA(11, 8), 35, 0) && !builds(CF_CUDA(12, 0), 35, 0));
    assert_true(builds(CF_CUDA(12, 9), 70, 0) && !builds(CF_CUDA(13, 0), 70, 0));
    assert_true(builds(CF_CUDA(11, 1), 86, 0) && !builds(CF_CUDA(11, 0), 86, 0));
    assert_true(builds(CF_CUDA(12, 0), 90, 'a') && !builds(CF_CUDA(11, 8), 90, 'a'));
    assert_true(builds(CF_CUDA(12, 9), 100, 'f') && !builds(CF_CUDA(12, 8), 100, 'f'));
    assert_false(builds(CF_CUDA(13, 0), 90, 'f'));
}

TEST(cubins_need_the_first_driver_of_their_major)
{
    assert_int_equal(cf_cuda_min_driver(CF_CUDA(11, 8)), 450);
    assert_int_equal(cf_cuda_min_driver(CF_CUDA(12, 9)), 525);
    assert_int_equal(cf_cuda_min_driver(CF_CUDA(13, 2)), 580);
    assert_true(cf_cuda_min_driver(CF_CUDA(14, 0)) >= 595);
}

TEST(versions_are_read_with_or_without_a_patch)
{
    static const char *const bad[] = {"", "12", "12.", ".9", "12.9.", "12.9x", "v12.9", "0.1"};
    unsigned version;

    assert_true(cf_cuda_parse("12.9", &version) && version == 12090);
    assert_true(cf_cuda_parse("13.0.88", &version) && version == 13000);
    for (size_t i = 0; i < CF_COUNT_OF(bad); i++)
        assert_false(cf_cuda_parse(bad[i], &version));
}

TEST(one_cc_is_read_in_its_usual_spellings)
{
    static const char *const good[] = {"9.0", "9", "90", "sm_90", "SM90"};
    static const char *const bad[] = {"", "9.", "9.00", "9.0a", "90.0", "2.0", "sm_", "1000"};
    unsigned cc;

    for (size_t i = 0; i < CF_COUNT_OF(good); i++)
        assert_true(cf_cc_parse(good[i], &cc) && cc == 90);
    assert_true(cf_cc_parse("12", &cc) && cc == 120);
    for (size_t i = 0; i < CF_COUNT_OF(bad); i++)
        assert_false(cf_cc_parse(bad[i], &cc));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tables_ascend),
        cmocka_unit_test(a_target_is_built_from_its_first_release_to_its_last),
        cmocka_unit_test(cubins_need_the_first_driver_of_their_major),
        cmocka_unit_test(versions_are_read_with_or_without_a_patch),
        cmocka_unit_test(one_cc_is_read_in_its_usual_spellings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
