/* TCP links between pairs of ranks. test_network.c has the peers that cannot be reached. */
#include "tests/bootstrap/meeting.h"

/* The first ranks of the nodes form a hypercube, and the others list no peer. */
static cf_status dial_hypercube(const struct cf_job *job, void *context)
{
    const struct cf_layout *layout = job->layout;
    int peers[16] = {0};
    int count = 0;

    (void)context;
    for (int bit = 1; bit < layout->nodes && layout->local_rank == 0; bit *= 2)
        if ((layout->node ^ bit) < layout->nodes)
            peers[count++] = cf_layout_member(layout, layout->node ^ bit, 0);
    return dial_and_check(job, peers, count);
}

static void each_socket_leads_to_its_peer(void **state)
{
    static const struct job_plan plans[] = {
        {.ranks = 1, .body = dial_hypercube},
        {.ranks = 5, .per_node = 1, .kind = RANK_PROCESSES, .body = dial_hypercube},
        {.ranks = 300, .per_node = 4, .body = dial_hypercube},
    };

    (void)state;
    for (size_t i = 0; i < CF_COUNT_OF(plans); i++)
        ranks_expect(job_run(&plans[i]), plans[i].ranks, CF_OK, "");
}

static cf_status dial_nobody(const struct cf_job *job)
{
    return dial_and_check(job, NULL, 0);
}

static void lists_that_do_not_match_fail_everyone(void **state)
{
    (void)state;
    for (int rank = 0; rank < 3; rank += 2) {
        meeting_plan("012");
        meeting_set_then(dial_neighbours);
        guests[rank].then = dial_nobody;
        ranks_expect(meeting_run(3, RANK_THREADS), 3, CF_ERROR_MISMATCH, "does not expect");
    }
}

static void a_rank_that_has_gone_fails_everyone(void **state)
{
    (void)state;
    meeting_plan("012");
    meeting_set_then(dial_neighbours);
    guests[2].then = NULL;
    ranks_expect(meeting_run(3, RANK_THREADS), 2, CF_ERROR_PEER, "rank 2 (node2)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_socket_leads_to_its_peer),
        cmocka_unit_test(lists_that_do_not_match_fail_everyone),
        cmocka_unit_test(a_rank_that_has_gone_fails_everyone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
