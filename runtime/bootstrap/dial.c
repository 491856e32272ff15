/*
 * Of each pair, the higher rank calls the lower. A rank serves its door from the progress function,
 * so also while it calls others and while it waits in the agreement. That way no two ranks wait for
 * each other, strays cannot fill the backlog, and a call that fails ends everyone's wait at once.
 */
#include "runtime/bootstrap/dial.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "runtime/bootstrap/door.h"
#include "runtime/bootstrap/socket.h"

#define CALL_NS (30 * CF_SECOND)

/* The agreement outlasts a call by this much, so that the caller's reason is what all report. */
#define GRACE_NS (2 * CF_SECOND)

struct card {
    struct cf_address address;
    uint64_t network;
};

struct dial {
    const struct cf_job *job;
    const int *peers;
    int count;
    int *sockets;
    struct card own;
    struct cf_door door;
    const struct cf_patience *patience; /* the world's own */
    cf_status door_status;
    char door_message[CF_MESSAGE_MAX];
};

static struct cf_manners manners_of(const struct cf_bootstrap *world, bool listening)
{
    return cf_manners_of(&world->id, listening, CF_PURPOSE_DIAL, world->rank, world->ranks,
                         world->identity.host);
}

static void note_door_failure(struct dial *dial, cf_status status)
{
    if (status == CF_OK || dial->door_status != CF_OK)
        return;
    dial->door_status = status;
    snprintf(dial->door_message, sizeof dial->door_message, "%s", cf_last_error());
}

static void admit(void *context, int socket, const struct cf_greeting *greeting)
{
    struct dial *dial = context;

    for (int i = 0; i < dial->count; i++) {
        if (dial->peers[i] == greeting->rank && greeting->rank > dial->job->world->rank &&
            dial->sockets[i] < 0) {
            dial->sockets[i] = socket;
            return;
        }
    }
    cf_fd_close(&socket);
    note_door_failure(dial, cf_fail(CF_ERROR_MISMATCH, "rank %d (%s) called, and is not a peer",
                                    greeting->rank, greeting->host));
}

static void serve_door(void *context)
{
    struct dial *dial = context;

    note_door_failure(dial, cf_door_serve(&dial->door));
    if (dial->patience->progress)
        dial->patience->progress(dial->patience->context);
}

/* Left to choose, take the address that joining has shown to work. */
static cf_status find_address(struct dial *dial)
{
    const struct cf_bootstrap *world = dial->job->world;
    const char *names = dial->job->settings->ifname;
    struct cf_address hint = world->linked ? cf_address_of(world->link) : (struct cf_address){0};
    cf_status status;

    if (!hint.version)
        hint = world->id.address;
    dial->own.network = world->identity.network;
    status = cf_interface_choose(names, &hint, &dial->own.address);
    if (status != CF_OK || dial->own.address.version)
        return status;
    return cf_fail(CF_ERROR_SYSTEM,
                   "no network interface%s%s is up with an address: bring one up, or choose "
                   "another with COLLFORGE_IFNAME",
                   names ? " named " : "", names ? names : "");
}

static cf_status open_door(struct dial *dial)
{
    bool called = false;
    cf_status status = cf_fd_make_room((size_t)dial->count);

    if (status == CF_OK)
        status = find_address(dial);
    for (int i = 0; i < dial->count; i++)
        called |= dial->peers[i] > dial->job->world->rank;
    if (status != CF_OK || !called)
        return status;
    dial->door.listeners[0] = cf_tcp_listen(&dial->own.address);
    if (dial->door.listeners[0] < 0)
        return cf_fail_errno("cannot listen on %s, so choose another interface with "
                             "COLLFORGE_IFNAME",
                             cf_address_text(&dial->own.address).text);
    return CF_OK;
}

