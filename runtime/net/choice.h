/* The ranks' agreement on the transport between nodes. */
#ifndef CF_RUNTIME_NET_CHOICE_H
#define CF_RUNTIME_NET_CHOICE_H

#include "runtime/net/transport.h"

/*
 * Collective over the world, and fails on all ranks or none. `ib` is NULL in a package without
 * InfiniBand. `chosen` becomes `ib` on all ranks, or the TCP transport on all.
 */
cf_status cf_transport_choose(const struct cf_job *job, const struct cf_network_plan *plan,
                              const struct cf_transport *ib, const struct cf_transport **chosen);

#endif
