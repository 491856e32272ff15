/* The CPU reference that judges the kernels, held against known values. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/text.h"
#include "tools/kit/workload.h"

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

static void eight_bit_floats_saturate(void **state)
{
    (void)state;
    assert_int_equal(cf_reference_encode(CF_F8_E4M3, 1), 0x38);
    assert_int_equal(cf_reference_encode(CF_F8_E4M3, 0x1p-9), 0x01);
    assert_int_equal(cf_reference_encode(CF_F8_E4M3, 256), 0x78);
    assert_int_equal(cf_reference_encode(CF_F8_E4M3, -1000), 0xfe);
    assert_int_equal(cf_reference_encode(CF_F8_E5M2, 1), 0x3c);
    assert_int_equal(cf_reference_encode(CF_F8_E5M2, INFINITY), 0x7b);
    assert_true(cf_reference_decode(CF_F8_E4M3, 0x7e) == 448);
    assert_true(cf_reference_is_nan(CF_F8_E4M3, 0xff));
    assert_true(cf_reference_decode(CF_F8_E5M2, 0xfc) == -INFINITY);
    assert_true(cf_reference_is_nan(CF_F8_E5M2, 0x7d));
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

#define IN(rank) inputs[rank][i]

static void nodes_are_combined_by_the_fixed_tree(void **state)
{
    static const int alone[] = {0, 1, 2, 3, 4, 5, 6, 7};
    static const int mixed[] = {0, 1, 0, 2, 1, 0, 2, 2};
    struct cf_data data = {.dtype = CF_F32, .seed = 5};
    float inputs[8][COUNT];
    float of[9][COUNT];
    float averages[COUNT];
    int reordered = 0;

    (void)state;
    for (int rank = 0; rank < 8; rank++) {
        cf_reference_input(&data, rank, COUNT, inputs[rank]);
        cf_reference_reduce(&data, CF_SUM, rank + 1, alone, 0, COUNT, of[rank + 1]);
    }
    cf_reference_reduce(&data, CF_AVG, 7, mixed, 0, COUNT, averages);
    for (int i = 0; i < COUNT; i++) {
        float four = (IN(0) + IN(1)) + (IN(2) + IN(3));

        assert_true(of[3][i] == (IN(0) + IN(1)) + IN(2));
        assert_true(of[4][i] == four);
        assert_true(of[5][i] == ((IN(0) + IN(1)) + IN(2)) + (IN(3) + IN(4)));
        assert_true(of[6][i] == four + (IN(4) + IN(5)));
        assert_true(of[7][i] == four + ((IN(4) + IN(5)) + IN(6)));
        assert_true(of[8][i] == four + ((IN(4) + IN(5)) + (IN(6) + IN(7))));
        assert_true(averages[i] ==
                    ((IN(0) + IN(2) + IN(5)) + (IN(1) + IN(4)) + (IN(3) + IN(6))) / 7);
        reordered += of[5][i] != four + IN(4);
    }
    assert_true(reordered > COUNT / 20);
}

static void short_floats_are_rounded_once_across_nodes(void **state)
{
    struct cf_data data = {.dtype = CF_BF16, .seed = 5};
    uint16_t inputs[3][COUNT];
    uint16_t averages[COUNT];

    (void)state;
    for (int rank = 0; rank < 3; rank++)
        cf_reference_input(&data, rank, COUNT, inputs[rank]);
    cf_reference_reduce(&data, CF_AVG, 3, (int[]){0, 0, 1}, 0, COUNT, averages);
    for (int i = 0; i < COUNT; i++) {
        float sum = 0;

        for (int rank = 0; rank < 3; rank++)
            sum += (float)cf_reference_decode(CF_BF16, IN(rank));
        assert_int_equal(averages[i], cf_reference_encode(CF_BF16, sum / 3));
    }
}

static void the_least_is_the_earlier_zero_or_any_nan(void **state)
{
    struct cf_data data = {.dtype = CF_F32, .seed = 5, .specials = true};
    uint32_t inputs[2][COUNT];
    uint32_t least[COUNT];
    int nans = 0;
    int zeros = 0;

    (void)state;
    for (int rank = 0; rank < 2; rank++)
        cf_reference_input(&data, rank, COUNT, inputs[rank]);
    cf_reference_reduce(&data, CF_MIN, 2, (int[]){0, 1}, 0, COUNT, least);
    for (int i = 0; i < COUNT; i++) {
        if (cf_reference_is_nan(CF_F32, IN(0)) || cf_reference_is_nan(CF_F32, IN(1))) {
            assert_int_equal(least[i], 0x7fffffff);
            nans++;
        } else if (IN(0) != IN(1) && (IN(0) | IN(1)) == 0x80000000) {
            assert_int_equal(least[i], IN(0));
            zeros++;
        }
    }
    assert_true(nans > 0 && zeros > 0);
}

static void products_over_many_ranks_stay_finite(void **state)
{
    struct cf_data data = {.dtype = CF_F32, .seed = 5};
    float products[100];

    (void)state;
    cf_reference_reduce(&data, CF_PROD, CF_TEAM_MAX, NULL, 0, CF_COUNT_OF(products), products);
    for (size_t i = 0; i < CF_COUNT_OF(products); i++)
        assert_true(isnormal(products[i]));
}

enum {
    RANKS = 4,
    PERIOD = 16381
};

#define EXPECT(condition) ((condition) ? (void)0 : cf_die("line %d: %s", __LINE__, #condition))

/* A right output of two periods and a little, with no collective to make it. */
static uint32_t *make_output(struct cf_workload *workload, const struct cf_seat *seat)
{
    uint32_t *output;

    *workload = (struct cf_workload){.data = {.dtype = CF_F32, .specials = true},
                                     .count = 2 * PERIOD + 5,
                                     .memory = CF_MEMORY_HOST};
    workload->recv = cf_seat_alloc(seat, workload->count * sizeof *output);
    output = (uint32_t *)workload->recv;
    cf_reference_reduce(&workload->data, CF_SUM, RANKS, (int[]){0, 1, 0, 2}, 0, PERIOD, output);
    for (size_t i = PERIOD; i < workload->count; i++)
        output[i] = output[i - PERIOD];
    return output;
}

