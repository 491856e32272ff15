/*
 * The TCP transport. On the wire, each message follows its length in 32 bits. A slot is free again
 * once the kernel has taken its message, and a receiver whose slots are full just stops reading.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/bytes.h"
#include "base/text.h"
#include "runtime/fork.h"
#include "runtime/net/stream.h"
#include "runtime/net/transport.h"

#define HEADER_BYTES sizeof(uint32_t)
#define AHEAD_BYTES (8192 + 256)
#define CLOSE_NS (2 * CF_SECOND)

struct connection {
    int socket;

    uint64_t queued;            /* messages from link->freed up to this one are still to be sent */
    uint32_t header[CF_SLOTS];  /* their lengths */
    const char *body[CF_SLOTS]; /* in their slots, or lent */
    size_t sent;                /* bytes of the first of them, with its header */
    bool is_deaf;               /* the peer takes nothing more, but what it sent may be unread */

    size_t expected; /* the length of message link->arrived, or 0 until its header is in */
    size_t received; /* bytes of it that are in place */
    size_t landing_bytes;

    /*
     * Where a message ends is not known before its header is read, so each read runs on into this
     * buffer. A small message thus takes one system call, and most of a large one is never copied.
     */
    size_t ahead_start;
    size_t ahead_end;
    unsigned char ahead[AHEAD_BYTES];
};

static struct connection *connection_of(const struct cf_network *network,
                                        const struct cf_link *link)
{
    return (struct connection *)network->state + (link - network->links);
}

static char *slot_of(const struct cf_network *network, char *ring, uint64_t message)
{
    return ring + message % CF_SLOTS * network->slot_bytes;
}

/* Of the message that is coming in. */
static char *place_of(const struct cf_network *network, const struct cf_link *link)
{
    if (link->landing && link->arrived == link->released)
        return link->landing;
    return slot_of(network, link->in[CF_SPACE_HOST], link->arrived);
}

static bool wants_to_send(const struct cf_link *link, const struct connection *connection)
{
    return !link->lost && link->freed < connection->queued;
}

static bool has_room(const struct cf_link *link)
{
    return !link->lost && link->arrived < link->released + CF_SLOTS;
}

/* Describes all that is still to be sent, in at most 2 * CF_SLOTS parts. */
static size_t list_unsent(const struct cf_link *link, struct connection *connection,
                          struct iovec *parts)
{
    size_t skip = connection->sent;
    size_t count = 0;

    for (uint64_t message = link->freed; message < connection->queued; message++, skip = 0) {
        uint32_t *header = &connection->header[message % CF_SLOTS];
        size_t done = skip > HEADER_BYTES ? skip - HEADER_BYTES : 0;

        if (skip < HEADER_BYTES)
            parts[count++] = (struct iovec){(char *)header + skip, HEADER_BYTES - skip};
        parts[count++] =
            (struct iovec){(char *)connection->body[message % CF_SLOTS] + done, *header - done};
    }
    return count;
}

/* Copies the lent messages that have yet to leave into their slots. */
static void take_back_loans(const struct cf_network *network, struct cf_link *link)
{
    struct connection *connection = connection_of(network, link);

    for (uint64_t message = link->freed; message < connection->queued; message++) {
        const char **body = &connection->body[message % CF_SLOTS];
        char *slot = slot_of(network, link->out[CF_SPACE_HOST], message);

        if (*body != slot)
            *body = memcpy(slot, *body, connection->header[message % CF_SLOTS]);
    }
}

static void transmit(const struct cf_network *network, struct cf_link *link)
{
    struct connection *connection = connection_of(network, link);
    struct iovec parts[2 * CF_SLOTS];
    struct msghdr unsent = {.msg_iov = parts};
    ssize_t sent;

    if (!wants_to_send(link, connection))
        return;
    unsent.msg_iovlen = list_unsent(link, connection, parts);
    sent = connection->is_deaf ? -1 : sendmsg(connection->socket, &unsent, MSG_NOSIGNAL);
    /*
     * The kernel only returns EFAULT for lent memory that it cannot reach. Copying it instead
     * raises the signal that any other use would, which ends the program or lets it map the page.
     */
    if (sent < 0 && !connection->is_deaf && errno == EFAULT) {
        take_back_loans(network, link);
        return;
    }
    if (sent < 0) {
        /* The link is not lost before its input has been read. Till then, output is dropped. */
        connection->is_deaf = connection->is_deaf || !cf_stream_is_busy();
        if (connection->is_deaf)
            link->freed = connection->queued;
        return;
    }
    connection->sent += (size_t)sent;
    while (link->freed < connection->queued &&
           connection->sent >= HEADER_BYTES + connection->header[link->freed % CF_SLOTS])
        connection->sent -= HEADER_BYTES + connection->header[link->freed++ % CF_SLOTS];
}

static size_t bytes_ahead(const struct connection *connection)
{
    return connection->ahead_end - connection->ahead_start;
}

static bool can_unpack(const struct cf_link *link, const struct connection *connection)
{
    return has_room(link) && bytes_ahead(connection) >= (connection->expected ? 1 : HEADER_BYTES);
}

