#include "tests/builder/scratch.h"

#include "builder/cmake/check.h"

#define PTX_HEAD ".version 9.0\n.target sm_90\n\n"

static cf_status check_ptx(const char *text)
{
    return cf_check_ptx(&arena, "tiny", scratch_file("compute_90.ptx", text));
}

TEST(whole_ptx_with_a_kernel_passes)
{
    assert_int_equal(check_ptx(PTX_HEAD ".visible .entry k()\n{\n\tret;\n\n}\n"), CF_OK);
}

TEST(ptx_without_a_kernel_names_the_op_and_the_target)
{
    assert_int_equal(check_ptx(PTX_HEAD), CF_ERROR_UNSUPPORTED);
    assert_contains(cf_last_error(), "tiny holds no kernel for compute_90");
}

TEST(ptx_that_ends_inside_a_kernel_is_cut_short)
{
    assert_int_equal(check_ptx(""), CF_ERROR_SYSTEM);
    assert_int_equal(check_ptx(PTX_HEAD ".visible .entry k()\n{\n\tre"), CF_ERROR_SYSTEM);
    assert_int_equal(check_ptx(PTX_HEAD ".visible .entry k()\n{\n\tret;\n"), CF_ERROR_SYSTEM);
    assert_int_equal(check_ptx(PTX_HEAD ".entry a()\n{\n}\n.entry b(\n"), CF_ERROR_SYSTEM);
}

TEST(a_library_must_hold_all_of_the_fatbin)
{
    const char *library = scratch_file("library", "..code..");

    assert_int_equal(cf_check_embedded(&arena, library, scratch_file("new", "code")), CF_OK);
    assert_int_equal(cf_check_embedded(&arena, library, scratch_file("old", "coda")),
                     CF_ERROR_SYSTEM);
}

TEST(half_a_header_is_no_cubin_or_fatbin)
{
    assert_int_equal(cf_check_cubin(&arena, NULL, scratch_file("cubin", "\177ELF")),
                     CF_ERROR_SYSTEM);
    assert_int_equal(cf_check_fatbin(&arena, scratch_file("fatbin", "\x50\xED\x55\xBA"), ""),
                     CF_ERROR_SYSTEM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_ptx_with_a_kernel_passes),
        cmocka_unit_test(ptx_without_a_kernel_names_the_op_and_the_target),
        cmocka_unit_test(ptx_that_ends_inside_a_kernel_is_cut_short),
        cmocka_unit_test(a_library_must_hold_all_of_the_fatbin),
        cmocka_unit_test(half_a_header_is_no_cubin_or_fatbin),
    };

    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
