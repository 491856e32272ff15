/* On fatbins made by hand. The tests of whole builds hold the reader against nvcc's. */
#include "tests/unit.h"

#include <stdlib.h>

#include "base/fatbin.h"

enum {
    HEADER = 16,
    ENTRY = 64,
    PAYLOAD = 8,
    SIZE = HEADER + 2 * (ENTRY + PAYLOAD)
};

static void put(unsigned char *at, uint64_t value, unsigned bytes)
{
    for (unsigned i = 0; i < bytes; i++)
        at[i] = (unsigned char)(value >> 8 * i);
}

static void put_entry(unsigned char *at, unsigned kind, unsigned cc, uint64_t flags)
{
    put(at, kind, 2);
    put(at + 4, ENTRY, 4);
    put(at + 8, PAYLOAD, 8);
    put(at + 16, PAYLOAD, 4);
    put(at + 24, 7, 2);
    put(at + 26, 8, 2);
    put(at + 28, cc, 4);
    put(at + 40, flags, 8);
}

/* An "a" cubin in zstd, then "f" PTX 8.7 in the older codec. */
static void put_fatbin(unsigned char *at, unsigned cubin_cc)
{
    put(at, CF_FATBIN_MAGIC, 4);
    put(at + 4, 1, 2);
    put(at + 6, HEADER, 2);
    put(at + 8, SIZE - HEADER, 8);
    put_entry(at + HEADER, 2, cubin_cc, 0x108000);
    put_entry(at + HEADER + ENTRY + PAYLOAD, 1, 100, 0x202000);
}

static cf_status keep(const struct cf_fatbin_entry *entry, void *next)
{
    *(*(struct cf_fatbin_entry **)next)++ = *entry;
    return CF_OK;
}

static cf_status refuse(const struct cf_fatbin_entry *entry, void *calls)
{
    (void)entry;
    ++*(int *)calls;
    return CF_ERROR_REFUSED;
}

TEST(entries_are_described)
{
    unsigned char data[SIZE] = {0};
    struct cf_fatbin_entry entries[2] = {0};
    struct cf_fatbin_entry *next = entries;

    put_fatbin(data, 90);
    assert_int_equal(cf_fatbin_walk(data, SIZE, keep, &next), CF_OK);
    assert_int_equal(entries[0].codec, CF_FATBIN_ZSTD);
    assert_ptr_equal(entries[0].payload, data + HEADER + ENTRY);
    assert_int_equal(entries[0].payload_size, PAYLOAD);
    assert_int_equal(entries[1].codec, CF_FATBIN_LZ4);
    assert_int_equal(entries[1].ptx_version, 87);
}

TEST(fatbins_may_be_padded_apart)
{
    unsigned char data[2 * SIZE + 32] = {0};
    struct cf_target_set targets = {0};
    char text[64];

    put_fatbin(data, 90);
    put_fatbin(data + SIZE + 24, 120);
    assert_int_equal(cf_fatbin_targets(data, sizeof data, &targets), CF_OK);
    cf_target_set_format(&targets, text, sizeof text);
    assert_string_equal(text, "sm_90a sm_120a compute_100f");
}

TEST(a_visitor_can_stop_the_walk)
{
    unsigned char data[SIZE] = {0};
    int calls = 0;

    put_fatbin(data, 90);
    assert_int_equal(cf_fatbin_walk(data, SIZE, refuse, &calls), CF_ERROR_REFUSED);
    assert_int_equal(calls, 1);
}

TEST(a_fatbin_cut_anywhere_is_refused)
{
    unsigned char data[SIZE] = {0};

    put_fatbin(data, 90);
    for (size_t size = 1; size < SIZE; size++) {
        unsigned char *cut = malloc(size);
        struct cf_target_set targets = {0};
        cf_status status = cut ? cf_fatbin_targets(memcpy(cut, data, size), size, &targets) : CF_OK;

        free(cut);
        assert_int_equal(status, CF_ERROR_ARGUMENT);
    }
}

TEST(impossible_sizes_are_refused)
{
    static const unsigned fields[] = {0, 8, HEADER + 4, HEADER + 8, HEADER + 12};

    for (size_t i = 0; i < sizeof fields / sizeof fields[0]; i++) {
        unsigned char data[SIZE] = {0};
        struct cf_target_set targets = {0};

        put_fatbin(data, 90);
        put(data + fields[i], UINT32_MAX, 4);
        assert_int_equal(cf_fatbin_targets(data, SIZE, &targets), CF_ERROR_ARGUMENT);
        assert_contains(cf_last_error(), "damaged");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_are_described),
        cmocka_unit_test(fatbins_may_be_padded_apart),
        cmocka_unit_test(a_visitor_can_stop_the_walk),
        cmocka_unit_test(a_fatbin_cut_anywhere_is_refused),
        cmocka_unit_test(impossible_sizes_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
