/* A port's addresses, and the path from one port to another. */
#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"
#include "runtime/net/verbs/ports.h"
#include "runtime/net/verbs/sysfs.h"

enum {
    SUBNET_PREFIX_BYTES = 8,
    HOP_LIMIT = 64
};

/* From worst to best. Only two of one kind can talk. */
enum kind {
    LINK_LOCAL_IPV4,
    LINK_LOCAL_IPV6,
    ROUTABLE_IPV6,
    ROUTABLE_IPV4
};

static bool is_ipv4(const struct cf_ib_gid *gid)
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

    return memcmp(gid->raw, mapped, sizeof mapped) == 0;
}

static enum kind kind_of(const struct cf_ib_gid *gid)
{
    if (is_ipv4(gid))
        return gid->raw[12] == 169 && gid->raw[13] == 254 ? LINK_LOCAL_IPV4 : ROUTABLE_IPV4;
    return gid->raw[0] == 0xfe && (gid->raw[1] & 0xc0) == 0x80 ? LINK_LOCAL_IPV6 : ROUTABLE_IPV6;
}

/* From sysfs, because libibverbs tells a GID's type only since rdma-core 32. */
static bool read_gid(const struct cf_ib_port *port, const char *sysfs, int index,
                     struct cf_ib_gid *gid)
{
    static const uint8_t unused[8];
    char text[64];

    if (port->address.is_roce &&
        (!cf_sysfs_read(text, sizeof text, "%s/class/infiniband/%s/ports/%u/gid_attrs/types/%d",
                        sysfs, port->device, port->number, index) ||
         strcmp(text, "RoCE v2") != 0))
        return false;
    gid->index = (uint32_t)index;
    return cf_sysfs_read(text, sizeof text, "%s/class/infiniband/%s/ports/%u/gids/%d", sysfs,
                         port->device, port->number, index) &&
           inet_pton(AF_INET6, text, gid->raw) == 1 &&
           (port->address.is_roce || memcmp(gid->raw + SUBNET_PREFIX_BYTES, unused, 8) != 0);
}

/* A full list gives up the last of its worst kind for a better one. */
static void add_gid(struct cf_ib_address *address, const struct cf_ib_gid *gid)
{
    struct cf_ib_gid *worst = address->gids;

    if (address->gid_count < CF_IB_MAX_GIDS) {
        address->gids[address->gid_count++] = *gid;
        return;
    }
    for (int i = 1; i < CF_IB_MAX_GIDS; i++)
        if (kind_of(&address->gids[i]) <= kind_of(worst))
            worst = &address->gids[i];
    if (kind_of(gid) > kind_of(worst))
        *worst = *gid;
}

void cf_ib_gids_read(struct cf_ib_port *port, const char *sysfs, int only)
{
    /* An InfiniBand port's own GID is its first. A path has 8 bits for the index. */
    int first = only < 0 ? 0 : only;
    int last = only < 0 && port->address.is_roce ? UINT8_MAX : first;
    struct cf_ib_gid gid;

    port->address.gid_count = 0;
    for (int index = first; index <= last && index < port->gid_table_length; index++)
        if (read_gid(port, sysfs, index, &gid))
            add_gid(&port->address, &gid);
}

void cf_ib_gids_name(const struct cf_ib_address *address, char *message)
{
    if (address->gid_count == 0)
        cf_text_append(message, CF_MESSAGE_MAX, "none");
    for (uint32_t i = 0; i < address->gid_count; i++) {
        const struct cf_ib_gid *gid = &address->gids[i];
        char text[INET6_ADDRSTRLEN] = "";

        if (is_ipv4(gid))
            inet_ntop(AF_INET, gid->raw + 12, text, sizeof text);
        else
            inet_ntop(AF_INET6, gid->raw, text, sizeof text);
        cf_text_append(message, CF_MESSAGE_MAX, "%s%u (%s)", i ? ", " : "", gid->index, text);
    }
}

