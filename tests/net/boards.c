#include "tests/net/boards.h"

enum cf_transport_choice transport = CF_TRANSPORT_TCP;
struct cf_switchboard *boards[MAX_MEMBERS];

cf_status open_board(const struct cf_job *job, struct cf_switchboard **board)
{
    /* As at init, not all ranks have links from the start. */
    int rank = job->layout->rank;
    int peer = rank == 0 ? job->layout->ranks - 1 : 0;
    bool is_linked = job->layout->nodes > 1 && (rank == 0 || rank == job->layout->ranks - 1);
    struct cf_network agreed;
    cf_status status = cf_network_open(
        &agreed, job, &(struct cf_network_plan){&peer, is_linked, .slot_bytes = 4096});

    if (status == CF_OK)
        status = cf_switchboard_open(job, &agreed, NULL, board);
    cf_network_close(&agreed);
    return status;
}

cf_status open_members_board(struct member *member)
{
    member->settings.transport = transport;
    return open_board(&member->job, &boards[member->rank]);
}

void open_boards(int ranks)
{
    gather_cluster(ranks);
    on_all(open_members_board);
    expect_on_all(CF_OK, "");
}

cf_status close_board(struct member *member)
{
    cf_switchboard_close(boards[member->rank]);
    boards[member->rank] = NULL;
    return CF_OK;
}

int close_all(void **state)
{
    on_all(close_board);
    return disband_cluster(state);
}

struct cf_network *reach(int rank, int peer)
{
    const char *lost = "unset";
    struct cf_network *network = cf_switchboard_reach(boards[rank], peer, &lost);

    if (lost)
        fail_msg("rank %d has lost rank %d: %s", rank, peer, lost);
    return network;
}

void nap(int rank, int peer, uint64_t ns)
{
    cf_switchboard_sleep(boards[rank], (int[]){peer, peer}, 2, ns);
}

void connect_pair(int one, int other)
{
    while (!reach(one, other) + !reach(other, one))
        nap(one, other, CF_SECOND / 1000);
}

int reach_in_vain(int rank, int peer, uint64_t ns)
{
    struct cf_patience patience = {.timeout_ns = ns};
    struct cf_wait wait = cf_wait_begin(&patience);
    int naps = 0;

    for (; naps == 0 || cf_wait_left(&wait) > 0; naps++) {
        assert_null(reach(rank, peer));
        nap(rank, peer, cf_wait_left(&wait));
    }
    return naps;
}

const char *await_loss(struct cf_switchboard *board, int peer)
{
    const char *lost;

    while (!cf_switchboard_reach(board, peer, &lost) && !lost)
        cf_switchboard_sleep(board, &peer, 1, FOR_EVER);
    return lost;
}

static size_t length_of(const struct cf_network *network, uint64_t message)
{
    return message % 4 == 3 ? network->slot_bytes : 1 + message * 999;
}

static char byte_of(int from, int to, uint64_t message, size_t at)
{
    return (char)((size_t)(from * 31 + to * 7) + message * 13 + at + at / 251);
}

bool pump(struct cf_network *network, int rank, uint64_t posts, uint64_t takes)
{
    struct cf_link *link = network->links;
    bool is_right = true;

    cf_network_poll(network);
    for (uint64_t n = link->released; n < link->arrived && n < takes; n++) {
        const char *slot = link->in[CF_SPACE_HOST] + n % CF_SLOTS * network->slot_bytes;

        is_right &= link->length[n % CF_SLOTS] == length_of(network, n);
        for (size_t at = 0; at < length_of(network, n); at++)
            is_right &= slot[at] == byte_of(link->peer, rank, n, at);
        cf_link_release(network, link);
    }
    for (uint64_t n = link->posted; n < link->freed + CF_SLOTS && n < posts; n++) {
        char *slot = link->out[CF_SPACE_HOST] + n % CF_SLOTS * network->slot_bytes;

        for (size_t at = 0; at < length_of(network, n); at++)
            slot[at] = byte_of(rank, link->peer, n, at);
        cf_link_post(network, link, CF_SPACE_HOST, length_of(network, n));
    }
    return is_right;
}

void talk(int one, int other)
{
    connect_pair(one, other);
    while (reach(one, other)->links->released + reach(other, one)->links->released <
           (uint64_t)2 * MESSAGES) {
        assert_true(pump(reach(one, other), one, MESSAGES, MESSAGES));
        assert_true(pump(reach(other, one), other, MESSAGES, MESSAGES));
    }
}

void adjust(int rank, struct cf_settings *settings, void *context)
{
    (void)rank, (void)context;
    settings->transport = transport;
}
