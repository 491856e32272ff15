/* The steps toward a link that are the same at init and on demand. */
#ifndef CF_RUNTIME_NET_VERBS_SETUP_H
#define CF_RUNTIME_NET_VERBS_SETUP_H

#include "runtime/net/transport.h"
#include "runtime/net/verbs/links.h"

/* One end of a link, as the other must know it. */
struct cf_ib_end {
    int64_t peer;
    uint32_t qpn;
    uint32_t psn;
    struct cf_ib_ring rings[CF_SPACES];
};

cf_status cf_ib_ports_find(const struct cf_job *job, struct cf_ib_ports *ports);

/* Collective over the world. A rank that wants no port gives NULL for `ports` and `port`. */
cf_status cf_ib_port_take(const struct cf_job *job, const struct cf_gpu *gpu,
                          const struct cf_ib_ports *ports, cf_status own, struct cf_ib_port *port);

/* Registers the pool with an adapter that is open. */
cf_status cf_ib_pool_register(struct cf_network *network);

cf_status cf_ib_link_create(struct cf_network *network, int index, struct cf_ib_end *own);
cf_status cf_ib_link_connect(struct cf_network *network, int index, int rank,
                             const struct cf_ib_address *address, const struct cf_ib_end *theirs);

extern const struct cf_on_demand cf_ib_on_demand;

#endif