static cf_status call_peer(struct dial *dial, int index, const struct card *card)
{
    const struct cf_bootstrap *world = dial->job->world;
    struct cf_call call = {
        .manners = manners_of(world, false), .address = card->address, .listening = true};
    struct cf_wait wait = cf_wait_begin(world->patience);
    bool elsewhere = card->network != dial->own.network;
    const char *why = "that is a loopback address, which other nodes cannot reach";
    char name[CF_MESSAGE_MAX] = "";

    cf_layout_name(dial->job->layout, dial->peers[index], name);
    if (!card->address.port)
        return cf_fail(CF_ERROR_MISMATCH, "%s does not expect this rank as a peer", name);
    if (elsewhere)
        call.address.scope = dial->own.address.scope;
    cf_wait_shorten(&wait, cf_smaller(CALL_NS, dial->patience->timeout_ns));
    if (!elsewhere || !cf_address_is_loopback(&card->address)) {
        int cause = cf_call_make(&call, &wait);

        dial->sockets[index] = call.reply.socket;
        if (cause == 0)
            return CF_OK;
        why = cf_call_explain(cause);
    }
    return cf_fail(cf_wait_left(&wait) ? CF_ERROR_SYSTEM : CF_ERROR_TIMEOUT,
                   "cannot reach %s at %s: %s; set COLLFORGE_IFNAME to an interface that all nodes "
                   "share",
                   name, cf_address_text(&card->address).text, why);
}

static cf_status call_peers(struct dial *dial, const struct card *cards, int count)
{
    struct cf_bootstrap *world = dial->job->world;
    struct cf_patience serving = *dial->patience;
    cf_status status = CF_OK;

    if (serving.timeout_ns < UINT64_MAX - GRACE_NS)
        serving.timeout_ns += GRACE_NS;
    if (dial->door.listeners[0] >= 0) {
        serving.progress = serve_door;
        serving.context = dial;
    }
    world->patience = &serving;
    for (int i = 0; i < count && status == CF_OK; i++)
        if (dial->peers[i] < world->rank)
            status = call_peer(dial, i, &cards[i]);
    status = cf_bootstrap_agree(world, status);
    world->patience = dial->patience;
    return status;
}

/* Every call has been answered by now, so a peer that is missing never called. */
static cf_status check_callers(const struct dial *dial)
{
    char name[CF_MESSAGE_MAX] = "";

    if (dial->door_status != CF_OK)
        return cf_fail(dial->door_status, "%s", dial->door_message);
    for (int i = 0; i < dial->count; i++) {
        if (dial->sockets[i] >= 0)
            continue;
        cf_layout_name(dial->job->layout, dial->peers[i], name);
        return cf_fail(CF_ERROR_MISMATCH, "%s does not expect this rank as a peer", name);
    }
    return CF_OK;
}

cf_status cf_dial(const struct cf_job *job, const int *peers, int count, int *sockets)
{
    struct dial dial = {
        .job = job,
        .peers = peers,
        .count = count,
        .sockets = sockets,
        .door = {manners_of(job->world, true), {-1, -1}, admit, &dial, .count = 0},
        .patience = job->world->patience,
    };
    struct card *cards = calloc((size_t)count + 1, sizeof *cards);
    cf_status status;

    for (int i = 0; i < count; i++)
        sockets[i] = -1;
    if (!cards)
        return cf_bootstrap_agree(job->world, cf_fail_memory());
    status = cf_bootstrap_exchange(job->world, count > 0 ? open_door(&dial) : CF_OK,
                                   &(struct cf_exchange){.mine = &dial.own,
                                                         .all = cards,
                                                         .size = sizeof *cards,
                                                         .from = count > 0 ? peers : &count,
                                                         .from_count = count});
    if (status == CF_OK)
        status = call_peers(&dial, cards, count);
    cf_door_close(&dial.door);
    if (status == CF_OK)
        status = cf_bootstrap_agree(job->world, check_callers(&dial));
    for (int i = 0; i < count && status != CF_OK; i++)
        cf_fd_close(&sockets[i]);
    free(cards);
    return status;
}
