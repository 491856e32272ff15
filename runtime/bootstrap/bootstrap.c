#include "runtime/bootstrap/bootstrap.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/bootstrap/packet.h"
#include "runtime/bootstrap/socket.h"

/* The hub gives up when the first rank would; this is the time its word gets to arrive. */
#define GRACE_NS (2 * CF_SECOND)

void cf_bootstrap_name(const struct cf_bootstrap *bootstrap, int rank, char *message)
{
    cf_text_append(message, CF_MESSAGE_MAX, "rank %d", rank);
    if (bootstrap->hosts[rank][0])
        cf_text_append(message, CF_MESSAGE_MAX, " (%s)", bootstrap->hosts[rank]);
}

void cf_bootstrap_names(const struct cf_bootstrap *bootstrap, unsigned ranks, char *message)
{
    for (int rank = 0; rank < bootstrap->ranks; rank++) {
        if (!(ranks >> rank & 1))
            continue;
        cf_bootstrap_name(bootstrap, rank, message);
        if (ranks >> rank > 1)
            cf_text_append(message, CF_MESSAGE_MAX, ", ");
    }
}

static cf_status fail_for_hub(const struct cf_bootstrap *bootstrap, cf_status status)
{
    char name[CF_MESSAGE_MAX] = "";

    cf_bootstrap_name(bootstrap, 0, name);
    if (status == CF_ERROR_PEER)
        return cf_fail(status, "%s has exited or left the communicator", name);
    return cf_fail(status,
                   "waited %.1f s for %s: every rank must make this call, on the same node; if "
                   "it is only slow, raise COLLFORGE_TIMEOUT",
                   cf_seconds(bootstrap->patience->timeout_ns), name);
}

static cf_status ask_hub(struct cf_bootstrap *bootstrap, struct cf_wait wait,
                         struct cf_parcel *parcels)
{
    struct pollfd link = {bootstrap->links[0], POLLIN, 0};
    int count = bootstrap->ranks > 1 ? bootstrap->ranks - 1 : 1;

    /* Even if this fails, the hub may have left word of why it went. */
    parcels[bootstrap->rank].packet.patience_ns = cf_wait_left(&wait);
    cf_parcel_send(link.fd, &parcels[bootstrap->rank], &wait);
    cf_wait_extend(&wait, GRACE_NS);
    for (int i = 0; i < count; i++) {
        int from = i + (i >= bootstrap->rank);
        const struct cf_packet *packet = &parcels[from].packet;

        if (!cf_wait_poll(&wait, &link, 1))
            return fail_for_hub(bootstrap, CF_ERROR_TIMEOUT);
        if (!cf_parcel_receive(link.fd, &bootstrap->id, &parcels[from]))
            return fail_for_hub(bootstrap, CF_ERROR_PEER);
        if (packet->lost)
            return cf_fail((cf_status)packet->status, "%.*s", (int)packet->size, packet->body);
        memcpy(bootstrap->hosts[from], packet->host, CF_HOST_NAME_MAX);
    }
    return CF_OK;
}

static void pack(const struct cf_bootstrap *bootstrap, cf_status own,
                 const struct cf_exchange *exchange, struct cf_parcel *parcel)
{
    struct cf_packet *packet = &parcel->packet;

    memset(packet, 0, sizeof *packet);
    memcpy(packet->secret, bootstrap->id.secret, sizeof packet->secret);
    memcpy(packet->host, bootstrap->hosts[bootstrap->rank], sizeof packet->host);
    packet->rank = bootstrap->rank;
    packet->ranks = bootstrap->ranks;
    if (own != CF_OK) {
        cf_packet_set_error(packet, own);
    } else if (exchange->size > 0) {
        packet->size = (uint32_t)exchange->size;
        memcpy(packet->body, exchange->mine, exchange->size);
    }
    parcel->fd = exchange->fd && own == CF_OK ? *exchange->fd : -1;
}

static cf_status first_error(const struct cf_bootstrap *bootstrap, const struct cf_parcel *parcels)
{
    char name[CF_MESSAGE_MAX] = "";

    for (int rank = 0; rank < bootstrap->ranks; rank++) {
        const struct cf_packet *packet = &parcels[rank].packet;

        if (packet->status == CF_OK)
            continue;
        cf_bootstrap_name(bootstrap, rank, name);
        return cf_fail((cf_status)packet->status, "%s: %.*s", name, (int)packet->size,
                       packet->body);
    }
    for (int rank = 1; rank < bootstrap->ranks; rank++) {
        if (parcels[rank].packet.size == parcels[0].packet.size)
            continue;
        cf_bootstrap_name(bootstrap, rank, name);
        return cf_fail(CF_ERROR_MISMATCH, "%s is out of step with rank 0", name);
    }
    return CF_OK;
}