/* The better kind wins, and then the longer common prefix, as two of one subnet have. */
static int score_pair(const struct cf_ib_gid *a, const struct cf_ib_gid *b)
{
    int bits = 0;

    if (kind_of(a) != kind_of(b))
        return -1;
    while (bits < 128 && !((a->raw[bits / 8] ^ b->raw[bits / 8]) & (0x80 >> bits % 8)))
        bits++;
    return (int)kind_of(a) * 256 + bits;
}

static bool find_pair(const struct cf_ib_address *leader, const struct cf_ib_address *follower,
                      const struct cf_ib_gid **leaders, const struct cf_ib_gid **followers)
{
    int best = -1;

    for (uint32_t i = 0; i < leader->gid_count; i++) {
        for (uint32_t j = 0; j < follower->gid_count; j++) {
            int score = score_pair(&leader->gids[i], &follower->gids[j]);

            if (score > best) {
                best = score;
                *leaders = &leader->gids[i];
                *followers = &follower->gids[j];
            }
        }
    }
    return best >= 0;
}

static void add_global_header(struct ibv_ah_attr *path, const struct cf_ib_gid *from,
                              const struct cf_ib_gid *to)
{
    path->is_global = 1;
    path->grh.sgid_index = (uint8_t)from->index;
    path->grh.hop_limit = HOP_LIMIT;
    memcpy(path->grh.dgid.raw, to->raw, sizeof to->raw);
}

static cf_status route_roce(const struct cf_ib_address *own, const struct cf_ib_address *peer,
                            bool leads, struct ibv_ah_attr *path)
{
    const struct cf_ib_gid *from = NULL;
    const struct cf_ib_gid *to = NULL;
    char here[CF_MESSAGE_MAX] = "";
    char there[CF_MESSAGE_MAX] = "";

    if (leads ? find_pair(own, peer, &from, &to) : find_pair(peer, own, &to, &from)) {
        add_global_header(path, from, to);
        return CF_OK;
    }
    cf_ib_gids_name(own, here);
    cf_ib_gids_name(peer, there);
    return cf_fail(CF_ERROR_UNSUPPORTED,
                   "the two ports have no RoCE v2 addresses of one family and scope: GIDs %s "
                   "here, %s there; give them such addresses, or check COLLFORGE_IB_DEVICE and "
                   "COLLFORGE_IB_GID_INDEX",
                   here, there);
}

static cf_status route_infiniband(const struct cf_ib_address *own, const struct cf_ib_address *peer,
                                  struct ibv_ah_attr *path)
{
    bool have_gids = own->gid_count && peer->gid_count;
    bool needs_grh = own->needs_grh || peer->needs_grh;

    path->dlid = peer->lid;
    if (needs_grh && !have_gids)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "a port needs global addresses, but /sys/class/infiniband shows no GID");
    if (needs_grh ||
        (have_gids && memcmp(own->gids[0].raw, peer->gids[0].raw, SUBNET_PREFIX_BYTES) != 0))
        add_global_header(path, own->gids, peer->gids);
    return CF_OK;
}

cf_status cf_ib_route_find(const struct cf_ib_port *port, const struct cf_ib_address *peer,
                           bool leads, struct cf_ib_route *route)
{
    const struct cf_ib_address *own = &port->address;

    if (peer->gid_count > CF_IB_MAX_GIDS || peer->mtu < IBV_MTU_256 || peer->mtu > IBV_MTU_4096)
        return cf_fail(CF_ERROR_MISMATCH, "the peer's address makes no sense");
    if (peer->is_roce != own->is_roce)
        return cf_fail(CF_ERROR_MISMATCH, "one port is InfiniBand and the other RoCE; choose "
                                          "ports of one kind with COLLFORGE_IB_DEVICE");
    *route = (struct cf_ib_route){.path.port_num = (uint8_t)port->number,
                                  .mtu = (enum ibv_mtu)cf_smaller(own->mtu, peer->mtu)};
    return own->is_roce ? route_roce(own, peer, leads, &route->path)
                        : route_infiniband(own, peer, &route->path);
}
