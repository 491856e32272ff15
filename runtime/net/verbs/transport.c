/* Setting the links up: every rank takes a port, makes its queues, and swaps cards with its peers.
 */
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/fork.h"
#include "runtime/net/verbs/setup.h"

/* All of a rank's peers get the same card, and each finds its own entry. */
struct card {
    struct cf_ib_address address;
    uint32_t count;
    struct cf_ib_end entries[CF_MAX_LINKS];
};

_Static_assert(sizeof(struct card) <= CF_EXCHANGE_MAX, "a card fits one exchange");

static cf_status probe(const struct cf_job *job, const struct cf_network_plan *plan,
                       const char **fabric)
{
    struct cf_ib_ports ports;
    cf_status status = cf_ib_ports_find(job, &ports);

    if (status != CF_OK)
        return status;
    if (plan->slot_bytes > CF_IB_LENGTH_MASK)
        return cf_fail(CF_ERROR_UNSUPPORTED, "slots of %zu bytes are too large for verbs",
                       plan->slot_bytes);
    *fabric = ports.at[0].address.is_roce ? "RoCE" : "InfiniBand";
    return CF_OK;
}

static cf_status take_port(struct cf_ib *ib, const struct cf_job *job, const struct cf_gpu *gpu,
                           cf_status status)
{
    struct cf_ib_ports ports;

    if (status == CF_OK && ib)
        status = cf_ib_ports_find(job, &ports);
    if (status == CF_OK && ib)
        return cf_ib_port_take(job, gpu, &ports, CF_OK, &ib->adapter.port);
    return cf_ib_port_take(job, gpu, NULL, status, NULL);
}

static void try_gpudirect(struct cf_network *network, const struct cf_job *job,
                          const struct cf_gpu *gpu)
{
    struct cf_ib *ib = network->state;
    char name[CF_MESSAGE_MAX] = "";

    if (cf_ib_direct_open(&ib->direct, network, &ib->adapter, ib->pool_mr, gpu,
                          job->world->patience) == CF_OK)
        return;
    cf_layout_name(job->layout, job->layout->rank, name);
    cf_log(CF_LOG_WARN, "%s has no GPUDirect on %s and goes through host memory: %s", name,
           ib->adapter.port.device, cf_last_error());
}

static cf_status prepare(struct cf_network *network, const struct cf_job *job,
                         const struct cf_network_plan *plan, struct card *card)
{
    struct cf_ib *ib = network->state;
    cf_status status;

    ib->adapter.wanted_bytes = network->pool_bytes;
    status = cf_ib_adapter_open(&ib->adapter, CF_IB_COMPLETIONS_PER_LINK * network->link_count);
    if (status == CF_OK)
        status = cf_ib_pool_register(network);
    if (status == CF_OK && job->settings->gpudirect && plan->allow_gpudirect && plan->gpu)
        try_gpudirect(network, job, plan->gpu);
    card->address = ib->adapter.port.address;
    card->count = (uint32_t)network->link_count;
    for (int i = 0; status == CF_OK && i < network->link_count; i++)
        status = cf_ib_link_create(network, i, &card->entries[i]);
    return status;
}

static cf_status connect_link(struct cf_network *network, int index, int rank,
                              const struct card *card)
{
    for (size_t i = 0; i < cf_smaller(card->count, CF_MAX_LINKS); i++)
        if (card->entries[i].peer == rank)
            return cf_ib_link_connect(network, index, rank, &card->address, &card->entries[i]);
    return cf_fail(CF_ERROR_MISMATCH, "it has no link to this rank");
}

static cf_status connect_all(struct cf_network *network, const struct cf_layout *layout,
                             const struct card *cards)
{
    struct cf_ib *ib = network->state;
    const struct cf_ib_port *port = &ib->adapter.port;
    char name[CF_MESSAGE_MAX] = "";

    for (int i = 0; i < network->link_count; i++) {
        int peer = network->links[i].peer;
        cf_status status = connect_link(network, i, layout->rank, &cards[i]);

        if (status != CF_OK) {
            cf_layout_name(layout, peer, name);
            return cf_fail(status, "cannot connect %s:%u to %s: %s", port->device, port->number,
                           name, cf_last_error());
        }
    }
    cf_layout_name(layout, layout->rank, name);
    cf_log(CF_LOG_INFO, "%s uses %s:%u%s%s", name, port->device, port->number,
           network->gpudirect ? " with GPUDirect through " : "",
           network->gpudirect ? ib->direct.method : "");
    return CF_OK;
}

static cf_status open_links(struct cf_network *network, const struct cf_job *job,
                            const struct cf_network_plan *plan)
{
    struct cf_ib *ib = network->link_count ? calloc(1, sizeof *ib) : NULL;
    struct card *cards = calloc((size_t)network->link_count + 1, sizeof *cards);
    struct card mine = {0};
    int peers[CF_MAX_LINKS] = {0};
    cf_status status = cards && (ib || !network->link_count) ? CF_OK : cf_fail_memory();

    network->state = ib;
    if (ib)
        ib->owner = getpid();
    for (int i = 0; i < network->link_count; i++)
        peers[i] = network->links[i].peer;
    status = take_port(ib, job, plan->gpu, status);
    if (status != CF_OK)
        goto free_cards;
    status = cf_bootstrap_exchange(job->world, ib ? prepare(network, job, plan, &mine) : CF_OK,
                                   &(struct cf_exchange){.mine = &mine,
                                                         .all = cards,
                                                         .size = sizeof mine,
                                                         .from = peers,
                                                         .from_count = network->link_count});
    if (status != CF_OK)
        goto free_cards;
    /* No rank may send before its peer's queue is connected. */
    status = cf_bootstrap_agree(job->world,
                                ib && cards ? connect_all(network, job->layout, cards) : CF_OK);
    if (ib)
        ib->connected = status == CF_OK;
    if (status == CF_OK)
        status = cf_dial(job, peers, network->link_count, ib ? ib->tripwires : NULL);
    for (int i = 0; ib && status == CF_OK && i < network->link_count; i++) {
        cf_fork_withhold(ib->tripwires[i]);
        ib->has_tripwires = true;
    }
free_cards:
    free(cards);
    return status;
}

static void close_links(struct cf_network *network)
{
    struct cf_ib *ib = network->state;

    /* A forked child shares the adapter's descriptor, and would destroy its parent's queues. */
    if (ib && ib->owner == getpid()) {
        if (ib->connected)
            cf_ib_say_goodbye(network);
        for (int i = 0; i < network->link_count; i++)
            cf_ib_queue_destroy(&ib->links[i].queue);
        for (int i = 0; ib->has_tripwires && i < network->link_count; i++)
            cf_fork_close(ib->tripwires[i]);
        cf_ib_direct_close(&ib->direct);
        cf_ib_deregister(&ib->pool_mr);
        cf_ib_adapter_close(&ib->adapter);
    }
    free(ib);
    network->state = NULL;
}

const struct cf_transport cf_ib_transport = {
    .name = "ib",
    .on_demand = &cf_ib_on_demand,
    .probe = probe,
    .open = open_links,
    .close = close_links,
    .post = cf_ib_post,
    .release = cf_ib_release,
    .hang_up = cf_ib_hang_up,
    .poll = cf_ib_poll,
    .is_flushed = cf_ib_is_flushed,
    .sleep = cf_ib_sleep,
};