static cf_status run_step(struct cf_bootstrap *bootstrap, int listener, struct cf_wait wait,
                          cf_status own, const struct cf_exchange *exchange)
{
    struct cf_parcel parcels[CF_MAX_RANKS];
    cf_status status;

    for (int rank = 0; rank < CF_MAX_RANKS; rank++)
        parcels[rank] = (struct cf_parcel){.fd = -1};
    pack(bootstrap, own, exchange, &parcels[bootstrap->rank]);
    status = bootstrap->is_hub ? cf_hub_relay(bootstrap, listener, parcels)
                               : ask_hub(bootstrap, wait, parcels);
    bootstrap->lost = status != CF_OK;
    if (status == CF_OK)
        status = first_error(bootstrap, parcels);
    parcels[bootstrap->rank].fd = -1;
    for (int rank = 0; rank < CF_MAX_RANKS; rank++) {
        bool wanted = status == CF_OK && rank < bootstrap->ranks;

        if (wanted && exchange->size > 0)
            memcpy((char *)exchange->all + (size_t)rank * exchange->size, parcels[rank].packet.body,
                   exchange->size);
        if (wanted && exchange->fds)
            exchange->fds[rank] = parcels[rank].fd;
        else
            cf_fd_close(&parcels[rank].fd);
    }
    return status;
}

cf_status cf_bootstrap_exchange(struct cf_bootstrap *bootstrap, cf_status own,
                                const struct cf_exchange *exchange)
{
    if (bootstrap->lost)
        return cf_fail(CF_ERROR_PEER, "a rank went missing earlier: make a new communicator");
    return run_step(bootstrap, -1, cf_wait_begin(bootstrap->patience), own, exchange);
}

cf_status cf_bootstrap_agree(struct cf_bootstrap *bootstrap, cf_status own)
{
    return cf_bootstrap_exchange(bootstrap, own, &(struct cf_exchange){0});
}

/* A second rank 0 finds the name taken and calls in like any rank, which gets it found out. */
static cf_status open_link(struct cf_bootstrap *bootstrap, const struct cf_wait *wait,
                           int *listener)
{
    if (bootstrap->rank == 0) {
        *listener = cf_socket_listen(&bootstrap->id);
        bootstrap->is_hub = *listener >= 0;
        if (bootstrap->is_hub)
            return CF_OK;
        if (errno != EADDRINUSE)
            return cf_fail_errno("rank 0 cannot listen for the other ranks");
    }
    bootstrap->links[0] = cf_socket_connect(&bootstrap->id, wait);
    if (bootstrap->links[0] >= 0)
        return CF_OK;
    if (errno == ETIMEDOUT)
        return fail_for_hub(bootstrap, CF_ERROR_TIMEOUT);
    return cf_fail_errno("rank %d cannot reach rank 0, which must run as the same user",
                         bootstrap->rank);
}

cf_status cf_bootstrap_join(struct cf_bootstrap *bootstrap, const struct cf_id *id, int rank,
                            int ranks, const struct cf_patience *patience, cf_status own)
{
    struct cf_wait wait = cf_wait_begin(patience);
    int listener = -1;
    cf_status status;

    *bootstrap =
        (struct cf_bootstrap){.id = *id, .patience = patience, .rank = rank, .ranks = ranks};
    for (int i = 0; i < CF_MAX_RANKS; i++)
        bootstrap->links[i] = -1;
    gethostname(bootstrap->hosts[rank], CF_HOST_NAME_MAX - 1);
    status = open_link(bootstrap, &wait, &listener);
    if (status == CF_OK)
        status = run_step(bootstrap, listener, wait, own, &(struct cf_exchange){0});
    cf_fd_close(&listener);
    return status;
}

void cf_bootstrap_close(struct cf_bootstrap *bootstrap)
{
    for (int i = 0; i < CF_MAX_RANKS; i++)
        cf_fd_close(&bootstrap->links[i]);
}
