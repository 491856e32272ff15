/* The CPU reference that judges the kernels, held against known values. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tools/kit/reference.h"

static void short_floats_round_to_nearest_even(void **state)
{
    (void)state;
    assert_int_equal(cf_reference_encode(CF_F16, 1), 0x3c00);
    assert_int_equal(cf_reference_encode(CF_F16, -2.5), 0xc100);
    assert_int_equal(cf_reference_encode(CF_F16, 2049), 0x6800);
    assert_int_equal(cf_reference_encode(CF_F16, 2051), 0x6802);
    assert_int_equal(cf_reference_encode(CF_F16, 65519), 0x7bff);
    assert_int_equal(cf_reference_encode(CF_F16, 65520), 0x7c00);
    assert_int_equal(cf_reference_encode(CF_F16, 0x1p-24), 0x0001);
    assert_int_equal(cf_reference_encode(CF_F16, 0x1p-25), 0x0000);
    assert_int_equal(cf_reference_encode(CF_BF16, 1), 0x3f80);
    assert_int_equal(cf_reference_encode(CF_BF16, 257), 0x4380);
    assert_int_equal(cf_reference_encode(CF_BF16, 259), 0x4382);
}

static void every_short_float_survives_the_round_trip(void **state)
{
    (void)state;
    for (cf_dtype dtype = CF_F16; dtype <= CF_BF16; dtype++) {
        for (uint64_t bits = 0; bits <= 0xffff; bits++) {
            double value = cf_reference_decode(dtype, bits);

            assert_int_equal(cf_reference_encode(dtype, value), isnan(value) ? 0x7fff : bits);
        }
    }
}

enum {
    COUNT = 1000
};

/* Otherwise no test could tell that a kernel sums in another order. */
static void float_sums_are_in_rank_order_and_the_order_shows(void **state)
{
    struct cf_data data = {.dtype = CF_F32, .seed = 3};
    float inputs[3][COUNT];
    float sums[COUNT];
    int reordered = 0;

    (void)state;
    for (int rank = 0; rank < 3; rank++)
        cf_reference_input(&data, rank, COUNT, inputs[rank]);
    cf_reference_reduce(&data, CF_SUM, 3, NULL, 0, COUNT, sums);
    for (int i = 0; i < COUNT; i++) {
        assert_true(sums[i] == inputs[0][i] + inputs[1][i] + inputs[2][i]);
        reordered += sums[i] != inputs[2][i] + inputs[1][i] + inputs[0][i];
    }
    assert_true(reordered > COUNT / 20);
}

static void integers_wrap_before_they_are_averaged(void **state)
{
    struct cf_data data = {.dtype = CF_I8, .seed = 3};
    int8_t inputs[2][COUNT];
    int8_t averages[COUNT];
    int8_t least[COUNT];

    (void)state;
    cf_reference_input(&data, 0, COUNT, inputs[0]);
    cf_reference_input(&data, 1, COUNT, inputs[1]);
    cf_reference_reduce(&data, CF_AVG, 2, NULL, 0, COUNT, averages);
    cf_reference_reduce(&data, CF_MIN, 2, NULL, 0, COUNT, least);
    for (int i = 0; i < COUNT; i++) {
        assert_true(averages[i] == (int8_t)(inputs[0][i] + inputs[1][i]) / 2);
        assert_true(least[i] == (inputs[0][i] < inputs[1][i] ? inputs[0][i] : inputs[1][i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_floats_round_to_nearest_even),
        cmocka_unit_test(every_short_float_survives_the_round_trip),
        cmocka_unit_test(float_sums_are_in_rank_order_and_the_order_shows),
        cmocka_unit_test(integers_wrap_before_they_are_averaged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
