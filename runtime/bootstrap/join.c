/* Forming a star: the hub opens its door, the others call it, and all take a first step. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/bootstrap/hub.h"
#include "runtime/bootstrap/layout.h"
#include "runtime/bootstrap/socket.h"
#include "runtime/fork.h"

/*
 * A rank with no route to the id's address can only hope that rank 0 starts on its own node. It
 * waits for that share of the timeout, but for at least that long.
 */
#define NO_ROUTE_SHARE 20
#define NO_ROUTE_LEAST_NS (3 * CF_SECOND)

/* How long a rank 0 whose port is taken asks whether another rank 0 has it. */
#define RIVAL_NS CF_SECOND

/* What each rank tells the hub in the first step. */
struct place {
    uint64_t node;
    uint64_t network;
    int rank;
    int by_tcp;
};

struct join {
    struct cf_bootstrap *bootstrap;
    enum cf_purpose purpose;
    struct cf_wait wait;
    bool named;            /* COLLFORGE_IFNAME is set and valid */
    struct cf_address own; /* and then this node's address on it, if it has one */
    struct cf_reception reception;
};

static struct cf_manners manners_of(const struct join *join, bool listening)
{
    const struct cf_bootstrap *bootstrap = join->bootstrap;

    return cf_manners_of(&bootstrap->id, listening, join->purpose, bootstrap->rank,
                         bootstrap->ranks, bootstrap->identity.host);
}

static bool made_elsewhere(const struct cf_bootstrap *bootstrap)
{
    return bootstrap->id.network && bootstrap->id.network != bootstrap->identity.network;
}

static struct cf_call plan_call(const struct join *join)
{
    const struct cf_bootstrap *bootstrap = join->bootstrap;
    uint64_t share = bootstrap->patience->timeout_ns / NO_ROUTE_SHARE;
    struct cf_call call = {
        .manners = manners_of(join, false),
        .try_unix = true,
        .name = bootstrap->id.name[join->purpose],
        .node = bootstrap->identity.node,
        .no_route_ns = UINT64_MAX,
    };

    if (join->purpose == CF_PURPOSE_NODE)
        return call;
    call.address = bootstrap->id.address;
    if (bootstrap->id.network == bootstrap->identity.network)
        return call;
    /* An agreed loopback address means that rank 0 is to start here, with or without a network. */
    if (made_elsewhere(bootstrap) || !cf_address_is_loopback(&call.address))
        call.no_route_ns = share > NO_ROUTE_LEAST_NS ? share : NO_ROUTE_LEAST_NS;
    call.misplaced = !call.address.version || cf_address_is_loopback(&call.address);
    if (call.address.scope && made_elsewhere(bootstrap)) {
        struct cf_address own = join->own;

        if (!join->named)
            cf_interface_choose(NULL, NULL, &own);
        call.address.scope = own.scope;
    }
    return call;
}

static void advise_caller(const struct cf_bootstrap *bootstrap, int cause, char *message)
{
    const struct cf_id *id = &bootstrap->id;

    if (!id->address.version)
        cf_text_append(message, CF_MESSAGE_MAX,
                       "it is not on this node, and the unique id has no address, because %s had "
                       "no usable network interface",
                       id->host);
    else
        cf_text_append(message, CF_MESSAGE_MAX, "it is not on this node, and at %s: %s",
                       cf_address_text(&id->address).text, cf_call_explain(cause));
    if (cf_address_is_loopback(&id->address))
        cf_text_append(message, CF_MESSAGE_MAX,
                       "; that is a loopback address, which other nodes cannot reach");
    cf_text_append(message, CF_MESSAGE_MAX,
                   ". If rank 0 is only slow, raise COLLFORGE_TIMEOUT. Across nodes, rank 0 must "
                   "run on %s%s, and COLLFORGE_IFNAME there must name an interface that all nodes "
                   "reach",
                   id->host, id->network ? ", where the unique id was made" : "");
}

