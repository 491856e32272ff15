/*
 * libibverbs, opened at run time. Of the functions in verbs.h, only ibv_post_send, ibv_post_recv,
 * ibv_poll_cq and ibv_req_notify_cq may be called by name: they are inline, and go through the
 * provider's table. The other inline ones, and the macros, end in the library's symbols.
 */
#ifndef CF_RUNTIME_NET_VERBS_LIBRARY_H
#define CF_RUNTIME_NET_VERBS_LIBRARY_H

#include <infiniband/verbs.h>

#include <collforge/status.h>

/* X(name without ibv_, symbol version). IBVERBS_1.0 has most of them too, with other structures. */
#define CF_VERBS_FUNCTIONS(X)                                                                      \
    X(fork_init, "1.1")                                                                            \
    X(get_device_list, "1.1")                                                                      \
    X(free_device_list, "1.1")                                                                     \
    X(get_device_name, "1.1")                                                                      \
    X(open_device, "1.1")                                                                          \
    X(close_device, "1.1")                                                                         \
    X(query_device, "1.1")                                                                         \
    X(query_port, "1.1")                                                                           \
    X(alloc_pd, "1.1")                                                                             \
    X(dealloc_pd, "1.1")                                                                           \
    X(reg_mr, "1.1")                                                                               \
    X(dereg_mr, "1.1")                                                                             \
    X(create_comp_channel, "1.0")                                                                  \
    X(destroy_comp_channel, "1.0")                                                                 \
    X(create_cq, "1.1")                                                                            \
    X(destroy_cq, "1.1")                                                                           \
    X(get_cq_event, "1.1")                                                                         \
    X(ack_cq_events, "1.1")                                                                        \
    X(create_qp, "1.1")                                                                            \
    X(modify_qp, "1.1")                                                                            \
    X(destroy_qp, "1.1")                                                                           \
    X(wc_status_str, "1.1")

#define CF_VERBS_FIELD(name, version) __typeof__(ibv_##name) *(name);

struct cf_verbs {
    CF_VERBS_FUNCTIONS(CF_VERBS_FIELD)

    /* NULL in an older library. Spelled out, because older headers lack them too. */
    struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t length,
                                    uint64_t iova, int fd, int access);
    int (*is_fork_initialized)(void);
};

/* Filled by cf_verbs_open, and constant from then on. */
extern struct cf_verbs cf_ibv;

/* Opens the library, once per process. CF_ERROR_UNSUPPORTED says why it cannot. */
cf_status cf_verbs_open(void);

/* Call before creating queues, so that a fork does not take their pages from the adapter. */
void cf_verbs_prepare_for_fork(void);

#endif
