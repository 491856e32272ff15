/*
 * Of each pair, the higher rank calls the lower. A rank serves its door from the progress function,
 * so also while it calls others and while it waits in the agreement. That way no two ranks wait for
 * each other, strays cannot fill the backlog, and a call that fails ends everyone's wait at once.
 */
#include "runtime/bootstrap/dial.h"

#include <stdlib.h>

#include "base/text.h"
#include "runtime/bootstrap/door.h"
#include "runtime/bootstrap/socket.h"

#define CALL_NS (30 * CF_SECOND)

/* The agreement outlasts a call by this much, so that the caller's reason is what all report. */
#define GRACE_NS (2 * CF_SECOND)

struct dial {
    const struct cf_job *job;
    const int *peers;
    int count;
    int *sockets;
    struct cf_place own;
    struct cf_door door;
    const struct cf_patience *patience; /* the world's own */
    cf_status door_status;
    char door_message[CF_MESSAGE_MAX];
};

static void note_door_failure(struct dial *dial, cf_status status)
{
    if (status == CF_OK || dial->door_status != CF_OK)
        return;
    dial->door_status = status;
    cf_error_copy(dial->door_message, sizeof dial->door_message);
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

struct cf_address cf_job_proven_address(const struct cf_job *job)
{
    const struct cf_bootstrap *world = job->world;
    struct cf_address near = world->linked ? cf_address_of(world->link) : (struct cf_address){0};

    return near.version ? near : world->id.address;
}

cf_status cf_job_find_place(const struct cf_job *job, struct cf_place *place)
{
    const char *names = job->settings->ifname;
    struct cf_address hint = cf_job_proven_address(job);
    cf_status status;

    *place = (struct cf_place){.network = job->world->identity.network};
    status = cf_interface_choose(names, &hint, &place->address);
    if (status != CF_OK || place->address.version)
        return status;
    return cf_fail(CF_ERROR_SYSTEM,
                   "no network interface%s%s is up with an address: bring one up, or choose "
                   "another with COLLFORGE_IFNAME",
                   names ? " named " : "", names ? names : "");
}

cf_status cf_place_listen(struct cf_place *place, int *listener)
{
    *listener = cf_tcp_listen(&place->address);
    if (*listener < 0)
        return cf_fail_errno("cannot listen on %s, so choose another interface with "
                             "COLLFORGE_IFNAME",
                             cf_address_text(&place->address).text);
    return CF_OK;
}

bool cf_place_as_seen_from(const struct cf_place *place, const struct cf_place *own,
                           struct cf_address *address)
{
    *address = place->address;
    if (place->network == own->network)
        return true;
    address->scope = own->address.scope;
    return !cf_address_is_loopback(address);
}

static cf_status open_door(struct dial *dial)
{
    bool called = false;
    cf_status status = cf_fd_make_room((size_t)dial->count);

    if (status == CF_OK)
        status = cf_job_find_place(dial->job, &dial->own);
    for (int i = 0; i < dial->count; i++)
        called |= dial->peers[i] > dial->job->world->rank;
    if (status != CF_OK || !called)
        return status;
    return cf_place_listen(&dial->own, &dial->door.listeners[0]);
}

static cf_status call_peer(struct dial *dial, int index, const struct cf_place *place)
{
    const struct cf_bootstrap *world = dial->job->world;
    struct cf_call call = {.manners = cf_manners_in(world, false, CF_PURPOSE_DIAL),
                           .listening = true};
    struct cf_wait wait = cf_wait_begin(world->patience);
    const char *why = "that is a loopback address, which other nodes cannot reach";
    char name[CF_MESSAGE_MAX] = "";

    cf_layout_name(dial->job->layout, dial->peers[index], name);
    if (!place->address.port)
        return cf_fail(CF_ERROR_MISMATCH, "%s does not expect this rank as a peer", name);
    cf_wait_shorten(&wait, cf_smaller(CALL_NS, dial->patience->timeout_ns));
    if (cf_place_as_seen_from(place, &dial->own, &call.address)) {
        int cause = cf_call_make(&call, &wait);

        dial->sockets[index] = call.reply.socket;
        if (cause == 0)
            return CF_OK;
        why = cf_call_explain(cause);
    }
    return cf_fail(cf_wait_left(&wait) ? CF_ERROR_SYSTEM : CF_ERROR_TIMEOUT,
                   "cannot reach %s at %s: %s; set COLLFORGE_IFNAME to an interface that all nodes "
                   "share",
                   name, cf_address_text(&place->address).text, why);
}

static cf_status call_peers(struct dial *dial, const struct cf_place *places, int count)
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
            status = call_peer(dial, i, &places[i]);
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
        .door =
            {cf_manners_in(job->world, true, CF_PURPOSE_DIAL), {-1, -1}, admit, &dial, .count = 0},
        .patience = job->world->patience,
    };
    struct cf_place *places = calloc((size_t)count + 1, sizeof *places);
    cf_status status;

    for (int i = 0; i < count; i++)
        sockets[i] = -1;
    if (!places)
        return cf_bootstrap_agree(job->world, cf_fail_memory());
    status = cf_bootstrap_exchange(job->world, count > 0 ? open_door(&dial) : CF_OK,
                                   &(struct cf_exchange){.mine = &dial.own,
                                                         .all = places,
                                                         .size = sizeof *places,
                                                         .from = count > 0 ? peers : &count,
                                                         .from_count = count});
    if (status == CF_OK)
        status = call_peers(&dial, places, count);
    cf_door_close(&dial.door);
    if (status == CF_OK)
        status = cf_bootstrap_agree(job->world, check_callers(&dial));
    for (int i = 0; i < count && status != CF_OK; i++)
        cf_fd_close(&sockets[i]);
    free(places);
    return status;
}
