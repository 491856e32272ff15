/* Links over TCP on loopback. As nothing in them waits, one thread drives both ends. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/net/transport.h"
#include "tests/net/cluster.h"

#define SLOT_BYTES ((size_t)256 * 1024)

/* Rank 0 has a link to each of the next `spokes` ranks. */
static int spokes;
static struct cf_network networks[MAX_MEMBERS];
static struct cf_network *const hub = &networks[0];
static struct cf_network *const spoke = &networks[1];
static const struct cf_transport *transport_of_rank_1; /* NULL: the ranks choose */

static cf_status open_star(struct member *member)
{
    static const int ranks[] = {0, 1, 2, 3};
    int rank = member->rank;
    struct cf_network_plan plan = {.peers = rank == 0 ? ranks + 1 : ranks,
                                   .count = rank == 0 ? spokes : rank <= spokes,
                                   .slot_bytes = SLOT_BYTES};

    member->settings.transport = CF_TRANSPORT_TCP;
    if (!transport_of_rank_1)
        return cf_network_open(&networks[rank], &member->job, &plan);
    return cf_network_open_on(&networks[rank], &member->job, &plan,
                              rank == 1 ? transport_of_rank_1 : &cf_tcp_transport);
}

static void open_well(int ranks, int linked)
{
    gather_cluster(ranks);
    spokes = linked;
    on_all(open_star);
    expect_on_all(CF_OK, "");
}

static cf_status close_network(struct member *member)
{
    cf_network_close(&networks[member->rank]);
    return CF_OK;
}

static int close_all(void **state)
{
    on_all(close_network);
    transport_of_rank_1 = NULL;
    return disband_cluster(state);
}

static char byte_of(uint64_t message, size_t at)
{
    return (char)(message * 37 + at + at / 251);
}

static bool try_post(struct cf_network *network, struct cf_link *link, size_t bytes)
{
    enum cf_space space = link->posted % 3 ? CF_SPACE_HOST : CF_SPACE_GPU;
    char *slot = link->out[space] + link->posted % CF_SLOTS * SLOT_BYTES;

    if (link->posted >= link->freed + CF_SLOTS)
        return false;
    for (size_t at = 0; at < bytes; at++)
        slot[at] = byte_of(link->posted, at);
    cf_link_post(network, link, space, bytes);
    return true;
}

static bool try_take(struct cf_network *network, struct cf_link *link, size_t bytes)
{
    enum cf_space space = link->released % 3 ? CF_SPACE_HOST : CF_SPACE_GPU;
    const char *slot = link->in[space] + link->released % CF_SLOTS * SLOT_BYTES;

    if (link->released == link->arrived)
        return false;
    assert_in_range(link->arrived - link->released, 1, CF_SLOTS);
    assert_int_equal(link->length[link->released % CF_SLOTS], bytes);
    for (size_t at = 0; at < bytes; at++)
        if (slot[at] != byte_of(link->released, at))
            fail_msg("byte %zu of message %zu is wrong", at, (size_t)link->released);
    cf_link_release(network, link);
    return true;
}

/* Sleeps without a limit, so that a sleep that misses its cause ends in the test's timeout. */
static void take(struct cf_network *network, size_t bytes)
{
    while (!try_take(network, network->links, bytes)) {
        assert_null(network->links->lost);
        cf_network_sleep(network, UINT64_MAX);
        cf_network_poll(network);
    }
}

static void await_loss(struct cf_network *network)
{
    while (!network->links->lost) {
        cf_network_sleep(network, UINT64_MAX);
        cf_network_poll(network);
    }
    assert_int_equal(network->links->arrived, network->links->released);
}

/* Posts whole slots until the kernel takes no more. */
static void congest(struct cf_network *network)
{
    while (try_post(network, network->links, SLOT_BYTES))
        ;
    assert_false(cf_network_is_flushed(network));
}

