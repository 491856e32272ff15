#include "runtime/net/switchboard.h"

#include <stdlib.h>

#include "base/text.h"
#include "runtime/bootstrap/directory.h"
#include "runtime/bootstrap/socket.h"
#include "runtime/fork.h"
#include "runtime/net/line.h"
#include "runtime/net/stream.h"

enum {
    KIB = 1024,
    /* The slots of a rank that has links to all others, within these limits for each. */
    POOL_BYTES = 32 * KIB * KIB,
    SLOT_MIN = 32 * KIB,
    SLOT_MAX = 256 * KIB,
    SLOT_MULTIPLE = 4 * KIB,
    /* Room for descriptors is made for so many lines at a time. Each has two while it connects. */
    LINES_AT_A_TIME = 128
};

#define CLOSE_NS (2 * CF_SECOND)
#define NO_MEMORY "this rank is out of host memory"
#define HUNG_UP "this rank has hung up after a failure"

struct cf_switchboard {
    const struct cf_layout *layout;
    unsigned forks;
    struct cf_line_terms terms;
    struct cf_directory directory;
    struct cf_door door; /* has no listener after a hang-up */
    struct cf_line **by_peer;
    struct cf_line *lines;
    size_t line_count;
    struct pollfd *fds; /* for a sleep: one for each line, the door's and the transport's */
};

static size_t slot_bytes_for(const struct cf_layout *layout)
{
    size_t bytes = POOL_BYTES / 2 / CF_SLOTS / (size_t)(layout->ranks - layout->fewest);

    return bytes < SLOT_MIN ? SLOT_MIN : cf_smaller(SLOT_MAX, bytes - bytes % SLOT_MULTIPLE);
}

static bool is_on_other_node(const struct cf_layout *layout, int rank)
{
    return rank >= 0 && rank < layout->ranks && layout->node_of[rank] != layout->node;
}

/* NULL if there is no memory. */
static struct cf_line *line_to(struct cf_switchboard *board, int peer)
{
    struct cf_line *line = board->by_peer[peer];

    if (line)
        return line;
    line = cf_line_create(&board->terms, peer);
    if (!line)
        return NULL;
    line->next = board->lines;
    board->lines = board->by_peer[peer] = line;
    /* If there is none, the line that runs out says so. */
    if (++board->line_count % LINES_AT_A_TIME == 0)
        cf_fd_make_room((size_t)2 * LINES_AT_A_TIME);
    return line;
}

static void admit(void *context, int socket, const struct cf_greeting *greeting)
{
    struct cf_switchboard *board = context;
    struct cf_line *line =
        is_on_other_node(board->layout, greeting->rank) ? line_to(board, greeting->rank) : NULL;

    if (line)
        cf_line_admit(line, socket);
    else
        cf_fork_close(socket);
}

static struct cf_switchboard *create(const struct cf_job *job, const struct cf_transport *transport)
{
    struct cf_switchboard *board = calloc(1, sizeof *board);
    size_t ranks = (size_t)job->layout->ranks;

    if (!board)
        return NULL;
    board->layout = job->layout;
    board->forks = cf_fork_watch();
    board->terms =
        (struct cf_line_terms){.rank = job->layout->rank,
                               .manners = cf_manners_in(job->world, false, CF_PURPOSE_LINE),
                               .transport = transport,
                               .slot_bytes = slot_bytes_for(job->layout)};
    board->door.manners = cf_manners_in(job->world, true, CF_PURPOSE_LINE);
    board->door.listeners[0] = board->door.listeners[1] = -1;
    board->door.admit = admit;
    board->door.context = board;
    board->door.outlasts_init = true;
    board->by_peer = (struct cf_line **)calloc(ranks, sizeof *board->by_peer);
    board->fds = calloc(ranks + CF_DOOR_FDS + 1, sizeof *board->fds);
    if (board->by_peer && board->fds)
        return board;
    cf_switchboard_close(board);
    return NULL;
}

static cf_status open_door(struct cf_switchboard *board, const struct cf_job *job,
                           struct cf_place *own)
{
    cf_status status = cf_job_find_place(job, own);

    if (status == CF_OK)
        status = cf_place_listen(own, &board->door.listeners[0]);
    if (status == CF_OK)
        cf_fork_withhold(board->door.listeners[0]);
    return status;
}

cf_status cf_switchboard_open(const struct cf_job *job, const struct cf_network *agreed,
                              const struct cf_gpu *gpu, struct cf_switchboard **board)
{
    struct cf_switchboard *made;
    struct cf_place own;
    cf_status status;

    *board = NULL;
    if (job->layout->nodes == 1)
        return CF_OK;
    made = create(job, agreed->transport);
    if (!made)
        return cf_bootstrap_agree(job->world, cf_fail_memory());
    status = cf_bootstrap_agree(job->world, open_door(made, job, &own));
    if (status == CF_OK)
        status = cf_directory_make(&made->directory, job, &own);
    if (status == CF_OK && agreed->transport->on_demand->open)
        status = agreed->transport->on_demand->open(job, gpu, &made->terms.shared);
    if (status == CF_OK)
        *board = made;
    else
        cf_switchboard_close(made);
    return status;
}

