/*
 * Links on demand. A rank's share one context, protection domain and completion channel, which are
 * opened with the first. Each has a completion queue of its own, and its line as its tripwire.
 */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "runtime/fork.h"
#include "runtime/net/verbs/setup.h"

struct shared {
    struct cf_ib_adapter adapter; /* with no completion queue */
    size_t links;
    cf_status
        status; /* an error if the rank has no port, which matters only once it wants a link */
    char why_no_port[CF_MESSAGE_MAX];
};

struct card {
    struct cf_ib_address address;
    struct cf_ib_end end;
};

_Static_assert(sizeof(struct card) <= CF_CARD_BYTES, "a card fits");

static void close_shared(void *context)
{
    struct shared *shared = context;

    cf_ib_adapter_close(&shared->adapter);
    free(shared);
}

static cf_status open_shared(const struct cf_job *job, const struct cf_gpu *gpu, void **result)
{
    struct shared *shared = calloc(1, sizeof *shared);
    struct cf_ib_ports ports;

    *result = shared;
    if (!shared)
        return cf_ib_port_take(job, gpu, NULL, cf_fail_memory(), NULL);
    shared->status = cf_ib_ports_find(job, &ports);
    if (shared->status == CF_OK)
        return cf_ib_port_take(job, gpu, &ports, CF_OK, &shared->adapter.port);
    cf_error_copy(shared->why_no_port, sizeof shared->why_no_port);
    return cf_ib_port_take(job, gpu, NULL, CF_OK, NULL);
}

static cf_status open_adapter(struct shared *shared)
{
    struct cf_ib_port port = shared->adapter.port;
    cf_status status;

    if (shared->status != CF_OK)
        return cf_fail(shared->status, "this rank cannot use InfiniBand: %s", shared->why_no_port);
    if (shared->adapter.context)
        return CF_OK;
    status = cf_ib_adapter_open(&shared->adapter, 0);
    if (status != CF_OK) {
        cf_ib_adapter_close(&shared->adapter);
        shared->adapter.port = port;
    }
    return status;
}

static cf_status prepare(struct cf_network *network, void *context, unsigned char *bytes)
{
    struct shared *shared = context;
    struct card card = {.address = shared->adapter.port.address};
    struct cf_ib *ib;
    cf_status status;

    shared->adapter.wanted_bytes = (shared->links + 1) * network->pool_bytes;
    status = open_adapter(shared);
    if (status != CF_OK)
        return status;
    ib = network->state = calloc(1, sizeof *ib);
    if (!ib)
        return cf_fail_memory();
    ib->adapter = shared->adapter;
    status = cf_ib_adapter_add_cq(&ib->adapter, CF_IB_COMPLETIONS_PER_LINK);
    if (status == CF_OK)
        status = cf_ib_pool_register(network);
    if (status == CF_OK)
        status = cf_ib_link_create(network, 0, &card.end);
    shared->links += status == CF_OK;
    memcpy(bytes, &card, sizeof card);
    return status;
}

static cf_status connect_link(struct cf_network *network, int rank, const unsigned char *bytes)
{
    const struct cf_ib_port *port = &((struct cf_ib *)network->state)->adapter.port;
    struct card card;
    cf_status status;

    memcpy(&card, bytes, sizeof card);
    status = cf_ib_link_connect(network, 0, rank, &card.address, &card.end);
    if (status != CF_OK)
        return cf_fail(status, "cannot connect %s:%u to it: %s", port->device, port->number,
                       cf_last_error());
    return CF_OK;
}

static void adopt(struct cf_network *network, int socket)
{
    static const struct cf_patience between_looks = {.timeout_ns = CF_SECOND / 10};
    struct cf_ib *ib = network->state;

    ib->tripwires[0] = socket;
    ib->has_tripwires = true;
    ib->next_look = cf_wait_begin(&between_looks);
}

static int begin_sleep(void *context)
{
    const struct shared *shared = context;

    if (!shared->adapter.channel)
        return -1;
    cf_ib_clear_events(&shared->adapter);
    return shared->adapter.channel->fd;
}

static bool watch(struct cf_network *network, struct pollfd *fd)
{
    *fd = cf_ib_tripwire(network->state, 0);
    return cf_ib_arm(network);
}

static void wake(struct cf_network *network)
{
    cf_ib_trip(network, 0);
}

static void drop(struct cf_network *network)
{
    struct cf_ib *ib = network->state;

    cf_ib_queue_destroy(&ib->links[0].queue);
    if (ib->has_tripwires)
        cf_fork_close(ib->tripwires[0]);
    cf_ib_deregister(&ib->pool_mr);
    if (ib->adapter.cq)
        cf_ibv.destroy_cq(ib->adapter.cq);
    free(ib);
}

const struct cf_on_demand cf_ib_on_demand = {
    .open = open_shared,
    .close = close_shared,
    .prepare = prepare,
    .connect = connect_link,
    .adopt = adopt,
    .begin_sleep = begin_sleep,
    .watch = watch,
    .wake = wake,
    .wind_down = cf_ib_wind_down,
    .drop = drop,
};