static size_t mixed_size(uint64_t message)
{
    static const size_t limits[] = {4, 100, 20000, 1, 9000, SLOT_BYTES, 9000};

    return message % 50 == 0 ? SLOT_BYTES
                             : message * 2654435761U % limits[message % CF_COUNT_OF(limits)] + 1;
}

/* True until the link has carried `total` messages each way. */
static bool trade(struct cf_network *network, struct cf_link *link, uint64_t total)
{
    assert_null(link->lost);
    while (link->posted < total && try_post(network, link, mixed_size(link->posted)))
        ;
    try_take(network, link, mixed_size(link->released));
    return link->released < total;
}

TEST(messages_of_all_sizes_pass_in_order_on_several_links)
{
    bool is_busy = true;

    open_well(5, 3);
    assert_string_equal(cf_network_name(&networks[4]), "tcp");
    assert_null(networks[4].pool);
    while (is_busy) {
        is_busy = false;
        for (int rank = 0; rank < 5; rank++) {
            cf_network_poll(&networks[rank]);
            for (int i = 0; i < networks[rank].link_count; i++)
                is_busy |= trade(&networks[rank], &networks[rank].links[i], 400);
        }
    }
    assert_int_equal(hub->links[2].arrived, 400);
}

TEST(a_header_may_be_split_between_two_reads)
{
    open_well(2, 1);
    for (size_t bytes = 8000; bytes < 8600; bytes++) {
        assert_true(try_post(hub, hub->links, bytes));
        assert_true(try_post(hub, hub->links, 300));
        take(spoke, bytes);
        take(spoke, 300);
    }
}

TEST(two_congested_ends_come_free_by_polling)
{
    open_well(3, 2);
    congest(hub);
    congest(spoke);
    while (hub->links->released < spoke->links->posted ||
           spoke->links->released < hub->links->posted)
        for (int rank = 0; rank < 2; rank++) {
            cf_network_poll(&networks[rank]);
            try_take(&networks[rank], networks[rank].links, SLOT_BYTES);
        }
    assert_true(cf_network_is_flushed(hub));
    assert_int_equal(hub->links->freed, hub->links->posted);
}

/* The loan is overwritten once it has ended. */
TEST(lent_messages_that_have_not_left_are_reclaimed)
{
    static char lent[CF_SLOTS][SLOT_BYTES];
    struct cf_link *link = hub->links;

    open_well(2, 1);
    while (link->posted < link->freed + CF_SLOTS) {
        char *message = lent[link->posted % CF_SLOTS];

        for (size_t at = 0; at < SLOT_BYTES; at++)
            message[at] = byte_of(link->posted, at);
        cf_link_lend(hub, link, message, SLOT_BYTES);
    }
    cf_link_reclaim(hub, link);
    memset(lent, 0, sizeof lent);
    while (spoke->links->released < link->posted) {
        cf_network_poll(hub);
        cf_network_poll(spoke);
        try_take(spoke, spoke->links, SLOT_BYTES);
    }
}

static void await_arrival(void)
{
    while (spoke->links->arrived == spoke->links->released) {
        cf_network_poll(hub);
        cf_network_poll(spoke);
    }
}

/* The start of each message but the first has been read with the one before it. */
TEST(a_message_lands_where_it_is_wanted_if_it_has_that_length)
{
    enum {
        BYTES = 20000
    };
    static char place[BYTES + 1];
    struct cf_link *link = spoke->links;

    open_well(2, 1);
    for (int round = 0; round < 3; round++) {
        size_t wanted = BYTES + 1 - (size_t)round;

        for (int i = 0; i < CF_SLOTS; i++)
            assert_true(try_post(hub, hub->links, BYTES));
        for (int i = 0; i < CF_SLOTS; i++) {
            memset(place, 0, sizeof place);
            cf_link_land(spoke, link, place, wanted);
            await_arrival();
            assert_ptr_equal(link->landing, wanted == BYTES ? place : NULL);
            for (size_t at = 0; at <= BYTES; at++)
                assert_int_equal(place[at],
                                 link->landing && at < BYTES ? byte_of(link->released, at) : 0);
            cf_link_reclaim(spoke, link);
            assert_true(try_take(spoke, link, BYTES));
        }
    }
}