static cf_status fail_to_call(const struct join *join, int cause)
{
    const struct cf_bootstrap *bootstrap = join->bootstrap;
    uint64_t left = cf_wait_left(&join->wait);
    char message[CF_MESSAGE_MAX] = "";

    cf_bootstrap_name(bootstrap, bootstrap->rank, message);
    cf_text_append(message, sizeof message, " waited %.1f s for ",
                   cf_seconds(join->wait.limit - left));
    cf_bootstrap_name(bootstrap, 0, message);
    cf_text_append(message, sizeof message, ": ");
    if (cause == EUSERS || cause == EMFILE)
        cf_text_append(message, sizeof message, "%s", cf_call_explain(cause));
    else if (join->purpose == CF_PURPOSE_WORLD)
        advise_caller(bootstrap, cause, message);
    else
        cf_text_append(message, sizeof message, "if it is only slow, raise COLLFORGE_TIMEOUT");
    return cf_fail(left ? CF_ERROR_SYSTEM : CF_ERROR_TIMEOUT, "%s", message);
}

static cf_status take_link(struct cf_bootstrap *bootstrap, const struct cf_arrival *reply)
{
    const struct cf_greeting *hub = &reply->greeting;

    bootstrap->link = reply->socket;
    bootstrap->linked = true;
    memcpy(bootstrap->hub_host, hub->host, CF_HOST_NAME_MAX);
    if (hub->wire_version == CF_WIRE_VERSION)
        return CF_OK;
    return cf_fail(CF_ERROR_MISMATCH,
                   "rank %d (%s) has wire version %u and rank 0 (%s) has wire version %u: use one "
                   "Collforge release on all ranks",
                   bootstrap->rank, bootstrap->identity.host, CF_WIRE_VERSION, hub->host,
                   hub->wire_version);
}

static cf_status call_hub(struct join *join)
{
    struct cf_call call = plan_call(join);
    int cause = cf_call_make(&call, &join->wait);

    return cause ? fail_to_call(join, cause) : take_link(join->bootstrap, &call.reply);
}

/*
 * The others call an agreed address whichever interface is named. So that interface is the place to
 * listen only if it has this address, or keeps the job on its node.
 */
static bool is_confined(const struct join *join)
{
    const struct cf_id *id = &join->bootstrap->id;

    return !id->network && join->named &&
           (!join->own.version || cf_address_is_loopback(&join->own) ||
            cf_address_equal(&join->own, &id->address));
}

/* A host's own name often resolves to 127.0.1.1, and a number may be a translated address. */
static int listen_on_tcp(const struct join *join, struct cf_address *address)
{
    const struct cf_id *id = &join->bootstrap->id;
    bool is_exact = id->network || is_confined(join);
    int listener = -1;

    *address = is_confined(join) ? join->own : id->address;
    address->port = id->address.port;
    errno = EADDRNOTAVAIL;
    if (address->version &&
        (is_exact || !id->by_name || (join->named && !cf_address_is_loopback(address))))
        listener = cf_tcp_listen(address);
    if (listener >= 0 || errno != EADDRNOTAVAIL || is_exact ||
        (!id->by_name && cf_address_is_loopback(address)))
        return listener;
    *address = (struct cf_address){.version = 6, .port = id->address.port};
    listener = cf_tcp_listen(address);
    if (listener >= 0 || errno == EADDRINUSE)
        return listener;
    address->version = 4;
    return cf_tcp_listen(address);
}

