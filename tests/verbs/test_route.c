/* The path between two ports, from made-up GID tables. */
#include <stdio.h>

#include "runtime/net/verbs/ports.h"
#include "tests/verbs/tree.h"

static struct cf_ib_port port_of(const char *device, struct cf_ib_address address)
{
    struct cf_ib_port port = {.number = 1, .gid_table_length = 256, .address = address};

    snprintf(port.device, sizeof port.device, "%s", device);
    cf_ib_gids_read(&port, tree, -1);
    return port;
}

/* As Linux lays the table out: each address for version 1, and then for version 2. */
static struct cf_ib_port roce(const char *device, const char *addresses)
{
    char words[512];
    char *rest;
    int index = 0;

    snprintf(words, sizeof words, "%s", addresses);
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        char gid[64];

        snprintf(gid, sizeof gid, "%s%s", strchr(word, '.') ? "::ffff:" : "", word);
        tree_gid(device, index++, "IB/RoCE v1", gid);
        tree_gid(device, index++, "RoCE v2", gid);
    }
    return port_of(device, (struct cf_ib_address){.is_roce = true, .mtu = IBV_MTU_1024});
}

static struct cf_ib_port infiniband(const char *device, uint16_t lid, const char *gid)
{
    tree_gid(device, 0, "IB/RoCE v1", gid);
    return port_of(device, (struct cf_ib_address){.lid = lid, .mtu = IBV_MTU_4096});
}

static struct cf_ib_route route(const struct cf_ib_port *from, const struct cf_ib_port *to,
                                bool leads)
{
    struct cf_ib_route found;

    assert_int_equal(cf_ib_route_find(from, &to->address, leads, &found), CF_OK);
    assert_int_equal(found.path.port_num, from->number);
    return found;
}

static void expect_target(const struct cf_ib_route *found, const struct cf_ib_port *to, int index)
{
    struct cf_ib_port only = *to;

    cf_ib_gids_read(&only, tree, index);
    assert_int_equal(only.address.gid_count, 1);
    assert_true(found->path.is_global && found->path.grh.hop_limit > 1);
    assert_memory_equal(found->path.grh.dgid.raw, only.address.gids[0].raw, 16);
}

static void expect_pair(struct cf_ib_port a, struct cf_ib_port b, int index_a, int index_b)
{
    struct cf_ib_route there = route(&a, &b, true);
    struct cf_ib_route back = route(&b, &a, false);

    assert_int_equal(there.path.grh.sgid_index, index_a);
    assert_int_equal(back.path.grh.sgid_index, index_b);
    expect_target(&there, &b, index_b);
    expect_target(&back, &a, index_a);
}

TEST(roce_takes_the_best_kind_of_address_that_both_have)
{
    struct cf_ib_port all = roce("all", "fe80::1 169.254.0.1 fd00::1 10.0.0.1");

    expect_pair(all, roce("a", "10.9.0.2 fe80::2 fd00::2"), 7, 1);
    expect_pair(all, roce("b", "fe80::2 169.254.0.2 fd00::2"), 5, 5);
    expect_pair(all, roce("c", "169.254.0.2 fe80::2"), 1, 3);
}

TEST(roce_takes_two_addresses_of_one_subnet)
{
    expect_pair(roce("a", "192.168.0.1 10.1.0.1"), roce("b", "10.2.0.2 10.1.0.2"), 3, 3);
}

TEST(both_ends_break_a_tie_alike)
{
    expect_pair(roce("a", "10.1.0.1 10.2.0.1"), roce("b", "10.2.0.2 10.1.0.2"), 1, 3);
}

TEST(a_long_table_keeps_its_routable_address)
{
    expect_pair(roce("a", "fe80::1 fe80::2 fe80::3 fe80::4 fe80::5 fe80::6 fe80::7 fe80::8 "
                          "fe80::9 10.0.0.1"),
                roce("b", "fe80::a 10.0.0.2"), 19, 3);
}

TEST(roce_with_no_common_family_names_both_tables)
{
    struct cf_ib_port a = roce("a", "10.0.0.1");
    struct cf_ib_port b = roce("b", "fd00::2");
    struct cf_ib_route found;

    assert_int_equal(cf_ib_route_find(&a, &b.address, true, &found), CF_ERROR_UNSUPPORTED);
    assert_contains(cf_last_error(), "1 (10.0.0.1) here, 1 (fd00::2) there");
}

TEST(infiniband_goes_by_lid_within_a_subnet)
{
    struct cf_ib_port a = infiniband("a", 7, "fe80::2:c903:0:1");
    struct cf_ib_port b = infiniband("b", 300, "fe80::2:c903:0:2");

    assert_int_equal(route(&a, &b, true).path.dlid, 300);
    assert_int_equal(route(&b, &a, false).path.dlid, 7);
    assert_false(route(&a, &b, true).path.is_global);
}

TEST(infiniband_adds_a_global_header_where_it_must)
{
    struct cf_ib_port a = infiniband("a", 7, "fe80::2:c903:0:1");
    struct cf_ib_port b = infiniband("b", 8, "fe80::2:c903:0:2");
    struct cf_ib_port abroad = infiniband("c", 9, "fec0:0:0:1:2:c903:0:3");
    struct cf_ib_route found;

    expect_pair(a, abroad, 0, 0);
    assert_int_equal(route(&a, &abroad, true).path.dlid, 9);
    b.address.needs_grh = true;
    expect_pair(a, b, 0, 0);
    a = infiniband("unset", 7, "fe80::");
    assert_int_equal(cf_ib_route_find(&a, &b.address, true, &found), CF_ERROR_UNSUPPORTED);
}

TEST(the_smaller_mtu_counts)
{
    struct cf_ib_port a = infiniband("a", 1, "fe80::1");
    struct cf_ib_port b = infiniband("b", 2, "fe80::2");

    b.address.mtu = IBV_MTU_2048;
    assert_int_equal(route(&a, &b, true).mtu, IBV_MTU_2048);
    assert_int_equal(route(&b, &a, false).mtu, IBV_MTU_2048);
}

TEST(a_peers_address_is_checked)
{
    struct cf_ib_port a = roce("a", "10.0.0.1");
    struct cf_ib_address wrong[] = {a.address, a.address, a.address, a.address};
    struct cf_ib_route found;

    wrong[0].gid_count = CF_IB_MAX_GIDS + 1;
    wrong[1].mtu = 0;
    wrong[2].mtu = IBV_MTU_4096 + 1;
    wrong[3].is_roce = false;
    for (size_t i = 0; i < CF_COUNT_OF(wrong); i++)
        assert_int_equal(cf_ib_route_find(&a, &wrong[i], true, &found), CF_ERROR_MISMATCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TREE_TEST(roce_takes_the_best_kind_of_address_that_both_have),
        TREE_TEST(roce_takes_two_addresses_of_one_subnet),
        TREE_TEST(both_ends_break_a_tie_alike),
        TREE_TEST(a_long_table_keeps_its_routable_address),
        TREE_TEST(roce_with_no_common_family_names_both_tables),
        TREE_TEST(infiniband_goes_by_lid_within_a_subnet),
        TREE_TEST(infiniband_adds_a_global_header_where_it_must),
        TREE_TEST(the_smaller_mtu_counts),
        TREE_TEST(a_peers_address_is_checked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
