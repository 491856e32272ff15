/* Steps in the world and on a node, the layout, and ranks that fail, stall or go. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "runtime/bootstrap/frame.h"
#include "tests/bootstrap/meeting.h"

enum {
    RANKS_MAX = 320
};

static void expect_job(struct job_plan plan, cf_status status, const char *text)
{
    ranks_expect(job_run(&plan), plan.ranks, status, text);
}

/* Everyone's square, then the largest blocks of a few ranks, which differ from rank to rank. */
static cf_status swap_data(const struct cf_job *job, void *context)
{
    int rank = job->world->rank;
    int ranks = job->world->ranks;
    int square = rank * rank;
    int squares[RANKS_MAX];
    int from[4] = {(rank + 1) % ranks, rank, ranks - 1};
    int count = rank & 3;
    unsigned char mine[CF_EXCHANGE_MAX];
    unsigned char blocks[4][CF_EXCHANGE_MAX] = {{0}};
    cf_status status = cf_bootstrap_exchange(
        job->world, CF_OK,
        &(struct cf_exchange){.mine = &square, .all = squares, .size = sizeof square});

    (void)context;
    for (int i = 0; i < ranks && status == CF_OK; i++)
        status = CHECK(squares[i] == i * i);
    memset(mine, rank % 255 + 1, sizeof mine);
    status = cf_bootstrap_exchange(
        job->world, status,
        &(struct cf_exchange){mine, blocks, sizeof mine, NULL, NULL, from, count});
    for (int i = 0; i < count && status == CF_OK; i++)
        status = CHECK(blocks[i][0] == from[i] % 255 + 1 &&
                       blocks[i][CF_EXCHANGE_MAX - 1] == blocks[i][0]);
    return status == CF_OK ? CHECK(blocks[count][0] == 0) : status;
}

static void each_rank_gets_the_data_that_it_wants(void **state)
{
    (void)state;
    expect_job((struct job_plan){.ranks = 1, .body = swap_data}, CF_OK, "");
    expect_job((struct job_plan){.ranks = 7, .per_node = 3, .body = swap_data}, CF_OK, "");
    expect_job((struct job_plan){.ranks = RANKS_MAX, .per_node = 5, .body = swap_data}, CF_OK, "");
}

static int scattered(int rank)
{
    return "7372237"[rank] - '0';
}

static cf_status check_scattered(const struct cf_job *job, void *context)
{
    static const int node_of[] = {0, 1, 0, 2, 2, 1, 0};
    static const int local_rank[] = {0, 0, 1, 0, 1, 1, 2};
    static const int members[] = {0, 2, 6, 1, 5, 3, 4};
    static const int first[] = {0, 3, 5, 7};
    const struct cf_layout *layout = job->layout;
    int rank = job->world->rank;
    char name[CF_MESSAGE_MAX] = "";

    (void)context;
    cf_layout_name(layout, 5, name);
    return CHECK(layout->rank == rank && layout->ranks == 7 && layout->nodes == 3 &&
                 layout->node == node_of[rank] && layout->local_rank == local_rank[rank] &&
                 layout->local_ranks == (node_of[rank] ? 2 : 3) && layout->fewest == 2 &&
                 layout->most == 3 && memcmp(layout->node_of, node_of, sizeof node_of) == 0 &&
                 memcmp(layout->members, members, sizeof members) == 0 &&
                 memcmp(layout->first, first, sizeof first) == 0 &&
                 strcmp(name, "rank 5 (node3)") == 0);
}

static void nodes_are_numbered_by_their_lowest_ranks(void **state)
{
    (void)state;
    expect_job((struct job_plan){.ranks = 7, .node_of = scattered, .body = check_scattered}, CF_OK,
               "");
}

/* Each rank but every fifth passes on a counter that the others add their rank + 1 to. */
static cf_status swap_counters(struct cf_bootstrap *node)
{
    int fd = node->rank % 5 == 4 ? -1 : eventfd(0, EFD_NONBLOCK);
    int fds[RANKS_MAX];
    int ranks = node->ranks;
    eventfd_t sum = 0;
    cf_status status =
        cf_bootstrap_exchange(node, CF_OK, &(struct cf_exchange){.fd = &fd, .fds = fds});

    for (int i = 0; i < ranks; i++) {
        if (status == CF_OK && (i == node->rank || i % 5 == 4))
            status = CHECK(fds[i] == -1);
        else if (status == CF_OK)
            status = CHECK(eventfd_write(fds[i], (eventfd_t)(i + 1) * (node->rank + 1)) == 0);
        cf_fd_close(&fds[i]);
    }
    status = cf_bootstrap_agree(node, status);
    if (status == CF_OK && fd >= 0 && ranks > 1)
        status = CHECK(eventfd_read(fd, &sum) == 0 &&
                       sum == (eventfd_t)(node->rank + 1) *
                                  (ranks * (ranks + 1) / 2 - (node->rank + 1)));
    cf_fd_close(&fd);
    return status;
}