static void count_received(struct cf_link *link, struct connection *connection, size_t bytes)
{
    connection->received += bytes;
    if (bytes == 0 || connection->received < connection->expected)
        return;
    link->length[link->arrived++ % CF_SLOTS] = (uint32_t)connection->expected;
    connection->expected = 0;
    connection->received = 0;
}

/* Moves what was read ahead into the slots that are free. */
static void unpack(const struct cf_network *network, struct cf_link *link)
{
    struct connection *connection = connection_of(network, link);

    while (can_unpack(link, connection)) {
        const unsigned char *next = connection->ahead + connection->ahead_start;
        size_t bytes = HEADER_BYTES;

        if (connection->expected == 0) {
            connection->expected = cf_read_u32(next);
            if (connection->expected == 0 || connection->expected > network->slot_bytes)
                link->lost = "a message of an impossible length arrived";
            else if (link->arrived == link->released &&
                     connection->expected != connection->landing_bytes)
                link->landing = NULL;
        } else {
            bytes =
                cf_smaller(bytes_ahead(connection), connection->expected - connection->received);
            memcpy(place_of(network, link) + connection->received, next, bytes);
            count_received(link, connection, bytes);
        }
        connection->ahead_start += bytes;
    }
}

static const char *why_ended(ssize_t result)
{
    if (result == 0)
        return "the connection was closed";
    return errno == ECONNRESET ? "the connection was reset" : "the connection failed";
}

/* One read, with no more than part of a header left ahead. True if there may be more to read. */
static bool read_once(const struct cf_network *network, struct cf_link *link)
{
    struct connection *connection = connection_of(network, link);
    size_t kept = bytes_ahead(connection);
    size_t missing = connection->expected - connection->received;
    struct iovec parts[] = {{place_of(network, link) + connection->received, missing},
                            {connection->ahead + kept, AHEAD_BYTES - kept}};
    size_t into_place;
    ssize_t got;

    memmove(connection->ahead, connection->ahead + connection->ahead_start, kept);
    connection->ahead_start = 0;
    connection->ahead_end = kept;
    got = missing
              ? recvmsg(connection->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0)
              : recv(connection->socket, parts[1].iov_base, parts[1].iov_len, 0);
    if (got < 0 && errno == EFAULT) {
        /* As in transmit. The bytes are still in the socket, and will overwrite these. */
        memset(parts[0].iov_base, 0, missing);
        return false;
    }
    if (got <= 0) {
        if (got == 0 || !cf_stream_is_busy())
            link->lost = why_ended(got);
        return false;
    }
    into_place = cf_smaller((size_t)got, missing);
    count_received(link, connection, into_place);
    connection->ahead_end += (size_t)got - into_place;
    unpack(network, link);
    return connection->ahead_end == AHEAD_BYTES;
}

/* Stops after a message: that is best used while it is in the cache, and the next may get a
 * landing. */
static void receive(const struct cf_network *network, struct cf_link *link)
{
    uint64_t arrived = link->arrived;

    while (has_room(link) && read_once(network, link) && link->arrived == arrived)
        ;
}

/* A link that wants nothing is left out, or its hang-up would end every sleep. */
static struct pollfd interest_of(const struct cf_network *network, const struct cf_link *link)
{
    const struct connection *connection = connection_of(network, link);
    int events = (has_room(link) ? POLLIN : 0) | (wants_to_send(link, connection) ? POLLOUT : 0);

    return (struct pollfd){.fd = events ? connection->socket : -1, .events = (short)events};
}

static void tcp_poll(struct cf_network *network)
{
    struct pollfd fds[CF_MAX_LINKS];
    int count = network->link_count;

    for (int i = 0; i < count; i++) {
        unpack(network, &network->links[i]);
        fds[i] = interest_of(network, &network->links[i]);
    }
    /* One system call asks about all links. With one link, just trying is as cheap as asking. */
    if (count == 1)
        fds[0].revents = fds[0].events;
    else if (poll(fds, (nfds_t)count, 0) <= 0)
        return;
    for (int i = 0; i < count; i++) {
        if (fds[i].revents & ~POLLIN)
            transmit(network, &network->links[i]);
        if (fds[i].revents & ~POLLOUT)
            receive(network, &network->links[i]);
    }
}

static void tcp_sleep(struct cf_network *network, uint64_t ns)
{
    struct pollfd fds[CF_MAX_LINKS];

    for (int i = 0; i < network->link_count; i++) {
        const struct cf_link *link = &network->links[i];

        if (can_unpack(link, connection_of(network, link)))
            return;
        fds[i] = interest_of(network, link);
    }
    cf_stream_await(fds, network->link_count, ns);
}

static void tcp_lend(struct cf_network *network, struct cf_link *link, const void *from,
                     size_t bytes)
{
    struct connection *connection = connection_of(network, link);

    connection->header[link->posted % CF_SLOTS] = (uint32_t)bytes;
    connection->body[link->posted % CF_SLOTS] = from;
    connection->queued = link->posted + 1;
    transmit(network, link);
}

