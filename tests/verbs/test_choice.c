/* Which port a rank takes, on made-up nodes. */
#include <stdio.h>

#include "runtime/net/verbs/ports.h"
#include "tests/verbs/tree.h"

/* Two sockets. The first has two host bridges, and under one of those two switches. */
#define SWITCH_A "devices/pci0000:17/0000:17:01.0/0000:18:00.0/"
#define SWITCH_B "devices/pci0000:17/0000:17:02.0/0000:28:00.0/"
#define BRIDGE_C "devices/pci0000:3a/0000:3a:00.0/"
#define SOCKET_1 "devices/pci0000:85/0000:85:00.0/"

static struct cf_ib_ports ports;

static void add_pci(const char *path, int socket)
{
    tree_write(socket ? "1" : "0", "%s/numa_node", path);
    tree_write(socket ? "4-7,12,14-15" : "0-3,8-11", "%s/local_cpulist", path);
    tree_link(path, "bus/pci/devices/%s", strrchr(path, '/') + 1);
}

static struct cf_ib_port *add_port(const char *device, unsigned number)
{
    struct cf_ib_port *port = &ports.at[ports.count++];

    *port = (struct cf_ib_port){.number = number, .gid_table_length = 16};
    snprintf(port->device, sizeof port->device, "%s", device);
    return port;
}

static void add_adapter(const char *device, const char *path, int socket)
{
    add_pci(path, socket);
    tree_link(path, "class/infiniband/%s/device", device);
    add_port(device, 1);
}

static void add_roce(const char *device, const char *type)
{
    add_port(device, 1)->address.is_roce = true;
    tree_gid(device, 3, type, "0000:0000:0000:0000:0000:ffff:0a00:0001");
}

static int start(void **state)
{
    ports.count = 0;
    return tree_create(state);
}

static cf_status narrow(const char *list, const char *gid_index)
{
    return cf_ib_ports_narrow(&ports, tree,
                              &(struct cf_settings){.ib_device = list, .ib_gid_index = gid_index});
}

static void expect_left(const char *list, const char *expected)
{
    struct cf_ib_ports all = ports;
    char names[256] = "";

    assert_int_equal(narrow(list, NULL), CF_OK);
    for (int i = 0; i < ports.count; i++)
        cf_text_append(names, sizeof names, "%s%s:%u", i ? " " : "", ports.at[i].device,
                       ports.at[i].number);
    assert_string_equal(names, expected);
    ports = all;
}

/* A seat is a GPU's bus id, a CPU's number, "*" for any CPU, or "-" for a rank without links. */
static struct cf_ib_near near_to(const char *word)
{
    struct cf_ib_seat seat = {.gpu_bus_id = strchr(word, ':') ? word : NULL};
    uint64_t only;
    bool is_bound = cf_text_to_number(word, &only);

    for (uint64_t cpu = 0; cpu < 16; cpu++)
        if (!is_bound || cpu == only)
            CPU_SET(cpu, &seat.cpus);
    return *word == '-' ? (struct cf_ib_near){0} : cf_ib_ports_near(&ports, tree, &seat);
}

/* Each rank decides as at init: from its own entry and those before it. */
static void expect_taken(const char *seats, const char *expected)
{
    struct cf_ib_near told[16];
    struct cf_ib_near heard[16];
    char names[256] = "";
    char words[256];
    char *rest;
    int count = 0;

    snprintf(words, sizeof words, "%s", seats);
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        told[count++] = near_to(word);
        memcpy(heard, told, (size_t)count * sizeof *told);
        cf_text_append(names, sizeof names, "%s%s", count > 1 ? " " : "",
                       *word == '-' ? "-" : cf_ib_ports_share(&ports, heard, count)->device);
    }
    assert_string_equal(names, expected);
}

TEST(a_gpu_takes_the_port_with_the_shortest_pci_path)
{
    add_pci(SWITCH_A "0000:19:00.0/0000:1a:00.0", 0);
    add_adapter("far", SOCKET_1 "0000:86:00.0", 1);
    add_adapter("socket", BRIDGE_C "0000:3b:00.0", 0);
    expect_taken("0000:1A:00.0", "socket");
    add_adapter("bridge", SWITCH_B "0000:29:00.0/0000:2a:00.0", 0);
    expect_taken("0000:1A:00.0", "bridge");
    add_adapter("switch", SWITCH_A "0000:19:01.0/0000:1b:00.0", 0);
    expect_taken("0000:1A:00.0 0000:1A:00.0", "switch switch");
}

TEST(host_bridges_with_like_names_are_not_one)
{
    add_pci("devices/pci0000:10/0000:10:00.0", 0);
    add_adapter("other", "devices/pci0000:11/0000:11:00.0", 1);
    add_adapter("same", "devices/pci0000:90/0000:90:00.0", 0);
    expect_taken("0000:10:00.0", "same");
}

