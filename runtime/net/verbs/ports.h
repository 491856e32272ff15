/* A node's ports as plain data, and the choices made from them. `sysfs` is "/sys" but in tests. */
#ifndef CF_RUNTIME_NET_VERBS_PORTS_H
#define CF_RUNTIME_NET_VERBS_PORTS_H

#include <sched.h>

#include "base/settings.h"
#include "runtime/net/verbs/library.h"

#define CF_IB_MAX_PORTS 64
#define CF_IB_MAX_GIDS 8
#define CF_IB_MAX_NEAR 32

struct cf_ib_gid {
    uint8_t raw[16];
    uint32_t index;
};

/* How a port is reached. Peers get it as it is. */
struct cf_ib_address {
    uint8_t is_roce;
    uint8_t needs_grh;
    uint16_t lid;
    uint32_t mtu; /* an ibv_mtu */
    uint32_t gid_count;
    struct cf_ib_gid gids[CF_IB_MAX_GIDS];
};

struct cf_ib_port {
    char device[IBV_SYSFS_NAME_MAX];
    unsigned number;
    const char *flaw; /* why it cannot be used, in static words that follow its name; or NULL */
    int gid_table_length;
    struct cf_ib_address address;
};

struct cf_ib_ports {
    int count;
    struct cf_ib_port at[CF_IB_MAX_PORTS];
};

/* Where a rank runs. */
struct cf_ib_seat {
    const char *gpu_bus_id; /* or NULL */
    cpu_set_t cpus;
};

/* The ports that are nearest to a rank, by keys that mean the same to all ranks of its node. */
struct cf_ib_near {
    uint32_t count; /* 0 for a rank that needs none */
    uint32_t keys[CF_IB_MAX_NEAR];
};

/* ports.c: every port that libibverbs shows, without GIDs. CF_ERROR_UNSUPPORTED if none. */
cf_status cf_ib_ports_list(struct cf_ib_ports *ports);

/* The caller closes the context. */
cf_status cf_ib_port_open(const struct cf_ib_port *port, struct ibv_context **context);

/*
 * choice.c: keeps the ports that work and that the settings allow, all of one fabric, in the order
 * of their names and with their GIDs. At least one is left, or CF_ERROR_UNSUPPORTED says why not.
 */
cf_status cf_ib_ports_narrow(struct cf_ib_ports *ports, const char *sysfs,
                             const struct cf_settings *settings);

struct cf_ib_near cf_ib_ports_near(const struct cf_ib_ports *ports, const char *sysfs,
                                   const struct cf_ib_seat *seat);

/*
 * A node's ranks take turns, and each takes the least used of its nearest ports. Returns the one
 * that the last of `count` takes, whose entry must come from `ports`. Overwrites `ranks`.
 */
const struct cf_ib_port *cf_ib_ports_share(const struct cf_ib_ports *ports,
                                           struct cf_ib_near *ranks, int count);

/* route.c: reads the port's GIDs, for RoCE those of version 2. `only` is an index, or -1. */
void cf_ib_gids_read(struct cf_ib_port *port, const char *sysfs, int only);

/* Appends "1 (10.0.0.1), 2 (fe80::1)" to a message of CF_MESSAGE_MAX bytes. */
void cf_ib_gids_name(const struct cf_ib_address *address, char *message);

struct cf_ib_route {
    struct ibv_ah_attr path;
    enum ibv_mtu mtu;
};

/* Both ends pick the same pair of GIDs, provided that exactly one of them `leads`. */
cf_status cf_ib_route_find(const struct cf_ib_port *port, const struct cf_ib_address *peer,
                           bool leads, struct cf_ib_route *route);

#endif
