/* Sentries in a line, one on each pretend node. */
#include <unistd.h>

#include "base/text.h"
#include "runtime/net/sentry.h"
#include "tests/net/cluster.h"

#define RANKS 5
#define LAST (RANKS - 2) /* of the line; the rank after it has no sentry */

static struct cf_alarm alarms[RANKS];
static struct cf_sentry *sentries[RANKS];
static bool last_is_bare; /* it has just a socket, for the test to use */
static int bare_socket;
static const uint64_t told = 6;

static cf_status start(struct member *member)
{
    int rank = member->rank;
    int peers[2];
    int count = 0;

    if (rank > 0 && rank <= LAST)
        peers[count++] = rank - 1;
    if (rank < LAST)
        peers[count++] = rank + 1;
    alarms[rank] = (struct cf_alarm){0};
    if (rank == LAST && last_is_bare)
        return cf_bootstrap_agree(member->job.world, cf_dial(&member->job, peers, 1, &bare_socket));
    return cf_sentry_start(&member->job, peers, count, &alarms[rank], &told, &sentries[rank]);
}

static void start_line(bool bare)
{
    last_is_bare = bare;
    on_all(start);
    expect_on_all(CF_OK, "");
    assert_null(sentries[LAST + 1]);
}

static cf_status stop(struct member *member)
{
    cf_sentry_stop(sentries[member->rank]);
    sentries[member->rank] = NULL;
    return CF_OK;
}

static int set_up(void **state)
{
    (void)state;
    gather_cluster(RANKS);
    return 0;
}

static int tear_down(void **state)
{
    on_all(stop);
    return disband_cluster(state);
}

static void await_word(const uint64_t *word, uint64_t value)
{
    struct cf_wait wait = cf_wait_begin(&members[0].patience);

    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != value && cf_wait_pause(&wait))
        ;
    assert_int_equal(__atomic_load_n(word, __ATOMIC_ACQUIRE), value);
}

TEST(a_cause_reaches_every_node)
{
    uint64_t cause = cf_alarm_cause(CF_ERROR_TIMEOUT, 1, RANKS - 1);

    start_line(false);
    cf_alarm_break(&alarms[1], cause);
    await_word(&alarms[0].broken, cause);
    await_word(&alarms[LAST].broken, cause);
}

TEST(the_lowest_departure_wins_everywhere)
{
    start_line(false);
    cf_alarm_depart(&alarms[0], cf_alarm_departure(0, 7));
    await_word(&alarms[LAST].departed, cf_alarm_departure(0, 7));
    cf_alarm_depart(&alarms[LAST], cf_alarm_departure(LAST, 6));
    await_word(&alarms[0].departed, cf_alarm_departure(LAST, 6));
}

TEST(the_blame_with_most_hops_wins_everywhere)
{
    start_line(false);
    cf_alarm_raise_blame(&alarms[LAST], cf_alarm_blame(1, LAST, 2));
    cf_alarm_raise_blame(&alarms[0], cf_alarm_blame(2, 0, 1));
    cf_alarm_raise_blame(&alarms[1], cf_alarm_blame(CF_BLAME_HOPS_MAX + 1, 1, 0));
    for (int rank = 0; rank <= LAST; rank++)
        await_word(&alarms[rank].blame, cf_alarm_blame(2, 0, 1));
}

TEST(a_goodbye_brings_the_last_news_and_is_no_error)
{
    start_line(false);
    cf_alarm_depart(&alarms[0], cf_alarm_departure(0, 5));
    stop(&members[0]);
    await_word(&alarms[LAST].departed, cf_alarm_departure(0, 5));
    /* By the time that this has gone to rank 1, it has long seen the end of its connection. */
    cf_alarm_depart(&alarms[LAST], cf_alarm_departure(LAST, 4));
    await_word(&alarms[1].departed, cf_alarm_departure(LAST, 4));
    on_all(stop);
    for (int rank = 0; rank < RANKS; rank++)
        assert_int_equal(alarms[rank].broken, 0);
}

TEST(a_neighbour_that_vanishes_has_departed)
{
    start_line(true);
    close(bare_socket);
    await_word(&alarms[0].departed, cf_alarm_departure(LAST, told + 1));
    assert_int_equal(alarms[0].broken, 0);
}

TEST(a_silent_neighbour_is_blamed_in_place_of_its_nodes_other_ranks)
{
    start_line(true);
    members[LAST - 1].layout.node_of[LAST + 1] = LAST;
    cf_alarm_raise_blame(&alarms[0], cf_alarm_blame(1, 0, LAST + 1));
    await_word(&alarms[0].blame, cf_alarm_blame(2, LAST - 1, LAST));
    close(bare_socket);
}

TEST(a_note_may_come_in_pieces)
{
    uint64_t note[4] = {cf_alarm_cause(CF_ERROR_ABORTED, LAST, 0)};
    size_t size = sizeof note;

    start_line(true);
    for (size_t at = 0; at < size; at++) {
        assert_int_equal(write(bare_socket, (char *)note + at, 1), 1);
        usleep(1000);
    }
    await_word(&alarms[0].broken, note[0]);
    close(bare_socket);
}

TEST(nonsense_counts_as_a_lost_neighbour)
{
    const uint64_t notes[][4] = {
        {cf_alarm_cause(CF_ERROR_ABORTED, RANKS, 0)},
        {cf_alarm_cause(CF_ERROR_TIMEOUT, 0, RANKS)},
        {cf_alarm_cause(CF_OK, 1, 0)},
        {UINT64_C(99) << 2 * CF_RANK_BITS},
        {0, cf_alarm_departure(RANKS, 1)},
        {0, cf_alarm_departure(1, 0)},
        {0, 0, cf_alarm_blame(0, 1, 0)},
        {0, 0, cf_alarm_blame(CF_BLAME_HOPS_MAX + 1, 1, 0)},
        {0, 0, cf_alarm_blame(1, RANKS, 0)},
        {0, 0, cf_alarm_blame(1, 0, RANKS)},
        {0, 0, 0, 2},
    };

    for (size_t i = 0; i < CF_COUNT_OF(notes); i++) {
        start_line(true);
        assert_int_equal(write(bare_socket, notes[i], sizeof notes[i]), sizeof notes[i]);
        await_word(&alarms[0].broken, cf_alarm_cause(CF_ERROR_PEER, LAST - 1, LAST));
        on_all(stop);
        assert_int_equal(alarms[LAST - 1].departed, 0);
        close(bare_socket);
    }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_cause_reaches_every_node),
        CASE(the_lowest_departure_wins_everywhere),
        CASE(the_blame_with_most_hops_wins_everywhere),
        CASE(a_goodbye_brings_the_last_news_and_is_no_error),
        CASE(a_neighbour_that_vanishes_has_departed),
        CASE(a_silent_neighbour_is_blamed_in_place_of_its_nodes_other_ranks),
        CASE(a_note_may_come_in_pieces),
        CASE(nonsense_counts_as_a_lost_neighbour),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