static cf_status begin(struct cf_switchboard *board, struct cf_line *line)
{
    struct cf_place place = cf_directory_find(&board->directory, line->peer);
    struct cf_address address;

    if (!cf_place_as_seen_from(&place, &board->directory.own, &address))
        return cf_fail(CF_ERROR_SYSTEM,
                       "it listens at %s, a loopback address, which other nodes cannot reach; set "
                       "COLLFORGE_IFNAME to an interface that all nodes share",
                       cf_address_text(&address).text);
    return cf_line_begin(line, &address);
}

/* The higher rank needs no caller, but serves the door all the same, to keep its backlog short. */
static cf_status carry_on(struct cf_switchboard *board, struct cf_line *line)
{
    cf_status status = line->state == CF_LINE_UNWANTED ? begin(board, line) : CF_OK;

    if (status != CF_OK)
        return status;
    status = cf_door_serve(&board->door);
    if (status != CF_OK && line->socket < 0 && line->peer > board->terms.rank)
        return status;
    return cf_line_step(line);
}

static bool has_hung_up(const struct cf_switchboard *board)
{
    return board->door.listeners[0] < 0;
}

struct cf_network *cf_switchboard_reach(struct cf_switchboard *board, int peer, const char **lost)
{
    struct cf_line *line;

    *lost = NULL;
    if (!board || !is_on_other_node(board->layout, peer)) {
        *lost = "it is no rank of another node";
        return NULL;
    }
    line = has_hung_up(board) ? board->by_peer[peer] : line_to(board, peer);
    if (!line) {
        *lost = has_hung_up(board) ? HUNG_UP : NO_MEMORY;
        return NULL;
    }
    if (line->state < CF_LINE_UP && carry_on(board, line) != CF_OK)
        cf_line_lose(line, cf_last_error());
    if (line->state == CF_LINE_LOST)
        *lost = line->lost ? line->lost : NO_MEMORY;
    return line->state == CF_LINE_UP ? &line->network : NULL;
}

static struct cf_line *find(const struct cf_switchboard *board, int peer)
{
    return is_on_other_node(board->layout, peer) ? board->by_peer[peer] : NULL;
}

/* Adds to the board's `fds`, of which `used` are taken, and returns how many are then. */
static nfds_t watch_lines(struct cf_switchboard *board, const int *peers, int count, nfds_t used,
                          uint64_t *ns)
{
    bool is_connecting = false;

    for (int i = 0; *ns > 0 && i < count; i++) {
        struct cf_line *line = find(board, peers[i]);
        struct pollfd fd = {.fd = -1};

        if (!line || line->polled)
            continue;
        if (line->state == CF_LINE_CONNECTING) {
            fd = cf_line_interest(line, ns);
            is_connecting = true;
        } else if (line->state == CF_LINE_UP &&
                   !board->terms.transport->on_demand->watch(&line->network, &fd)) {
            *ns = 0;
        }
        if (fd.fd >= 0) {
            line->polled = &board->fds[used];
            board->fds[used++] = fd;
        }
    }
    return used + (is_connecting ? cf_door_watch(&board->door, board->fds + used) : 0);
}

void cf_switchboard_sleep(struct cf_switchboard *board, const int *peers, int count, uint64_t ns)
{
    const struct cf_on_demand *transport = board->terms.transport->on_demand;
    int bell = transport->begin_sleep ? transport->begin_sleep(board->terms.shared) : -1;
    nfds_t used;

    board->fds[0] = (struct pollfd){bell, POLLIN, 0};
    used = watch_lines(board, peers, count, 1, &ns);
    if (ns > 0)
        cf_stream_await(board->fds, (int)used, ns);
    for (int i = 0; i < count; i++) {
        struct cf_line *line = find(board, peers[i]);

        if (!line || !line->polled)
            continue;
        if (line->state == CF_LINE_UP && line->polled->revents && transport->wake)
            transport->wake(&line->network);
        line->polled = NULL;
    }
}

/* The door first, so that a peer whose call ends is refused when it calls again. */
static void stop_connecting(struct cf_switchboard *board)
{
    cf_door_close(&board->door);
    for (struct cf_line *line = board->lines; line; line = line->next)
        if (line->state < CF_LINE_UP)
            cf_line_lose(line, HUNG_UP);
}

void cf_switchboard_hang_up(struct cf_switchboard *board)
{
    if (!board)
        return;
    stop_connecting(board);
    for (struct cf_line *line = board->lines; line; line = line->next)
        cf_network_hang_up(&line->network);
}

static bool wind_down(struct cf_switchboard *board)
{
    bool is_over = true;

    for (struct cf_line *line = board->lines; line; line = line->next)
        if (line->state == CF_LINE_UP)
            is_over &= board->terms.transport->on_demand->wind_down(&line->network);
    return is_over;
}

void cf_switchboard_close(struct cf_switchboard *board)
{
    static const struct cf_patience patience = {.timeout_ns = CLOSE_NS};
    struct cf_wait wait = cf_wait_begin(&patience);

    /* In a forked child, the sockets' numbers may be other files' by now. */
    if (!board || board->forks != cf_fork_count())
        return;
    stop_connecting(board);
    while (!wind_down(board) && cf_wait_pause(&wait))
        ;
    while (board->lines) {
        struct cf_line *line = board->lines;

        board->lines = line->next;
        cf_line_destroy(line);
    }
    if (board->terms.shared)
        board->terms.transport->on_demand->close(board->terms.shared);
    cf_directory_free(&board->directory);
    free(board->fds);
    free((void *)board->by_peer);
    free(board);
}
