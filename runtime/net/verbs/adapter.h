/* One rank's use of one port: its completion queue, its registered memory and its queue pairs. */
#ifndef CF_RUNTIME_NET_VERBS_ADAPTER_H
#define CF_RUNTIME_NET_VERBS_ADAPTER_H

#include "runtime/net/verbs/ports.h"

struct cf_ib_adapter {
    struct cf_ib_port port;
    size_t wanted_bytes; /* all that the rank will lock, for the message if it may not */
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel; /* does not block */
    struct ibv_cq *cq;                /* for all queues */
};

struct cf_ib_queue {
    struct ibv_qp *qp;
    uint32_t first_psn;
    uint32_t inline_bytes;
};

/*
 * `port` and `wanted_bytes` are set. With 0 completions it has no completion queue yet. Call
 * cf_ib_adapter_close whatever it returns.
 */
cf_status cf_ib_adapter_open(struct cf_ib_adapter *adapter, int completions);
cf_status cf_ib_adapter_add_cq(struct cf_ib_adapter *adapter, int completions);
void cf_ib_adapter_close(struct cf_ib_adapter *adapter);

/* For whole pages of host memory. */
cf_status cf_ib_register(const struct cf_ib_adapter *adapter, void *pages, size_t bytes, int access,
                         struct ibv_mr **mr);

/* Takes NULL too, and leaves NULL. */
void cf_ib_deregister(struct ibv_mr **mr);

/*
 * A reliable connection's end, ready to take receive requests. `access` is what the other end may
 * do. Call cf_ib_queue_destroy whatever it returns.
 */
cf_status cf_ib_queue_create(const struct cf_ib_adapter *adapter, unsigned depth, unsigned access,
                             struct cf_ib_queue *queue);
cf_status cf_ib_queue_connect(const struct cf_ib_queue *queue, const struct cf_ib_route *route,
                              uint32_t peer_qpn, uint32_t peer_psn);
void cf_ib_queue_destroy(struct cf_ib_queue *queue);

#endif