enum {
    GUARDED_BYTES = 65536
};

static char *guarded;
static volatile sig_atomic_t faults;

static void open_guarded(int signal)
{
    (void)signal;
    faults++;
    mprotect(guarded, (size_t)2 * GUARDED_BYTES, PROT_READ | PROT_WRITE);
}

/* The kernel raises no signal for such memory, and the link must not just fall silent. */
TEST(memory_that_faults_raises_its_signal_as_in_a_copy)
{
    enum {
        BYTES = 20000
    };
    struct sigaction before;
    char *place;

    open_well(2, 1);
    guarded = mmap(NULL, (size_t)2 * GUARDED_BYTES, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    place = guarded + GUARDED_BYTES;
    memset(guarded, 7, BYTES);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = open_guarded}, &before);
    mprotect(guarded, GUARDED_BYTES, PROT_NONE);
    cf_link_lend(hub, hub->links, guarded, BYTES);
    assert_int_equal(faults, 1);

    /* Only its last page, since what is read ahead gets there by a copy. */
    place += GUARDED_BYTES - BYTES;
    mprotect(guarded + (size_t)2 * GUARDED_BYTES - sysconf(_SC_PAGESIZE),
             (size_t)sysconf(_SC_PAGESIZE), PROT_NONE);
    cf_link_land(spoke, spoke->links, place, BYTES);
    while (spoke->links->arrived == spoke->links->released) {
        assert_null(spoke->links->lost);
        cf_network_poll(hub);
        cf_network_poll(spoke);
    }
    sigaction(SIGSEGV, &before, NULL);
    assert_int_equal(faults, 2);
    assert_memory_equal(place, guarded, BYTES);
    cf_link_reclaim(spoke, spoke->links);
    munmap(guarded, (size_t)2 * GUARDED_BYTES);
}

TEST(what_came_before_the_end_can_be_had_even_after_a_failed_send)
{
    open_well(2, 1);
    for (int i = 0; i < 3 * CF_SLOTS; i++)
        assert_true(try_post(hub, hub->links, 5000));
    cf_network_close(hub);
    for (int i = 0; i < 3 * CF_SLOTS; i++) {
        assert_true(try_post(spoke, spoke->links, 10));
        cf_network_poll(spoke);
    }
    assert_null(spoke->links->lost);
    for (int i = 0; i < 3 * CF_SLOTS; i++)
        take(spoke, 5000);
    await_loss(spoke);
    assert_true(cf_network_is_flushed(spoke));
}

static void *close_hub(void *unused)
{
    cf_network_close(hub);
    return unused;
}

TEST(closing_with_unread_input_still_delivers_the_output)
{
    pthread_t closer;
    uint64_t posted;

    open_well(2, 1);
    assert_true(try_post(spoke, spoke->links, 10));
    congest(hub);
    posted = hub->links->posted;
    assert_int_equal(pthread_create(&closer, NULL, close_hub, NULL), 0);
    while (spoke->links->released < posted && !spoke->links->lost) {
        cf_network_poll(spoke);
        while (spoke->links->released < spoke->links->arrived)
            cf_link_release(spoke, spoke->links);
    }
    pthread_join(closer, NULL);
    assert_int_equal(spoke->links->released, posted);
    await_loss(spoke);
    assert_contains(spoke->links->lost, "closed");
}

TEST(closing_gives_up_on_a_peer_that_never_reads)
{
    open_well(2, 1);
    congest(hub);
    cf_network_close(hub);
    assert_null(cf_network_name(hub));
}

TEST(an_impossible_length_loses_the_link)
{
    open_well(3, 2);
    for (int i = 0; i < 2; i++) {
        assert_true(try_post(hub, &hub->links[i], 7));
        cf_link_post(hub, &hub->links[i], CF_SPACE_HOST, i ? SLOT_BYTES + 1 : 0);
        take(&networks[1 + i], 7);
        await_loss(&networks[1 + i]);
        assert_contains(networks[1 + i].links->lost, "length");
    }
}

