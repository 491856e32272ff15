/*
 * Links on demand, on loopback. With the argument "ib" the first few tests run over verbs, which
 * needs an active port.
 */
#include <signal.h>
#include <unistd.h>

#include "tests/net/boards.h"

enum {
    CROWD = 24
};

/* Talks to all ranks of other nodes at once, and sleeps whenever a round has brought nothing. */
static cf_status talk_to_all(const struct cf_layout *layout, struct cf_switchboard *board)
{
    int peers[CROWD];
    int count;

    do {
        count = 0;
        for (int peer = 0; peer < layout->ranks; peer++) {
            const char *lost;
            struct cf_network *network = cf_switchboard_reach(board, peer, &lost);

            if (layout->node_of[peer] == layout->node && lost)
                continue;
            if (network && !pump(network, layout->rank, CF_SLOTS + 2, CF_SLOTS + 2))
                return cf_fail(CF_ERROR_MISMATCH, "a message of rank %d is wrong", peer);
            if (network && network->links->posted + network->links->released == 2 * CF_SLOTS + 4 &&
                cf_network_is_flushed(network))
                continue;
            if (lost || (network && network->links->lost))
                return cf_fail(CF_ERROR_PEER, "%d: %s", peer, lost ? lost : network->links->lost);
            peers[count++] = peer;
        }
        cf_switchboard_sleep(board, peers, count, count ? FOR_EVER : 0);
    } while (count > 0);
    return CF_OK;
}

static cf_status all_to_all(const struct cf_job *job, void *context)
{
    struct cf_switchboard *board = NULL;
    cf_status status = open_board(job, &board);

    (void)context;
    if (status == CF_OK)
        status = talk_to_all(job->layout, board);
    if (status != CF_OK)
        cf_switchboard_hang_up(board);
    cf_switchboard_close(board);
    return status;
}

TEST(all_pairs_connect_at_once)
{
    int ranks = transport == CF_TRANSPORT_IB ? 4 : CROWD;

    ranks_expect(
        job_run(&(struct job_plan){ranks, ranks / 2, .adjust = adjust, .body = all_to_all}), ranks,
        CF_OK, NULL);
}

TEST(a_hang_up_reaches_all_peers)
{
    open_boards(4);
    connect_pair(1, 0);
    connect_pair(1, 2);
    reach_in_vain(3, 1, CF_SECOND / 100);
    cf_switchboard_hang_up(boards[1]);
    /* One only polls, and one sleeps. */
    while (!reach(0, 1)->links->lost)
        cf_network_poll(reach(0, 1));
    nap(2, 1, FOR_EVER);
    cf_network_poll(reach(2, 1));
    assert_non_null(reach(2, 1)->links->lost);
    assert_contains(await_loss(boards[3], 1), "it has died, left or failed");
    assert_contains(await_loss(boards[1], 3), "this rank has hung up");
}

TEST(what_was_posted_before_closing_arrives)
{
    struct cf_network *network;

    open_boards(2);
    connect_pair(0, 1);
    assert_true(pump(reach(0, 1), 0, 1, 0));
    assert_true(pump(reach(1, 0), 1, CF_SLOTS - 1, 0));
    cf_switchboard_close(boards[1]);
    boards[1] = NULL;
    network = reach(0, 1);
    while (pump(network, 0, 0, MESSAGES) && !network->links->lost)
        nap(0, 1, FOR_EVER);
    assert_int_equal(network->links->released, CF_SLOTS - 1);
    assert_non_null(network->links->lost);
}

static uint64_t congest(int rank, int peer)
{
    struct cf_network *network;

    connect_pair(rank, peer);
    network = reach(rank, peer);
    while (cf_network_is_flushed(network))
        pump(network, rank, UINT64_MAX, 0);
    return network->links->posted;
}

static cf_status close_or_read(struct member *member)
{
    const char *lost;
    struct cf_network *network = cf_switchboard_reach(boards[member->rank], 0, &lost);

    if (member->rank == 0)
        close_board(member);
    while (member->rank == 2 && pump(network, 2, 0, UINT64_MAX) && !network->links->lost)
        nap(2, 0, FOR_EVER);
    return CF_OK;
}

TEST(peers_that_never_read_hold_up_neither_closing_nor_one_that_does)
{
    uint64_t posted;

    open_boards(4);
    congest(0, 1);
    posted = congest(0, 2);
    congest(0, 3);
    on_all(close_or_read);
    assert_int_equal(reach(2, 0)->links->released, posted);
}