/* The hub cannot tell whether the job needs TCP, so this comes out only if ranks stay away. */
static void advise_hub(struct join *join, const struct cf_address *address, int cause)
{
    const struct cf_bootstrap *bootstrap = join->bootstrap;
    char *advice = join->reception.advice;
    size_t size = sizeof join->reception.advice;

    if (!address->version)
        snprintf(advice, size,
                 ". No other node can call in, for want of a usable network interface on %s: see "
                 "COLLFORGE_IFNAME",
                 bootstrap->id.host);
    else if (cause)
        snprintf(advice, size, ". No other node can call in, as rank 0 cannot listen on %s: %s",
                 cf_address_text(address).text, strerror(cause));
    else
        snprintf(advice, size,
                 ". Rank 0 listens on %s; if other nodes cannot reach that%s, set COLLFORGE_IFNAME",
                 cf_address_text(address).text,
                 cf_address_is_loopback(address) ? " loopback address" : "");
    if (made_elsewhere(bootstrap))
        cf_text_append(advice, size,
                       ". The unique id was made on another node (%s), and across nodes rank 0 "
                       "must run where it was made",
                       bootstrap->id.host);
}

static cf_status open_hub(struct join *join)
{
    cf_status status = cf_hub_open(join->bootstrap);

    if (status == CF_OK)
        return CF_OK;
    cf_hub_close(join->bootstrap);
    return cf_hub_turn_away(join->bootstrap, &join->reception.door, join->wait, status);
}

/* A second rank 0 finds the name or the port taken and calls in, which gets it found out. */
static cf_status open_door(struct join *join)
{
    struct cf_bootstrap *bootstrap = join->bootstrap;
    struct cf_door *door = &join->reception.door;
    struct cf_address address;
    int cause;

    door->manners = manners_of(join, true);
    door->listeners[0] =
        cf_unix_listen(bootstrap->id.name[join->purpose], bootstrap->identity.node);
    if (door->listeners[0] < 0)
        return errno == EADDRINUSE ? call_hub(join)
                                   : cf_fail_errno("cannot listen for the other ranks");
    if (join->purpose == CF_PURPOSE_NODE)
        return open_hub(join);
    door->listeners[1] = listen_on_tcp(join, &address);
    cause = door->listeners[1] < 0 ? errno : 0;
    advise_hub(join, &address, cause);
    if (cause == EADDRINUSE) {
        struct cf_call call = plan_call(join);
        struct cf_wait wait = join->wait;

        call.try_unix = false;
        call.listening = true;
        cf_wait_shorten(&wait, RIVAL_NS);
        if (cf_call_make(&call, &wait) == 0)
            return take_link(bootstrap, &call.reply);
    }
    return open_hub(join);
}

static int compare_places(const void *a, const void *b)
{
    const struct place *first = a;
    const struct place *second = b;

    if (first->node != second->node)
        return first->node < second->node ? -1 : 1;
    return first->rank - second->rank;
}

static cf_status fail_for_places(const struct cf_bootstrap *bootstrap, int one, int other)
{
    char names[CF_MESSAGE_MAX] = "";

    cf_bootstrap_name(bootstrap, one, names);
    cf_text_append(names, sizeof names, " and ");
    cf_bootstrap_name(bootstrap, other, names);
    return cf_fail(CF_ERROR_MISMATCH,
                   "%s count as one node, but cannot reach each other's Unix sockets from their "
                   "machines or network namespaces: give them different values of "
                   "COLLFORGE_HOST_ID",
                   names);
}

/* On the hub: the ranks of each node must be able to meet. */
static cf_status check_places(const struct cf_bootstrap *bootstrap)
{
    struct place *places = calloc((size_t)bootstrap->ranks, sizeof *places);
    cf_status status = CF_OK;

    if (!places)
        return cf_hub_fail_memory(bootstrap);
    for (int rank = 0; rank < bootstrap->ranks; rank++) {
        memcpy(&places[rank], bootstrap->hub->seats[rank].request.body, sizeof *places);
        places[rank].rank = rank;
    }
    qsort(places, (size_t)bootstrap->ranks, sizeof *places, compare_places);
    for (int i = 1; i < bootstrap->ranks && status == CF_OK; i++) {
        const struct place *a = &places[i - 1];
        const struct place *b = &places[i];

        if (a->node == b->node && (a->network != b->network || a->by_tcp != b->by_tcp))
            status = fail_for_places(bootstrap, a->rank, b->rank);
    }
    free(places);
    return status;
}