static cf_status fail_on_local_rank_1(struct cf_bootstrap *node)
{
    return cf_bootstrap_agree(node, node->rank == 1 ? cf_fail(CF_ERROR_DRIVER, "no GPU") : CF_OK);
}

static cf_status on_the_node(const struct cf_job *job, void *context)
{
    cf_status (**then)(struct cf_bootstrap *) = (cf_status(**)(struct cf_bootstrap *))context;
    struct cf_bootstrap node;
    cf_status status = cf_bootstrap_join_node(&node, job->world, job->layout, job->world->patience);

    cf_bootstrap_close(job->world);
    if (status == CF_OK)
        status = (*then)(&node);
    cf_bootstrap_close(&node);
    return status;
}

static void descriptors_reach_every_rank_of_the_node(void **state)
{
    cf_status (*then)(struct cf_bootstrap *) = swap_counters;
    struct job_plan plan = {.ranks = 13, .per_node = 6, .body = on_the_node, .context = &then};

    (void)state;
    expect_job(plan, CF_OK, "");
    plan.ranks = plan.per_node = 144;
    plan.kind = RANK_PROCESSES;
    expect_job(plan, CF_OK, "");
}

static void a_node_names_ranks_as_the_job_does(void **state)
{
    cf_status (*then)(struct cf_bootstrap *) = fail_on_local_rank_1;
    const struct rank_result *results = job_run(
        &(struct job_plan){.ranks = 6, .per_node = 3, .body = on_the_node, .context = &then});

    (void)state;
    ranks_expect(results, 3, CF_ERROR_DRIVER, "rank 1 (node0): no GPU");
    ranks_expect(results + 3, 3, CF_ERROR_DRIVER, "rank 4 (node1): no GPU");
}

static int orphans[2]; /* a pipe, whose end ends them */

static cf_status fork_and_die(const struct cf_job *job, void *victim)
{
    struct cf_bootstrap node;
    cf_status status = cf_bootstrap_join_node(&node, job->world, job->layout, job->world->patience);
    char none;

    if (status == CF_OK && node.rank == *(int *)victim) {
        if (fork() == 0 && close(orphans[1]) == 0)
            _exit(read(orphans[0], &none, 1) != 0);
        _exit(1);
    }
    status = cf_bootstrap_agree(&node, status);
    cf_bootstrap_close(&node);
    return status;
}

static void a_child_hides_no_death_from_the_node(void **state)
{
    (void)state;
    for (int victim = 0; victim < 2; victim++) {
        struct job_plan plan = {3, .kind = RANK_PROCESSES, .timeout = 20, .body = fork_and_die,
                                .context = &victim};
        const struct rank_result *results;

        assert_int_equal(pipe(orphans), 0);
        results = job_run(&plan);
        close(orphans[0]);
        close(orphans[1]);
        ranks_expect(results + 2, 1, CF_ERROR_PEER,
                     victim ? "rank 1 (node0) has exited" : "rank 0 (node0) has exited");
    }
}

static void expect_meeting(cf_status (*then)(const struct cf_job *), cf_status status,
                           const char *text)
{
    meeting_plan("0011");
    meeting_set_then(then);
    ranks_expect(meeting_run(4, RANK_THREADS), 4, status, text);
}

static cf_status fail_from_rank_2(const struct cf_job *job)
{
    int rank = job->world->rank;
    cf_status status = cf_bootstrap_agree(
        job->world, rank >= 2 ? cf_fail(CF_ERROR_DRIVER, "no GPU for %d", rank) : CF_OK);

    /* The ranks are still in step. */
    return cf_bootstrap_agree(job->world, CF_OK) == CF_OK ? status : CF_ERROR_SYSTEM;
}

static cf_status differ_in_size(const struct cf_job *job)
{
    char all[4];

    return cf_bootstrap_exchange(
        job->world, CF_OK,
        &(struct cf_exchange){.mine = "x", .all = all, .size = job->world->rank != 3});
}

static cf_status want_a_stranger(const struct cf_job *job)
{
    int from = job->world->rank + 1;

    return cf_bootstrap_exchange(job->world, CF_OK,
                                 &(struct cf_exchange){.from = &from, .from_count = 1});
}

static void the_first_error_is_everyones(void **state)
{
    (void)state;
    expect_meeting(fail_from_rank_2, CF_ERROR_DRIVER, "rank 2 (node1): no GPU for 2");
    expect_meeting(differ_in_size, CF_ERROR_MISMATCH, "rank 3 (node1) is out of step");
    expect_meeting(want_a_stranger, CF_ERROR_ARGUMENT, "rank 3 (node1): ");
}

