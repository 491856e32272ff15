#include "runtime/net/verbs/setup.h"

#include <stdlib.h>

#include "base/text.h"
#include "runtime/gpu/gpu.h"
#include "runtime/net/verbs/sysfs.h"

cf_status cf_ib_ports_find(const struct cf_job *job, struct cf_ib_ports *ports)
{
    cf_status status = cf_ib_ports_list(ports);

    return status == CF_OK ? cf_ib_ports_narrow(ports, CF_SYSFS, job->settings) : status;
}

static struct cf_ib_near find_near(const struct cf_ib_ports *ports, const struct cf_gpu *gpu)
{
    struct cf_ib_seat seat = {.gpu_bus_id = gpu ? gpu->bus_id : NULL};

    /* With no CPU known, all ports are equally near. */
    if (sched_getaffinity(0, sizeof seat.cpus, &seat.cpus) != 0)
        CPU_ZERO(&seat.cpus);
    return cf_ib_ports_near(ports, CF_SYSFS, &seat);
}

/* A rank that wants one hears which ports are near the ranks before it on its node. */
cf_status cf_ib_port_take(const struct cf_job *job, const struct cf_gpu *gpu,
                          const struct cf_ib_ports *ports, cf_status own, struct cf_ib_port *port)
{
    const struct cf_layout *layout = job->layout;
    int before = ports ? layout->local_rank : 0;
    struct cf_ib_near *all = calloc((size_t)before + 1, sizeof *all);
    struct cf_ib_near mine = ports ? find_near(ports, gpu) : (struct cf_ib_near){0};
    cf_status status = cf_bootstrap_exchange(
        job->world, own == CF_OK && !all ? cf_fail_memory() : own,
        &(struct cf_exchange){.mine = &mine,
                              .all = all,
                              .size = sizeof mine,
                              .from = &layout->members[layout->first[layout->node]],
                              .from_count = all ? before : 0});

    if (status == CF_OK && ports && all) {
        all[before] = mine;
        *port = *cf_ib_ports_share(ports, all, before + 1);
    }
    free(all);
    return status;
}

cf_status cf_ib_pool_register(struct cf_network *network)
{
    struct cf_ib *ib = network->state;

    return cf_ib_register(&ib->adapter, network->pool, network->pool_bytes,
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, &ib->pool_mr);
}

cf_status cf_ib_link_create(struct cf_network *network, int index, struct cf_ib_end *own)
{
    struct cf_ib *ib = network->state;
    struct cf_ib_queue *queue = &ib->links[index].queue;
    const struct cf_link *link = &network->links[index];
    cf_status status =
        cf_ib_queue_create(&ib->adapter, CF_IB_DEPTH, IBV_ACCESS_REMOTE_WRITE, queue);

    if (status != CF_OK)
        return status;
    *own = (struct cf_ib_end){link->peer, queue->qp->qp_num, queue->first_psn, {{0}}};
    for (enum cf_space space = 0; space < CF_SPACES; space++)
        own->rings[space] =
            (struct cf_ib_ring){(uintptr_t)link->in[space], cf_ib_region(ib, space)->rkey};
    return cf_ib_listen(ib, index);
}

cf_status cf_ib_link_connect(struct cf_network *network, int index, int rank,
                             const struct cf_ib_address *address, const struct cf_ib_end *theirs)
{
    struct cf_ib *ib = network->state;
    struct cf_ib_link *own = &ib->links[index];
    int peer = network->links[index].peer;
    struct cf_ib_route route;
    cf_status status = cf_ib_route_find(&ib->adapter.port, address, rank < peer, &route);

    if (status != CF_OK)
        return status;
    for (enum cf_space space = 0; space < CF_SPACES; space++)
        own->theirs[space] = theirs->rings[space];
    status = cf_ib_queue_connect(&own->queue, &route, theirs->qpn, theirs->psn);
    if (status != CF_OK)
        return cf_fail(status,
                       "%s; choose ports that reach each other with COLLFORGE_IB_DEVICE, or set "
                       "COLLFORGE_TRANSPORT=tcp",
                       cf_last_error());
    cf_log(CF_LOG_DEBUG, "rank %d reaches rank %d by %s %d, with an MTU of %d", rank, peer,
           route.path.is_global ? "GID" : "LID",
           route.path.is_global ? route.path.grh.sgid_index : route.path.dlid, 128 << route.mtu);
    return CF_OK;
}