TEST(a_sleep_lasts_while_there_is_nothing_to_do)
{
    const struct cf_patience patience = {.timeout_ns = CF_SECOND / 50};

    open_well(3, 1);
    for (int i = 0; i <= CF_SLOTS; i++)
        assert_true(try_post(hub, hub->links, 1));
    cf_network_close(hub);
    while (spoke->links->arrived < spoke->links->released + CF_SLOTS)
        cf_network_poll(spoke);
    for (int rank = 1; rank < 3; rank++) {
        struct cf_wait wait = cf_wait_begin(&patience);

        cf_network_sleep(&networks[rank], patience.timeout_ns);
        assert_int_equal(cf_wait_left(&wait), 0);
    }
}

TEST(a_child_does_not_inherit_the_pool)
{
    int status;
    pid_t child;

    open_well(2, 1);
    assert_int_equal(msync(hub->pool, hub->pool_bytes, MS_ASYNC), 0);
    child = fork();
    if (child == 0)
        _exit(msync(hub->pool, hub->pool_bytes, MS_ASYNC) == 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(one_node_has_no_network)
{
    open_well(1, 0);
    assert_null(cf_network_name(hub));
    cf_network_poll(hub);
    assert_true(cf_network_is_flushed(hub));
}

static void post_damaged(struct cf_network *network, struct cf_link *link, enum cf_space space,
                         size_t bytes)
{
    link->out[space][link->posted % CF_SLOTS * SLOT_BYTES + bytes - 1] ^= 1;
    cf_tcp_transport.post(network, link, space, bytes);
}

static void post_nothing(struct cf_network *network, struct cf_link *link, enum cf_space space,
                         size_t bytes)
{
    (void)network, (void)link, (void)space, (void)bytes;
}

static void expect_failed_test(const struct cf_transport *faulty, cf_status status, const char *why)
{
    spokes = 2;
    transport_of_rank_1 = faulty;
    on_all(open_star);
    expect_on_all(status, "the tcp link between rank 0 (node0) and rank 1 (node1) failed its test");
    expect_on_all(status, why);
}

TEST(a_link_that_damages_data_fails_init)
{
    static struct cf_transport faulty;

    faulty = cf_tcp_transport;
    faulty.post = post_damaged;
    gather_cluster(4);
    expect_failed_test(&faulty, CF_ERROR_SYSTEM, "damaged");
    assert_int_equal(networks[2].links->arrived, 1); /* the good link was still served */
}

TEST(a_link_that_carries_nothing_fails_init)
{
    static struct cf_transport faulty;

    faulty = cf_tcp_transport;
    faulty.post = post_nothing;
    gather_cluster(4);
    members[0].patience.timeout_ns = 3 * CF_SECOND;
    expect_failed_test(&faulty, CF_ERROR_TIMEOUT, "no message came through in time");
}

#define CASE(name) cmocka_unit_test_teardown(name, close_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(messages_of_all_sizes_pass_in_order_on_several_links),
        CASE(a_header_may_be_split_between_two_reads),
        CASE(two_congested_ends_come_free_by_polling),
        CASE(lent_messages_that_have_not_left_are_reclaimed),
        CASE(a_message_lands_where_it_is_wanted_if_it_has_that_length),
        CASE(memory_that_faults_raises_its_signal_as_in_a_copy),
        CASE(what_came_before_the_end_can_be_had_even_after_a_failed_send),
        CASE(closing_with_unread_input_still_delivers_the_output),
        CASE(closing_gives_up_on_a_peer_that_never_reads),
        CASE(an_impossible_length_loses_the_link),
        CASE(a_sleep_lasts_while_there_is_nothing_to_do),
        CASE(a_child_does_not_inherit_the_pool),
        CASE(one_node_has_no_network),
        CASE(a_link_that_damages_data_fails_init),
        CASE(a_link_that_carries_nothing_fails_init),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
