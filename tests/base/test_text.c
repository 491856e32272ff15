#include "tests/unit.h"

#include "base/bytes.h"
#include "base/text.h"

TEST(append_cuts_at_the_capacity)
{
    char text[8] = "ab";

    cf_text_append(text, sizeof text, "%d", 12);
    assert_string_equal(text, "ab12");
    cf_text_append(text, sizeof text, "cdefgh");
    cf_text_append(text, sizeof text, "more");
    assert_string_equal(text, "ab12cde");
}

TEST(distance_counts_edits_and_ignores_case)
{
    assert_int_equal(cf_text_distance("Hopper", "hOPPER"), 0);
    assert_int_equal(cf_text_distance("hoper", "Hopper"), 1);
    assert_int_equal(cf_text_distance("kitten", "sitting"), 3);
    assert_int_equal(cf_text_distance("", "abc"), 3);
    assert_int_equal(cf_text_distance("abc", ""), 3);
}

TEST(distance_takes_words_of_any_length)
{
    char word[200] = "";

    memset(word, 'a', sizeof word - 1);
    assert_int_equal(cf_text_distance(word, ""), 63);
    assert_int_equal(cf_text_distance(word, word), 0);
}

TEST(numbers_are_plain_digits)
{
    static const char *const bad[] = {"",   "-1",  "+1",  " 1",
                                      "1 ", "1.0", "0x1", "18446744073709551616"};
    uint64_t number;

    assert_true(cf_text_to_number("18446744073709551615", &number));
    assert_true(number == UINT64_MAX);
    for (size_t i = 0; i < CF_COUNT_OF(bad); i++)
        assert_false(cf_text_to_number(bad[i], &number));
}

TEST(sizes_take_binary_units)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"8", 8},      {"8B", 8},           {"1k", 1024},
                {"2KB", 2048}, {"256MiB", 1 << 28}, {"8G", 1ULL << 33}};
    static const char *const bad[] = {"", "K", "1T", "1KK", "1Ki", "1.5M", "17179869184G"};
    uint64_t bytes;

    for (size_t i = 0; i < CF_COUNT_OF(good); i++) {
        assert_true(cf_text_to_bytes(good[i].text, &bytes));
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < CF_COUNT_OF(bad); i++)
        assert_false(cf_text_to_bytes(bad[i], &bytes));
}

TEST(fields_are_little_endian_at_any_alignment)
{
    const unsigned char bytes[] = {0, 0x01, 0x82, 0x03, 0x84, 0x05, 0x06, 0x07, 0x88};

    assert_int_equal(cf_read_u16(bytes + 1), 0x8201);
    assert_int_equal(cf_read_u32(bytes + 1), 0x84038201);
    assert_true(cf_read_u64(bytes + 1) == 0x8807060584038201);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(append_cuts_at_the_capacity),
        cmocka_unit_test(distance_counts_edits_and_ignores_case),
        cmocka_unit_test(distance_takes_words_of_any_length),
        cmocka_unit_test(numbers_are_plain_digits),
        cmocka_unit_test(sizes_take_binary_units),
        cmocka_unit_test(fields_are_little_endian_at_any_alignment),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