static cf_status form_star(struct join *join, cf_status own)
{
    struct cf_bootstrap *bootstrap = join->bootstrap;
    struct place place = {bootstrap->identity.node, bootstrap->identity.network, 0, 0};
    struct cf_exchange first = {.mine = &place, .size = sizeof place, .from = &bootstrap->rank};
    char cause[CF_MESSAGE_MAX];
    cf_status status;

    cf_error_copy(cause, sizeof cause);
    join->reception.door = (struct cf_door){.listeners = {-1, -1}};
    if (bootstrap->ranks == 1 && bootstrap->rank == 0)
        status = cf_hub_open(bootstrap);
    else
        status = bootstrap->rank == 0 ? open_door(join) : call_hub(join);
    if (status == CF_OK) {
        cf_error_set("%s", cause);
        place.by_tcp = bootstrap->linked && cf_address_of(bootstrap->link).version;
        status = cf_step_run(bootstrap, bootstrap->ranks > 1 ? &join->reception : NULL,
                             check_places, join->wait, own, &first);
    } else {
        bootstrap->lost = true;
        if (own != CF_OK)
            status =
                cf_fail(own, "%s; and the other ranks cannot be told: %s", cause, cf_last_error());
    }
    cf_door_close(&join->reception.door);
    /* So that the others do not wait for this rank. */
    if (bootstrap->lost)
        cf_bootstrap_close(bootstrap);
    return status;
}

cf_status cf_bootstrap_join(struct cf_bootstrap *world, const struct cf_id *id, int rank, int ranks,
                            const struct cf_settings *settings, const struct cf_patience *patience,
                            cf_status own)
{
    struct join join = {
        .bootstrap = world, .purpose = CF_PURPOSE_WORLD, .wait = cf_wait_begin(patience)};

    *world = (struct cf_bootstrap){.rank = rank, .ranks = ranks, .patience = patience, .id = *id};
    cf_identity_find(settings->host_id, &world->identity);
    if (settings->ifname && ranks > 1) {
        cf_status status = cf_interface_choose(settings->ifname, &id->address, &join.own);

        join.named = status == CF_OK;
        own = join.named ? own : status;
    }
    if (own == CF_OK && id->wire_version != CF_WIRE_VERSION)
        own = cf_fail(CF_ERROR_MISMATCH,
                      "the unique id has wire version %u and this library has wire version %u: use "
                      "one Collforge release throughout",
                      id->wire_version, CF_WIRE_VERSION);
    /* A socket to the world and one to the node, which would wait for a rank that lacked it. */
    if (own == CF_OK && rank > 0)
        own = cf_fd_make_room(2);
    return form_star(&join, own);
}

/* A node's sockets last as long as the communicator, so the rank may well fork meanwhile. */
static void withhold_sockets(const struct cf_bootstrap *node)
{
    if (node->linked)
        cf_fork_withhold(node->link);
    for (int rank = 1; node->hub && rank < node->ranks; rank++)
        if (node->hub->seats[rank].socket >= 0)
            cf_fork_withhold(node->hub->seats[rank].socket);
}

cf_status cf_bootstrap_join_node(struct cf_bootstrap *node, const struct cf_bootstrap *world,
                                 const struct cf_layout *layout, const struct cf_patience *patience)
{
    struct join join = {
        .bootstrap = node, .purpose = CF_PURPOSE_NODE, .wait = cf_wait_begin(patience)};
    cf_status status;

    *node = (struct cf_bootstrap){
        .rank = layout->local_rank,
        .ranks = layout->local_ranks,
        .patience = patience,
        .id = world->id,
        .identity = world->identity,
        .job_ranks = layout->members + layout->first[layout->node],
    };
    status = form_star(&join, CF_OK);
    withhold_sockets(node);
    return status;
}