TEST(either_end_may_be_late_and_a_third_ranks_call_is_kept)
{
    open_boards(3);
    for (int rank = 0; rank < 3; rank += 2)
        assert_in_range(reach_in_vain(rank, 1, CF_SECOND * 6 / 10), 1, 20);
    talk(1, 0);
    assert_in_range(reach_in_vain(2, 1, CF_SECOND / 10), 1, 20);
    reach_in_vain(0, 2, CF_SECOND / 100);
    talk(1, 2);
    assert_in_range(reach_in_vain(0, 2, CF_SECOND / 10), 1, 20);
    talk(2, 0);
}

TEST(a_peer_that_leaves_is_lost_whichever_is_lower)
{
    static const int pairs[][2] = {{0, 1}, {1, 0}};

    for (size_t i = 0; i < 2; i++) {
        for (int stage = 0; stage < 4; stage++) {
            int rank = pairs[i][0];
            int peer = pairs[i][1];

            open_boards(3);
            if (stage > 0)
                reach_in_vain(rank, peer, CF_SECOND / 200);
            /* It answers the call while it wants a third rank, or begins to connect itself. */
            if (stage > 1)
                reach_in_vain(peer, stage == 2 ? 2 : rank, CF_SECOND / 200);
            close_board(&members[peer]);
            assert_contains(await_loss(boards[rank], peer), "it has died, left or failed");
            assert_int_equal(close_all(NULL), 0);
        }
    }
    gather_cluster(1);
}

/* Rank 1 dies with the others' calls answered, and one of them as a line. Its child lives on. */
static cf_status die_midway(const struct cf_job *job, void *context)
{
    struct cf_switchboard *board = NULL;
    const int *survivors = context;
    const char *lost;
    cf_status status = open_board(job, &board);

    if (status != CF_OK)
        return status;
    cf_switchboard_reach(board, 1, &lost);
    cf_bootstrap_agree(job->world, CF_OK);
    if (job->layout->rank == 1)
        cf_switchboard_reach(board, 3, &lost);
    cf_bootstrap_agree(job->world, CF_OK);
    if (job->layout->rank == 1) {
        close(survivors[1]);
        if (fork() == 0)
            _exit((int)read(survivors[0], &(char){0}, 1));
        raise(SIGKILL);
    }
    status = cf_fail(CF_ERROR_PEER, "%s", await_loss(board, 1));
    cf_switchboard_close(board);
    return status;
}

TEST(a_death_shows_though_a_child_lives_on)
{
    int survivors[2];
    const struct rank_result *results;

    assert_int_equal(pipe(survivors), 0);
    results = job_run(&(struct job_plan){4, 1, .kind = RANK_PROCESSES, .adjust = adjust,
                                         .body = die_midway, .context = survivors});
    close(survivors[0]);
    close(survivors[1]);
    ranks_expect(results, 1, CF_ERROR_PEER, "it has died");
    ranks_expect(results + 2, 2, CF_ERROR_PEER, "it has died");
}

TEST(one_node_has_no_board_and_no_rank_reaches_itself)
{
    open_boards(1);
    assert_null(boards[0]);
    assert_int_equal(close_all(NULL), 0);
    open_boards(2);
    for (int peer = -2; peer <= 2; peer += 2)
        assert_contains(await_loss(boards[0], peer), "no rank of another node");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest on_any_transport[] = {
        cmocka_unit_test(all_pairs_connect_at_once),
        CASE(a_hang_up_reaches_all_peers),
        CASE(what_was_posted_before_closing_arrives),
    };
    const struct CMUnitTest on_tcp[] = {
        CASE(peers_that_never_read_hold_up_neither_closing_nor_one_that_does),
        CASE(either_end_may_be_late_and_a_third_ranks_call_is_kept),
        CASE(a_peer_that_leaves_is_lost_whichever_is_lower),
        cmocka_unit_test(a_death_shows_though_a_child_lives_on),
        CASE(one_node_has_no_board_and_no_rank_reaches_itself),
    };
    int failed;

    if (argc > 1 && strcmp(argv[1], "ib") == 0)
        transport = CF_TRANSPORT_IB;
    failed = cmocka_run_group_tests(on_any_transport, NULL, NULL);
    return transport == CF_TRANSPORT_IB ? failed
                                        : failed + cmocka_run_group_tests(on_tcp, NULL, NULL);
}
