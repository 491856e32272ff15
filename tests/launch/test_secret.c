/* The id and the port that follow from COLLFORGE_SECRET and the job. */
#include <stdio.h>

#include "runtime/launch/notice.h"
#include "runtime/launch/secret.h"
#include "runtime/launch/sha256.h"
#include "tests/unit.h"

#define SECRET "0123456789abcdef"

enum {
    LENGTHS = 200
};

static void assert_hash(const void *data, size_t size, const char *expected)
{
    unsigned char digest[CF_SHA256_BYTES];
    char text[2 * CF_SHA256_BYTES + 1];

    cf_sha256(data, size, digest);
    cf_hex_write(digest, sizeof digest, text);
    assert_string_equal(text, expected);
}

/* The expected values are from Python's hashlib and hmac. */
TEST(hashes_are_right_at_every_length)
{
    unsigned char bytes[LENGTHS];
    unsigned char digests[LENGTHS][CF_SHA256_BYTES];

    assert_hash("abc", 3, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    for (size_t i = 0; i < LENGTHS; i++) {
        bytes[i] = (unsigned char)i;
        cf_sha256(bytes, i, digests[i]);
    }
    assert_hash(digests, sizeof digests,
                "ba7b0fcea7d10c06b855b43d2b4dce1e3e842fff6be0acefb0faf4f2dd05bb47");
    for (size_t i = 0; i < LENGTHS; i++)
        cf_hmac_sha256(bytes, i, "job", 3, digests[i]);
    assert_hash(digests, sizeof digests,
                "4ceae7516b14d394eab98a56df8e987553dbcf3e8498ef720587d36bad3d3368");
}

static struct cf_id id_of(const char *secret, const char *key)
{
    struct cf_launch launch = {.one_node = true};
    struct cf_id id;

    snprintf(launch.key, sizeof launch.key, "%s", key);
    assert_int_equal(cf_secret_id(&launch, &(struct cf_settings){.secret = secret}, &id), CF_OK);
    return id;
}

TEST(name_and_secret_follow_from_both_secret_and_job)
{
    struct cf_id id = id_of(SECRET, "job 1");
    struct cf_id again = id_of(SECRET, "job 1");
    struct cf_id others[] = {id_of(SECRET, "job 2"), id_of(SECRET "0", "job 1")};

    assert_memory_equal(id.name, again.name, sizeof id.name);
    assert_memory_equal(id.secret, again.secret, sizeof id.secret);
    assert_null(memmem(id.secret, sizeof id.secret, id.name, sizeof id.name));
    for (size_t i = 0; i < 2; i++) {
        assert_memory_not_equal(id.name, others[i].name, sizeof id.name);
        assert_memory_not_equal(id.secret, others[i].secret, sizeof id.secret);
    }
}

TEST(a_short_secret_or_no_host_is_refused)
{
    struct cf_launch launch = {.key = "job"};
    struct cf_id id;

    assert_int_equal(cf_secret_id(&launch, &(struct cf_settings){.secret = &SECRET[1]}, &id),
                     CF_ERROR_ARGUMENT);
    assert_contains(cf_last_error(), "at least 16");
    assert_int_equal(cf_secret_id(&launch, &(struct cf_settings){.secret = SECRET}, &id),
                     CF_ERROR_ARGUMENT);
    assert_contains(cf_last_error(), "set MASTER_ADDR");
}

TEST(the_port_follows_from_the_job_and_is_never_master_port)
{
    struct cf_launch launch = {.key = "job 1"};
    struct cf_settings settings = {0};
    unsigned first;
    unsigned port;

    assert_int_equal(cf_secret_port(&launch, &settings, &first), CF_OK);
    assert_in_range(first, 20000, 29000);
    assert_int_equal(cf_secret_port(&(struct cf_launch){.key = "job 2"}, &settings, &port), CF_OK);
    assert_int_not_equal(port, first);
    launch.master_port = (int)first;
    assert_int_equal(cf_secret_port(&launch, &settings, &port), CF_OK);
    assert_int_not_equal(port, first);

    settings.port = 4000;
    assert_int_equal(cf_secret_port(&launch, &settings, &port), CF_OK);
    assert_int_equal(port, 4000);
    settings.port = first;
    assert_int_equal(cf_secret_port(&launch, &settings, &port), CF_ERROR_ARGUMENT);
    assert_contains(cf_last_error(), "MASTER_PORT");
    settings.port = 65536;
    assert_int_equal(cf_secret_port(&launch, &settings, &port), CF_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_are_right_at_every_length),
        cmocka_unit_test(name_and_secret_follow_from_both_secret_and_job),
        cmocka_unit_test(a_short_secret_or_no_host_is_refused),
        cmocka_unit_test(the_port_follows_from_the_job_and_is_never_master_port),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