static void tcp_post(struct cf_network *network, struct cf_link *link, enum cf_space space,
                     size_t bytes)
{
    (void)space;
    tcp_lend(network, link, slot_of(network, link->out[CF_SPACE_HOST], link->posted), bytes);
}

static void tcp_land(struct cf_network *network, struct cf_link *link, void *to, size_t bytes)
{
    struct connection *connection = connection_of(network, link);

    if (connection->expected != 0 && connection->expected != bytes)
        return;
    memcpy(to, place_of(network, link), connection->received);
    link->landing = to;
    connection->landing_bytes = bytes;
}

static void tcp_reclaim(struct cf_network *network, struct cf_link *link)
{
    struct connection *connection = connection_of(network, link);

    take_back_loans(network, link);
    if (link->landing)
        memcpy(slot_of(network, link->in[CF_SPACE_HOST], link->released), link->landing,
               link->arrived > link->released ? connection->landing_bytes : connection->received);
    link->landing = NULL;
}

/* The sender need not be told: the next poll reads on, and TCP's window does the rest. */
static void tcp_release(struct cf_network *network, struct cf_link *link)
{
    (void)network;
    (void)link;
}

static bool tcp_is_flushed(const struct cf_network *network)
{
    for (int i = 0; i < network->link_count; i++)
        if (wants_to_send(&network->links[i], connection_of(network, &network->links[i])))
            return false;
    return true;
}

static cf_status tcp_open(struct cf_network *network, const struct cf_job *job,
                          const struct cf_network_plan *plan)
{
    struct connection *connections = NULL;
    int sockets[CF_MAX_LINKS];
    cf_status status = CF_OK;

    if (plan->count > 0) {
        connections = calloc((size_t)plan->count, sizeof *connections);
        status = connections ? CF_OK : cf_fail_memory();
    }
    status = cf_bootstrap_agree(job->world, status);
    if (status == CF_OK)
        status = cf_dial(job, plan->peers, plan->count, sockets);
    if (status != CF_OK || !connections) {
        free(connections);
        return status;
    }
    for (int i = 0; i < plan->count; i++) {
        connections[i].socket = sockets[i];
        cf_fork_withhold(sockets[i]);
    }
    network->state = connections;
    return CF_OK;
}

static void tcp_hang_up(struct cf_network *network)
{
    for (int i = 0; i < network->link_count; i++)
        shutdown(connection_of(network, &network->links[i])->socket, SHUT_WR);
}

static void tcp_close(struct cf_network *network)
{
    static const struct cf_patience patience = {.timeout_ns = CLOSE_NS};
    struct cf_wait wait = cf_wait_begin(&patience);
    struct connection *connections = network->state;

    if (!connections)
        return;
    /* Input is thrown away meanwhile, so that two ranks that both close do not block each other. */
    do {
        for (int i = 0; i < network->link_count; i++) {
            cf_stream_discard(connections[i].socket);
            transmit(network, &network->links[i]);
        }
    } while (!tcp_is_flushed(network) && cf_wait_pause(&wait));
    for (int i = 0; i < network->link_count; i++)
        cf_stream_close(connections[i].socket, &wait);
    free(connections);
    network->state = NULL;
}

static cf_status tcp_prepare(struct cf_network *network, void *shared, unsigned char *card)
{
    struct connection *connection = calloc(1, sizeof *connection);

    (void)shared;
    memset(card, 0, CF_CARD_BYTES);
    if (!connection)
        return cf_fail_memory();
    connection->socket = -1;
    network->state = connection;
    return CF_OK;
}

static void tcp_adopt(struct cf_network *network, int socket)
{
    connection_of(network, network->links)->socket = socket;
}

static bool tcp_watch(struct cf_network *network, struct pollfd *fd)
{
    *fd = interest_of(network, network->links);
    return !can_unpack(network->links, network->state);
}

static bool tcp_wind_down(struct cf_network *network)
{
    int socket = connection_of(network, network->links)->socket;

    if (!cf_stream_discard(socket))
        return true;
    transmit(network, network->links);
    return tcp_is_flushed(network) && !cf_stream_has_unacknowledged(socket);
}

static void tcp_drop(struct cf_network *network)
{
    struct connection *connection = network->state;

    if (connection->socket >= 0)
        cf_fork_close(connection->socket);
    free(connection);
}

static const struct cf_on_demand on_demand = {
    .prepare = tcp_prepare,
    .adopt = tcp_adopt,
    .watch = tcp_watch,
    .wind_down = tcp_wind_down,
    .drop = tcp_drop,
};

const struct cf_transport cf_tcp_transport = {
    .name = "tcp",
    .on_demand = &on_demand,
    .open = tcp_open,
    .close = tcp_close,
    .post = tcp_post,
    .release = tcp_release,
    .lend = tcp_lend,
    .land = tcp_land,
    .reclaim = tcp_reclaim,
    .hang_up = tcp_hang_up,
    .poll = tcp_poll,
    .is_flushed = tcp_is_flushed,
    .sleep = tcp_sleep,
};
