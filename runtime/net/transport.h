/* What a transport does for runtime/net/network.c. */
#ifndef CF_RUNTIME_NET_TRANSPORT_H
#define CF_RUNTIME_NET_TRANSPORT_H

#include "runtime/net/network.h"

#define CF_FABRIC_MAX 14 /* bytes of a fabric's name that are compared and shown, with its NUL */

struct cf_transport {
    const char *name;

    /*
     * Looks at this node alone, and keeps nothing. On CF_OK, `fabric` is a few static words, such
     * as "RoCE", that must be equal on all ranks. CF_ERROR_UNSUPPORTED says why the node lacks the
     * transport; any other error, such as a setting that names no device here, ends init. TCP,
     * which every node has, has no probe.
     */
    cf_status (*probe)(const struct cf_job *job, const struct cf_network_plan *plan,
                       const char **fabric);

    /*
     * Collective over the world, ranks without links included, and fails on all ranks or none.
     * The pool is mapped, and each link has its peer and its host slots in both spaces.
     */
    cf_status (*open)(struct cf_network *network, const struct cf_job *job,
                      const struct cf_network_plan *plan);

    /* Undoes as much as open did, before the pool is unmapped. */
    void (*close)(struct cf_network *network);

    /* The link's count has not been raised yet; the caller does that next. */
    void (*post)(struct cf_network *network, struct cf_link *link, enum cf_space space,
                 size_t bytes);
    void (*release)(struct cf_network *network, struct cf_link *link);

    /* Makes the peers see their links as lost. */
    void (*hang_up)(struct cf_network *network);

    void (*poll)(struct cf_network *network);
    bool (*is_flushed)(const struct cf_network *network);
    void (*sleep)(struct cf_network *network, uint64_t ns);
};

/* What cf_network_open does once the ranks have chosen. */
cf_status cf_network_open_on(struct cf_network *network, const struct cf_job *job,
                             const struct cf_network_plan *plan,
                             const struct cf_transport *transport);

extern const struct cf_transport cf_tcp_transport;

/* Only where CF_HAVE_IB is defined. */
extern const struct cf_transport cf_ib_transport;

#endif