static cf_status agree(const struct cf_job *job)
{
    return cf_bootstrap_agree(job->world, CF_OK);
}

static void a_rank_that_has_gone_is_named(void **state)
{
    (void)state;
    meeting_plan("0011");
    meeting_set_then(agree);
    guests[3].then = NULL;
    ranks_expect(meeting_run(4, RANK_THREADS), 3, CF_ERROR_PEER, "rank 3 (node1) has exited");
    meeting_plan("0011");
    meeting_set_then(agree);
    guests[0].then = NULL;
    ranks_expect(meeting_run(4, RANK_THREADS) + 1, 3, CF_ERROR_PEER, "rank 0 (node0) has exited");
}

static struct {
    struct cf_header header;
    int from;
} forged;
static size_t forged_size;

static cf_status forge_on_rank_3(const struct cf_job *job)
{
    if (job->world->rank == 3) {
        send(job->world->link, &forged, forged_size, MSG_NOSIGNAL);
        poll(&(struct pollfd){job->world->link, POLLIN, 0}, 1, 60000);
    } else if (forged_size < sizeof forged.header) {
        guests[job->world->rank].patience.timeout_ns = CF_SECOND / 2;
    }
    return agree(job);
}

static void lengths_and_ranks_from_the_wire_are_checked(void **state)
{
    static const struct cf_header headers[] = {
        {.size = UINT64_MAX},
        {.size = 1 << 20, .status = CF_ERROR_DRIVER},
        {.size = sizeof(int), .data_size = 8},
        {.size = sizeof(int)},
    };

    (void)state;
    for (size_t i = 0; i < CF_COUNT_OF(headers); i++) {
        forged.header = headers[i];
        forged.from = 4;
        forged_size = sizeof forged.header + sizeof forged.from;
        expect_meeting(forge_on_rank_3, CF_ERROR_MISMATCH, "rank 3 (node1) sent a message");
    }
    forged_size = 5;
    expect_meeting(forge_on_rank_3, CF_ERROR_TIMEOUT, "rank 3 (node1)");
}

static int readers;

/* Rank 1 reads nothing of a reply that its socket cannot hold until all but the hub have theirs. */
static void hold_back(void *context)
{
    struct cf_patience patience = {.timeout_ns = 30 * CF_SECOND};
    struct cf_wait wait = cf_wait_begin(&patience);

    while (__atomic_load_n(&readers, __ATOMIC_SEQ_CST) < *(int *)context && cf_wait_pause(&wait))
        continue;
    if (!cf_wait_left(&wait))
        abort();
}

static cf_status read_slowly_on_rank_1(const struct cf_job *job, void *context)
{
    static const char mine[CF_EXCHANGE_MAX];
    int others = job->world->ranks - 2;
    struct cf_patience slow = {60 * CF_SECOND, hold_back, &others, NULL};
    const struct cf_patience *usual = job->world->patience;
    char *all = malloc(sizeof mine * (size_t)job->world->ranks);
    cf_status status;

    (void)context;
    if (job->world->rank == 1)
        job->world->patience = &slow;
    status = cf_bootstrap_exchange(
        job->world, CF_OK, &(struct cf_exchange){.mine = mine, .all = all, .size = sizeof mine});
    job->world->patience = usual;
    __atomic_add_fetch(&readers, 1, __ATOMIC_SEQ_CST);
    free(all);
    return status;
}

static void a_slow_reader_holds_up_no_other(void **state)
{
    (void)state;
    expect_job((struct job_plan){.ranks = 100, .body = read_slowly_on_rank_1}, CF_OK, "");
}

static void a_zeroed_bootstrap_closes_nothing(void **state)
{
    struct cf_bootstrap zeroed = {0};
    int descriptors = descriptors_open();

    (void)state;
    cf_bootstrap_close(&zeroed);
    assert_int_equal(cf_bootstrap_agree(&zeroed, CF_OK), CF_ERROR_PEER);
    assert_int_equal(descriptors_open(), descriptors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_reach_every_rank_of_the_node),
        cmocka_unit_test(each_rank_gets_the_data_that_it_wants),
        cmocka_unit_test(nodes_are_numbered_by_their_lowest_ranks),
        cmocka_unit_test(a_node_names_ranks_as_the_job_does),
        cmocka_unit_test(a_child_hides_no_death_from_the_node),
        cmocka_unit_test(the_first_error_is_everyones),
        cmocka_unit_test(a_rank_that_has_gone_is_named),
        cmocka_unit_test(lengths_and_ranks_from_the_wire_are_checked),
        cmocka_unit_test(a_slow_reader_holds_up_no_other),
        cmocka_unit_test(a_zeroed_bootstrap_closes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
