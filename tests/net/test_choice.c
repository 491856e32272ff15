/* The agreement on a transport, with a stand-in for the InfiniBand transport's probe. */
#include "runtime/net/choice.h"
#include "tests/base/capture.h"
#include "tests/net/cluster.h"

#define RANKS 4
#define NO_ADAPTER "!"
#define BAD_SETTING "?"

static struct seat {
    enum cf_transport_choice wish;
    const char *fabric; /* NULL in a package without InfiniBand */
    bool has_no_links;
    int probes;
    const struct cf_transport *chosen;
} seats[RANKS];

static cf_status probe(const struct cf_job *job, const struct cf_network_plan *plan,
                       const char **fabric)
{
    struct seat *seat = &seats[job->layout->rank];

    (void)plan;
    seat->probes++;
    if (strcmp(seat->fabric, NO_ADAPTER) == 0)
        return cf_fail(CF_ERROR_UNSUPPORTED, "no port is active");
    if (strcmp(seat->fabric, BAD_SETTING) == 0)
        return cf_fail(CF_ERROR_ARGUMENT, "no adapter is called mlx9");
    *fabric = seat->fabric;
    return CF_OK;
}

static const struct cf_transport ib = {.name = "ib", .probe = probe};

static cf_status choose(struct member *member)
{
    struct seat *seat = &seats[member->rank];
    struct cf_network_plan plan = {.count = !seat->has_no_links};

    member->settings.transport = seat->wish;
    return cf_transport_choose(&member->job, &plan, seat->fabric ? &ib : NULL, &seat->chosen);
}

static void choose_on_all(void)
{
    on_all(choose);
}

static int seat_on_roce(void **state)
{
    (void)state;
    gather_cluster(RANKS);
    for (int rank = 0; rank < RANKS; rank++)
        seats[rank] = (struct seat){.fabric = "RoCE"};
    return 0;
}

/* Returns the log. */
static const char *expect_choice(const struct cf_transport *expected, int lines)
{
    const char *log = stderr_of(choose_on_all);

    expect_on_all(CF_OK, "");
    for (int rank = 0; rank < RANKS; rank++)
        assert_ptr_equal(seats[rank].chosen, expected);
    for (const char *at = log; *at; at++)
        lines -= *at == '\n';
    if (lines != 0)
        fail_msg("the log is \"%s\"", log);
    return log;
}

TEST(one_fabric_everywhere_means_ib)
{
    expect_choice(&ib, 0);
    seats[2].wish = CF_TRANSPORT_IB;
    cf_log_set_level(CF_LOG_INFO);
    assert_contains(expect_choice(&ib, 1), "info: transport between the 4 nodes: ib");
}

TEST(a_rank_without_links_needs_no_adapter)
{
    seats[0] = (struct seat){CF_TRANSPORT_IB, NO_ADAPTER, .has_no_links = true};
    expect_choice(&ib, 0);
    assert_int_equal(seats[0].probes, 0);
}

TEST(a_rank_without_links_needs_the_ib_package)
{
    seats[3] = (struct seat){.has_no_links = true};
    assert_contains(expect_choice(&cf_tcp_transport, 1), "install the -ib variant");
}

TEST(nodes_that_lack_ib_cause_one_warning)
{
    const char *log;

    seats[1].fabric = NO_ADAPTER;
    seats[3].fabric = NULL;
    log = expect_choice(&cf_tcp_transport, 1);
    assert_contains(log,
                    "warn: the node of rank 1 (node1) cannot use InfiniBand: no port is active");
    assert_contains(log, "TCP, which is slower");
}

TEST(different_fabrics_meet_on_tcp)
{
    const char *fact = "rank 0 (node0) is on RoCE, and rank 2 (node2) on InfiniBand";

    seats[2].fabric = seats[3].fabric = "InfiniBand";
    assert_contains(expect_choice(&cf_tcp_transport, 1), fact);
    seats[1].wish = CF_TRANSPORT_IB;
    on_all(choose);
    expect_on_all(CF_ERROR_UNSUPPORTED, fact);
}

TEST(a_cluster_without_ib_gets_no_warning)
{
    for (int rank = 0; rank < RANKS; rank++)
        seats[rank].fabric = rank % 2 ? NO_ADAPTER : NULL;
    expect_choice(&cf_tcp_transport, 0);
}

TEST(a_wish_for_tcp_wins_and_never_probes)
{
    seats[1] = (struct seat){CF_TRANSPORT_TCP, .fabric = BAD_SETTING};
    seats[2].fabric = NO_ADAPTER;
    expect_choice(&cf_tcp_transport, 0);
    assert_int_equal(seats[1].probes, 0);
}

TEST(a_wish_for_ib_fails_all_and_names_the_node_that_lacks_it)
{
    seats[1].wish = CF_TRANSPORT_IB;
    seats[2].fabric = NO_ADAPTER;
    on_all(choose);
    expect_on_all(CF_ERROR_UNSUPPORTED, "rank 2 (node2) cannot use InfiniBand: no port is active");
    for (int rank = 0; rank < RANKS; rank++)
        seats[rank].fabric = NULL;
    on_all(choose);
    expect_on_all(CF_ERROR_UNSUPPORTED, "rank 0 (node0) cannot use InfiniBand: this Collforge "
                                        "package has no InfiniBand; install the -ib variant");
}

TEST(opposite_wishes_name_both_ranks)
{
    seats[3].wish = CF_TRANSPORT_IB;
    seats[1].wish = CF_TRANSPORT_TCP;
    on_all(choose);
    expect_on_all(CF_ERROR_MISMATCH, "ib on rank 3 (node3) but tcp on rank 1 (node1)");
}

TEST(a_bad_setting_ends_init)
{
    seats[2].fabric = BAD_SETTING;
    on_all(choose);
    expect_on_all(CF_ERROR_ARGUMENT, "no adapter is called mlx9");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, seat_on_roce, disband_cluster)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(one_fabric_everywhere_means_ib),
        CASE(a_rank_without_links_needs_no_adapter),
        CASE(a_rank_without_links_needs_the_ib_package),
        CASE(nodes_that_lack_ib_cause_one_warning),
        CASE(different_fabrics_meet_on_tcp),
        CASE(a_cluster_without_ib_gets_no_warning),
        CASE(a_wish_for_tcp_wins_and_never_probes),
        CASE(a_wish_for_ib_fails_all_and_names_the_node_that_lacks_it),
        CASE(opposite_wishes_name_both_ranks),
        CASE(a_bad_setting_ends_init),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
