/* The choice of a switch point, on made-up curves. */
#include "tests/unit.h"
#include "tools/bench/crossover.h"

enum {
    SIZES = 10
};

static const double flat[SIZES] = {10, 10, 10, 10, 10, 10, 10, 10, 10, 10};
static const double rising[SIZES] = {4, 5, 6, 7, 8, 9, 12, 16, 24, 40};

static void the_cut_is_where_the_curves_cross(void **state)
{
    (void)state;
    assert_int_equal(cf_crossover(rising, flat, SIZES), 6);
}

static void one_algorithm_may_take_all_sizes(void **state)
{
    (void)state;
    assert_int_equal(cf_crossover(rising, flat, 5), 5);
    assert_int_equal(cf_crossover(flat, rising, 5), 0);
}

static void a_disturbed_size_does_not_move_it(void **state)
{
    static const double slow_small[SIZES] = {4, 5, 6000, 7, 8, 9, 12, 16, 24, 40};
    static const double slow_large[SIZES] = {10, 10, 10, 10, 10, 10, 10, 10, 9000, 10};

    (void)state;
    assert_int_equal(cf_crossover(slow_small, flat, SIZES), 6);
    assert_int_equal(cf_crossover(rising, slow_large, SIZES), 6);
}

static void near_ties_count_for_little(void **state)
{
    static const double wavering[SIZES] = {5, 5, 14, 9.9, 9.9, 9.9, 14, 20, 30, 40};

    (void)state;
    assert_int_equal(cf_crossover(wavering, flat, SIZES), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cut_is_where_the_curves_cross),
        cmocka_unit_test(one_algorithm_may_take_all_sizes),
        cmocka_unit_test(a_disturbed_size_does_not_move_it),
        cmocka_unit_test(near_ties_count_for_little),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
