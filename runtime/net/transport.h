/* What a transport does for network.c and for the switchboard. */
#ifndef CF_RUNTIME_NET_TRANSPORT_H
#define CF_RUNTIME_NET_TRANSPORT_H

#include "runtime/net/network.h"

#define CF_FABRIC_MAX 14 /* bytes of a fabric's name that are compared and shown, with its NUL */

#define CF_CARD_BYTES 256

/* For networks of one link, which a switchboard makes one at a time. Only `open` waits. */
struct cf_on_demand {
    /* Optional: what a rank's links share. Collective over the world, and fails on all or none. */
    cf_status (*open)(const struct cf_job *job, const struct cf_gpu *gpu, void **shared);
    void (*close)(void *shared);

    /* For a network that is laid out. Sets its state, and writes what the peer has to know. */
    cf_status (*prepare)(struct cf_network *network, void *shared, unsigned char *card);
    /* Optional. The peer may send as soon as this has returned. */
    cf_status (*connect)(struct cf_network *network, int rank, const unsigned char *peers_card);
    /* Takes over the connection to the peer, which is withheld from children. The link is up. */
    void (*adopt)(struct cf_network *network, int socket);

    /* Optional: comes before a sleep's calls of `watch`. Returns a descriptor to poll, or -1. */
    int (*begin_sleep)(void *shared);
    /* Says what to poll for this link, if anything. False if there is something to do already. */
    bool (*watch)(struct cf_network *network, struct pollfd *fd);
    /* Optional: that descriptor has had an event. */
    void (*wake)(struct cf_network *network);

    /* A step toward closing a link that is up. True once closing would lose nothing. */
    bool (*wind_down)(struct cf_network *network);
    /* Undoes as much as was done, once there is a state. */
    void (*drop)(struct cf_network *network);
};

struct cf_transport {
    const char *name;
    const struct cf_on_demand *on_demand;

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

    /* Optional, all or none: as the cf_link functions. `lend` is like `post`. */
    void (*lend)(struct cf_network *network, struct cf_link *link, const void *from, size_t bytes);
    void (*land)(struct cf_network *network, struct cf_link *link, void *to, size_t bytes);
    void (*reclaim)(struct cf_network *network, struct cf_link *link);

    /* Makes the peers see their links as lost. */
    void (*hang_up)(struct cf_network *network);

    void (*poll)(struct cf_network *network);
    bool (*is_flushed)(const struct cf_network *network);
    void (*sleep)(struct cf_network *network, uint64_t ns);
};

/* Maps the pool of a zeroed network, and gives each link its peer and its slots. */
cf_status cf_network_lay_out(struct cf_network *network, const struct cf_network_plan *plan);

/* What cf_network_open does once the ranks have chosen. */
cf_status cf_network_open_on(struct cf_network *network, const struct cf_job *job,
                             const struct cf_network_plan *plan,
                             const struct cf_transport *transport);

extern const struct cf_transport cf_tcp_transport;

/* Only where CF_HAVE_IB is defined. */
extern const struct cf_transport cf_ib_transport;

#endif