static void add_two_per_socket(void)
{
    add_adapter("a", BRIDGE_C "0000:3b:00.0", 0);
    add_adapter("b", BRIDGE_C "0000:3b:00.1", 0);
    add_adapter("c", SOCKET_1 "0000:86:00.0", 1);
    add_adapter("d", SOCKET_1 "0000:86:00.1", 1);
}

TEST(ranks_spread_over_the_ports_of_their_numa_node)
{
    add_two_per_socket();
    expect_taken("0 1 4 5", "a b c d");
    expect_taken("0 12 11 15 2 7", "a c b d a c");
    expect_taken("- 4 - 5 - 6", "- c - d - c");
}

TEST(ranks_of_no_known_place_take_turns)
{
    add_two_per_socket();
    expect_taken("* * * * * *", "a b c d a b");
    expect_taken("13 0000:EE:00.0 13", "a b c");
    ports.count = 0;
    add_port("rxe0", 1);
    add_port("rxe1", 1);
    expect_taken("* - * *", "rxe0 - rxe1 rxe0");
}

TEST(ranks_that_see_different_ports_still_spread)
{
    struct cf_ib_near ranks[2];

    add_port("b", 1);
    ranks[0] = near_to("*");
    add_port("c", 1);
    ranks[1] = near_to("*");
    assert_string_equal(cf_ib_ports_share(&ports, ranks, 2)->device, "c");
}

TEST(the_list_names_adapters_or_ports)
{
    add_port("mlx5_10", 1);
    add_port("mlx5_2", 1);
    add_port("mlx5_1", 2);
    add_port("mlx5_1", 1);
    expect_left(NULL, "mlx5_1:1 mlx5_1:2 mlx5_2:1 mlx5_10:1");
    expect_left("mlx5_1", "mlx5_1:1 mlx5_1:2");
    expect_left(",mlx5_10, mlx5_1:2,elsewhere,", "mlx5_1:2 mlx5_10:1");
}

TEST(a_list_that_matches_nothing_gets_the_valid_names)
{
    static const char *const lists[] = {"mlx5", "mlx5_0:2", "mlx5_0:", "mlx5_0:11", ","};

    add_port("mlx5_0", 1);
    add_port("mlx5_1", 1)->flaw = "is down";
    for (size_t i = 0; i < CF_COUNT_OF(lists); i++) {
        assert_int_equal(narrow(lists[i], NULL), CF_ERROR_ARGUMENT);
        assert_contains(cf_last_error(), "it has mlx5_0:1, mlx5_1:1 is down");
    }
}

TEST(infiniband_goes_before_roce_unless_it_is_down_or_not_listed)
{
    add_roce("eth", "RoCE v2");
    add_port("ib", 1);
    expect_left(NULL, "ib:1");
    expect_left("eth", "eth:1");
    ports.at[1].flaw = "is down";
    expect_left(NULL, "eth:1");
}

TEST(with_no_usable_port_each_gives_its_reason)
{
    add_roce("eth", "IB/RoCE v1");
    add_port("ib", 1)->flaw = "is down";
    assert_int_equal(narrow(NULL, NULL), CF_ERROR_UNSUPPORTED);
    assert_contains(cf_last_error(), "eth:1 has no RoCE v2 address, ib:1 is down");
}

TEST(a_gid_index_is_used_or_refused)
{
    static const char *const wrong[] = {"0", "16", "259", "three"};

    add_roce("eth", "RoCE v2");
    tree_gid("eth", 1, "RoCE v2", "fe80:0000:0000:0000:0000:0000:0000:0001");
    assert_int_equal(narrow(NULL, "1"), CF_OK);
    assert_int_equal(ports.at[0].address.gid_count, 1);
    assert_int_equal(ports.at[0].address.gids[0].index, 1);
    for (size_t i = 0; i < CF_COUNT_OF(wrong); i++) {
        assert_int_equal(narrow(NULL, wrong[i]), CF_ERROR_ARGUMENT);
        assert_contains(cf_last_error(), "eth:1 has 1 (fe80::1), 3 (10.0.0.1)");
    }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, start, tree_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_gpu_takes_the_port_with_the_shortest_pci_path),
        CASE(host_bridges_with_like_names_are_not_one),
        CASE(ranks_spread_over_the_ports_of_their_numa_node),
        CASE(ranks_of_no_known_place_take_turns),
        CASE(ranks_that_see_different_ports_still_spread),
        CASE(the_list_names_adapters_or_ports),
        CASE(a_list_that_matches_nothing_gets_the_valid_names),
        CASE(infiniband_goes_before_roce_unless_it_is_down_or_not_listed),
        CASE(with_no_usable_port_each_gives_its_reason),
        CASE(a_gid_index_is_used_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