static void flip_in_every_period(const struct cf_workload *workload, size_t at, uint32_t bits)
{
    for (; at < workload->count; at += PERIOD)
        ((uint32_t *)workload->recv)[at] ^= bits;
}

static int spoil_outputs(const struct cf_member *member, void *context)
{
    struct cf_workload workload;
    struct cf_seat seat;
    uint32_t *output;
    size_t nan = 0;

    (void)context;
    cf_seat_take(&seat, member, CF_MEMORY_HOST);
    output = make_output(&workload, &seat);
    EXPECT(cf_workload_find_wrong_rank(&workload, &seat) == -1);

    /* On one rank outside its share, on all ranks alike, and in one late element. */
    flip_in_every_period(&workload, 0, member->rank == 2);
    EXPECT(cf_workload_find_wrong_rank(&workload, &seat) == 2);
    flip_in_every_period(&workload, 0, member->rank == 2);
    flip_in_every_period(&workload, PERIOD - 1, 1);
    EXPECT(cf_workload_find_wrong_rank(&workload, &seat) == 0);
    EXPECT(strstr(cf_failure(), "element 16380 of recv"));
    flip_in_every_period(&workload, PERIOD - 1, 1);
    flip_in_every_period(&workload, workload.count - 2, member->rank == 3);
    EXPECT(cf_workload_find_wrong_rank(&workload, &seat) == 3);
    flip_in_every_period(&workload, workload.count - 2, member->rank == 3);

    while (!cf_reference_is_nan(CF_F32, output[nan]))
        nan++;
    output[nan] ^= member->rank == 1;
    EXPECT(cf_workload_find_wrong_rank(&workload, &seat) == -1);
    workload.canonical_nan = true;
    EXPECT(cf_workload_find_wrong_rank(&workload, &seat) == 1);
    cf_seat_free(&seat, workload.recv);
    cf_seat_leave(&seat);
    return 0;
}

static void ranks_that_share_the_check_miss_no_wrong_bit(void **state)
{
    static const int nodes[RANKS] = {7, 3, 7, 0};

    (void)state;
    assert_int_equal(cf_team_run_placed(RANKS, false, nodes, spoil_outputs, NULL), 0);
    assert_int_equal(cf_team_run_placed(RANKS, true, nodes, spoil_outputs, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_floats_round_to_nearest_even),
        cmocka_unit_test(eight_bit_floats_saturate),
        cmocka_unit_test(every_short_float_survives_the_round_trip),
        cmocka_unit_test(float_sums_are_in_rank_order_and_the_order_shows),
        cmocka_unit_test(integers_wrap_before_they_are_averaged),
        cmocka_unit_test(nodes_are_combined_by_the_fixed_tree),
        cmocka_unit_test(short_floats_are_rounded_once_across_nodes),
        cmocka_unit_test(the_least_is_the_earlier_zero_or_any_nan),
        cmocka_unit_test(products_over_many_ranks_stay_finite),
        cmocka_unit_test(ranks_that_share_the_check_miss_no_wrong_bit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
