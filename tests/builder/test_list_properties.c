/* Random lists from a fixed seed, for every CUDA release in the table. */
#include "tests/builder/scratch.h"

#include "base/cuda_table.h"
#include "base/text.h"
#include "builder/archs/dialect.h"
#include "builder/archs/filter.h"
#include "builder/archs/list.h"

enum {
    ROUNDS = 4000,
    MOST_ITEMS = 7
};

static uint64_t seed = 20240229;

static size_t below(size_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % limit;
}

static const char *random_item(struct cf_arena *memory)
{
    static const char *const names[] = {"Ampere",          "blackwell", "VOLTA",
                                        "Blackwell+Tegra", "all",       "all-major"};
    static const char *const forms[] = {"D",
                                        "D+PTX",
                                        "D +ptx",
                                        "N",
                                        "N+PTX",
                                        "sm_N",
                                        "SMN",
                                        "ccN",
                                        "N-real",
                                        "N-virtual",
                                        "compute_N",
                                        "'D'",
                                        "-gencode arch=compute_N,code=sm_N",
                                        "-gencode=arch=compute_N,code=[sm_N,compute_N]"};
    struct cf_target target = {CF_TARGET_CUBIN, cf_cc_table[below(cf_cc_count)].cc,
                               "\0\0af"[below(4)]};

    if (below(10) == 0)
        return names[below(CF_COUNT_OF(names))];
    if (!cf_target_first_cuda(target))
        target.suffix = '\0';
    return cf_replace(memory,
                      cf_replace(memory, forms[below(CF_COUNT_OF(forms))], "N",
                                 cf_format(memory, "%u%.1s", target.cc, &target.suffix)),
                      "D", cf_format(memory, "%u.%u%.1s", CF_CC_PARTS(target.cc), &target.suffix));
}

/* Every item at least once, in a random order with random separators. */
static const char *random_arrangement(struct cf_arena *memory, const char **items, size_t count)
{
    static const char *const separators[] = {";", ",", " ", "\n", " ; ", ",,\t"};
    struct cf_buffer list = {.arena = memory};

    for (size_t left = count; left > 0; left--) {
        size_t pick = below(left);
        const char *item = items[pick];

        items[pick] = items[left - 1];
        items[left - 1] = item;
        cf_buffer_printf(&list, "%s%s", item, separators[below(CF_COUNT_OF(separators))]);
        if (below(3) == 0)
            cf_buffer_printf(&list, "%s;", items[below(count)]);
    }
    return list.text;
}

static struct cf_selection select_targets(struct cf_arena *memory, const struct cf_filter *filter,
                                          const char *text)
{
    struct cf_selection selection;
    struct cf_arch_list list;

    if (cf_arch_list_parse(memory, text, filter->cuda_cubins, &list) != CF_OK)
        fail_msg("%s: %s", text, cf_last_error());
    cf_filter_apply(memory, filter, &list.targets, &selection);
    return selection;
}

static void expect_same(struct cf_arena *memory, const struct cf_filter *filter, const char *text,
                        const struct cf_target_set *expected)
{
    struct cf_selection selection = select_targets(memory, filter, text);
    const char *found = cf_targets_text(memory, &selection.kept);

    if (strcmp(found, cf_targets_text(memory, expected)) != 0)
        fail_msg("CUDA %u: \"%s\" gives %s, not %s", filter->cuda, text, found,
                 cf_targets_text(memory, expected));
}

static void for_random_lists(void (*check)(struct cf_arena *memory, const struct cf_filter *filter,
                                           const char **items, size_t count))
{
    for (int round = 0; round < ROUNDS; round++) {
        struct cf_arena memory = {0};
        struct cf_target_set cubins;
        struct cf_filter filter = {cf_cuda_table[below(cf_cuda_count)].version, &cubins, "op", {0}};
        const char *items[MOST_ITEMS];
        size_t count = 1 + below(MOST_ITEMS);

        if (below(2))
            filter.limits = (struct cf_op_limits){70 + 10 * (unsigned)below(3), below(2) ? 0 : 103,
                                                  0, below(3) == 0};
        cf_cuda_cubins(filter.cuda, &cubins);
        for (size_t i = 0; i < count; i++)
            items[i] = random_item(&memory);
        check(&memory, &filter, items, count);
        cf_arena_free(&memory);
    }
}

static void check_order(struct cf_arena *memory, const struct cf_filter *filter, const char **items,
                        size_t count)
{
    struct cf_selection first =
        select_targets(memory, filter, random_arrangement(memory, items, count));

    expect_same(memory, filter, random_arrangement(memory, items, count), &first.kept);
}

static size_t printed[CF_DIALECT_TORCH + 1];

static void check_printing(struct cf_arena *memory, const struct cf_filter *filter,
                           const char **items, size_t count)
{
    struct cf_selection first =
        select_targets(memory, filter, random_arrangement(memory, items, count));

    for (enum cf_dialect dialect = CF_DIALECT_TARGETS; dialect <= CF_DIALECT_TORCH; dialect++) {
        const char *text;

        if (first.kept.count == 0 ||
            cf_dialect_format(memory, dialect, &first.kept, &text) != CF_OK)
            continue;
        expect_same(memory, filter, text, &first.kept);
        assert_int_equal(select_targets(memory, filter, text).change_count, 0);
        printed[dialect]++;
    }
}

static void check_buildable(struct cf_arena *memory, const struct cf_filter *filter,
                            const char **items, size_t count)
{
    struct cf_selection selection =
        select_targets(memory, filter, random_arrangement(memory, items, count));

    for (size_t i = 0; i < selection.kept.count; i++) {
        struct cf_target target = selection.kept.items[i];
        struct cf_target cubin = {CF_TARGET_CUBIN, target.cc, target.suffix};
        struct cf_target plain = {CF_TARGET_CUBIN, target.cc, '\0'};

        assert_true(cf_target_set_has(filter->cuda_cubins, cubin));
        assert_true(target.cc >= filter->limits.min_cc);
        assert_true(!filter->limits.max_cc || target.cc <= filter->limits.max_cc);
        assert_true(!filter->limits.needs_a || target.suffix == 'a');
        if (target.kind == CF_TARGET_CUBIN && target.suffix == 'f')
            assert_false(cf_target_set_has(&selection.kept, plain));
    }
}

TEST(order_and_repeats_never_matter)
{
    for_random_lists(check_order);
}

TEST(printing_then_parsing_changes_nothing)
{
    for_random_lists(check_printing);
    for (size_t i = 0; i < CF_COUNT_OF(printed); i++)
        assert_true(printed[i] > ROUNDS / 4);
}

TEST(all_that_is_kept_suits_the_toolkit_and_the_op)
{
    for_random_lists(check_buildable);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_and_repeats_never_matter),
        cmocka_unit_test(printing_then_parsing_changes_nothing),
        cmocka_unit_test(all_that_is_kept_suits_the_toolkit_and_the_op),
    };

    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}
