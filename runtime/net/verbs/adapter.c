#include "runtime/net/verbs/adapter.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "base/text.h"

enum {
    ACK_TIMEOUT = 18, /* 4.096 us times 2 to this power: about a second */
    RETRIES = 6,      /* Soft-RoCE takes 7, the most there can be, for no limit */
    RNR_TIMER = 12,   /* 0.64 ms. Receives are posted ahead, so neither end should need it. */
    PSN_MASK = 0xffffff
};

/* Queues count as locked memory too. A limit of 0 gives EPERM, and any other ENOMEM. */
static cf_status fail_to(const struct cf_ib_adapter *adapter, const char *what)
{
    bool may_be_limit = errno == ENOMEM || errno == EPERM;
    cf_status status = cf_fail_errno("cannot %s on adapter %s", what, adapter->port.device);
    struct rlimit limit;

    if (!may_be_limit || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return status;
    return cf_fail(status,
                   "%s; `ulimit -l` is %llu KiB (%llu bytes) for the whole process, and this rank "
                   "wants to lock %zu bytes and its queues: raise it (`ulimit -l unlimited`, "
                   "memlock in /etc/security/limits.conf, LimitMEMLOCK for slurmd, --ulimit "
                   "memlock=-1 for Docker), or set COLLFORGE_TRANSPORT=tcp",
                   cf_last_error(), (unsigned long long)limit.rlim_cur / 1024,
                   (unsigned long long)limit.rlim_cur, adapter->wanted_bytes);
}

cf_status cf_ib_adapter_open(struct cf_ib_adapter *adapter, int completions)
{
    cf_status status;

    cf_verbs_prepare_for_fork();
    status = cf_ib_port_open(&adapter->port, &adapter->context);
    if (status != CF_OK)
        return status;
    adapter->pd = cf_ibv.alloc_pd(adapter->context);
    if (!adapter->pd)
        return fail_to(adapter, "create a protection domain");
    adapter->channel = cf_ibv.create_comp_channel(adapter->context);
    if (!adapter->channel || fcntl(adapter->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return fail_to(adapter, "create a completion channel");
    return completions > 0 ? cf_ib_adapter_add_cq(adapter, completions) : CF_OK;
}

cf_status cf_ib_adapter_add_cq(struct cf_ib_adapter *adapter, int completions)
{
    adapter->cq = cf_ibv.create_cq(adapter->context, completions, NULL, adapter->channel, 0);
    return adapter->cq ? CF_OK : fail_to(adapter, "create a completion queue");
}

void cf_ib_adapter_close(struct cf_ib_adapter *adapter)
{
    if (adapter->cq)
        cf_ibv.destroy_cq(adapter->cq);
    if (adapter->channel)
        cf_ibv.destroy_comp_channel(adapter->channel);
    if (adapter->pd)
        cf_ibv.dealloc_pd(adapter->pd);
    if (adapter->context)
        cf_ibv.close_device(adapter->context);
    *adapter = (struct cf_ib_adapter){0};
}

cf_status cf_ib_register(const struct cf_ib_adapter *adapter, void *pages, size_t bytes, int access,
                         struct ibv_mr **mr)
{
    *mr = cf_ibv.reg_mr(adapter->pd, pages, bytes, access);
    return *mr ? CF_OK : fail_to(adapter, "register memory");
}

void cf_ib_deregister(struct ibv_mr **mr)
{
    if (*mr)
        cf_ibv.dereg_mr(*mr);
    *mr = NULL;
}

static cf_status advance(struct ibv_qp *qp, struct ibv_qp_attr *change, int mask, const char *what)
{
    errno = cf_ibv.modify_qp(qp, change, IBV_QP_STATE | mask);
    return errno ? cf_fail_errno("cannot %s", what) : CF_OK;
}

cf_status cf_ib_queue_create(const struct cf_ib_adapter *adapter, unsigned depth, unsigned access,
                             struct cf_ib_queue *queue)
{
    /* No query tells how much an adapter can send inline. */
    static const uint32_t inline_bytes[] = {256, 64, 0};
    /* NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the mask leaves it out */
    struct ibv_qp_attr start = {.qp_state = IBV_QPS_INIT,
                                .port_num = (uint8_t)adapter->port.number,
                                .qp_access_flags = access};

    /* Random, so that stray packets for an earlier owner of the queue's number are dropped. */
    if (getrandom(&queue->first_psn, sizeof queue->first_psn, 0) < 0)
        return cf_fail_errno("cannot get random bytes");
    queue->first_psn &= PSN_MASK;
    for (size_t i = 0; i < CF_COUNT_OF(inline_bytes) && !queue->qp; i++) {
        struct ibv_qp_init_attr wanted = {.send_cq = adapter->cq,
                                          .recv_cq = adapter->cq,
                                          .cap = {.max_send_wr = depth,
                                                  .max_recv_wr = depth,
                                                  .max_send_sge = 1,
                                                  .max_recv_sge = 1,
                                                  .max_inline_data = inline_bytes[i]},
                                          .qp_type = IBV_QPT_RC,
                                          .sq_sig_all = 1};

        queue->qp = cf_ibv.create_qp(adapter->pd, &wanted);
        queue->inline_bytes = inline_bytes[i];
    }
    if (!queue->qp)
        return fail_to(adapter, "create a queue pair");
    return advance(queue->qp, &start, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                   "start a queue pair");
}

cf_status cf_ib_queue_connect(const struct cf_ib_queue *queue, const struct cf_ib_route *route,
                              uint32_t peer_qpn, uint32_t peer_psn)
{
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR,
                                    .ah_attr = route->path,
                                    .path_mtu = route->mtu,
                                    .dest_qp_num = peer_qpn,
                                    .rq_psn = peer_psn & PSN_MASK,
                                    .max_dest_rd_atomic = 1,
                                    .min_rnr_timer = RNR_TIMER};
    /* NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the mask leaves it out */
    struct ibv_qp_attr sending = {.qp_state = IBV_QPS_RTS,
                                  .sq_psn = queue->first_psn,
                                  .timeout = ACK_TIMEOUT,
                                  .retry_cnt = RETRIES,
                                  .rnr_retry = RETRIES,
                                  .max_rd_atomic = 1};
    cf_status status = advance(queue->qp, &receiving,
                               IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                               "find a path");

    if (status != CF_OK)
        return status;
    return advance(queue->qp, &sending,
                   IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                       IBV_QP_MAX_QP_RD_ATOMIC,
                   "make a queue pair ready to send");
}

void cf_ib_queue_destroy(struct cf_ib_queue *queue)
{
    if (queue->qp)
        cf_ibv.destroy_qp(queue->qp);
    queue->qp = NULL;
}
