/* Choosing the address that this node offers to the others. */
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/bootstrap/address.h"

/*
 * How likely the other nodes are to reach an address. The default route comes before InfiniBand
 * because every node has one, with or without an adapter.
 */
enum reach {
    UNUSABLE,
    LOOPBACK,
    LINK_LOCAL,
    PRIVATE_BRIDGE,
    ORDINARY,
    DEFAULT_ROUTE,
    HINTED
};

struct search {
    struct ifaddrs *interfaces;
    const struct cf_address *hint;
    char routed[IF_NAMESIZE]; /* the interface of the default route */
};

static void find_default_route(char name[IF_NAMESIZE])
{
    FILE *routes = fopen("/proc/thread-self/net/route", "re");
    unsigned long best = ~0UL;
    char line[256];

    if (!routes)
        return;
    while (fgets(line, sizeof line, routes)) {
        char interface[IF_NAMESIZE];
        char metric[16];
        char mask[16];

        if (sscanf(line, "%15s %*s %*s %*s %*s %*s %15s %15s", interface, metric, mask) == 3 &&
            strcmp(mask, "00000000") == 0 && strtoul(metric, NULL, 10) < best) {
            best = strtoul(metric, NULL, 10);
            memcpy(name, interface, IF_NAMESIZE);
        }
    }
    fclose(routes);
}

/* Containers' and guests' bridges often have the same address on every node. */
static bool is_private_bridge(const char *name)
{
    static const char *const prefixes[] = {"docker", "virbr",   "lxcbr", "lxdbr", "podman",
                                           "cni",    "flannel", "kube-", "vmnet", "vboxnet"};

    for (size_t i = 0; i < CF_COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    /* Docker's own networks: "br-" and twelve hexadecimal digits. */
    return strncmp(name, "br-", 3) == 0 && strspn(name + 3, "0123456789abcdef") == 12;
}

static enum reach reach_of(const struct search *search, const struct ifaddrs *interface,
                           const struct cf_address *address)
{
    if (!address->version || !(interface->ifa_flags & IFF_UP))
        return UNUSABLE;
    if (cf_address_is_loopback(address))
        return LOOPBACK;
    if (search->hint && cf_address_equal(address, search->hint))
        return HINTED;
    if (cf_address_is_link_local(address))
        return LINK_LOCAL;
    if (is_private_bridge(interface->ifa_name) || interface->ifa_flags & IFF_LOOPBACK ||
        !(interface->ifa_flags & IFF_RUNNING))
        return PRIVATE_BRIDGE;
    return strcmp(interface->ifa_name, search->routed) == 0 ? DEFAULT_ROUTE : ORDINARY;
}

/* Among all interfaces if `name` is NULL. Returns whether there is such an interface. */
static bool find_best(const struct search *search, const char *name, size_t length,
                      struct cf_address *best)
{
    unsigned best_score = 0;
    bool exists = false;

    for (const struct ifaddrs *at = search->interfaces; at; at = at->ifa_next) {
        struct cf_address address = cf_address_from(at->ifa_addr);
        enum reach reach = reach_of(search, at, &address);
        unsigned score = 2 * reach + (address.version == 4);

        if (name && (strlen(at->ifa_name) != length || memcmp(at->ifa_name, name, length) != 0))
            continue;
        exists = true;
        /* The name "lo" means loopback, whatever else has been put on that interface. */
        if (name && reach == LOOPBACK)
            score += 2 * ORDINARY;
        if (reach != UNUSABLE && score > best_score) {
            best_score = score;
            *best = address;
        }
    }
    return exists;
}

static cf_status fail_for_names(const struct search *search, const char *names)
{
    char valid[CF_MESSAGE_MAX / 2] = "";

    for (const struct ifaddrs *at = search->interfaces; at; at = at->ifa_next) {
        const struct ifaddrs *first = search->interfaces;
        struct cf_address address = {0};

        while (first != at && strcmp(first->ifa_name, at->ifa_name) != 0)
            first = first->ifa_next;
        if (first == at)
            find_best(search, at->ifa_name, strlen(at->ifa_name), &address);
        if (address.version)
            cf_text_append(valid, sizeof valid, "%s%s", *valid ? ", " : "", at->ifa_name);
    }
    return cf_fail(CF_ERROR_ARGUMENT,
                   "COLLFORGE_IFNAME is \"%s\", but this node has no such interface; those that "
                   "are up with an address: %s",
                   names, *valid ? valid : "none");
}

static cf_status find_named(const struct search *search, const char *names,
                            struct cf_address *address)
{
    bool exists = false;

    for (const char *name = names; *name && !address->version; name += *name == ',') {
        size_t length = strcspn(name, ",");

        exists |= find_best(search, name, length, address);
        name += length;
    }
    /* Loopback answers to more addresses than it lists. */
    if (search->hint && cf_address_is_loopback(search->hint) && cf_address_is_loopback(address))
        *address = *search->hint;
    return exists ? CF_OK : fail_for_names(search, names);
}

cf_status cf_interface_choose(const char *names, const struct cf_address *hint,
                              struct cf_address *address)
{
    struct search search = {.hint = hint};
    cf_status status = CF_OK;

    *address = (struct cf_address){0};
    /* A sandbox may forbid this, and a job on one node can do without. */
    if (getifaddrs(&search.interfaces) != 0)
        return CF_OK;
    if (names) {
        status = find_named(&search, names, address);
    } else {
        find_default_route(search.routed);
        find_best(&search, NULL, 0, address);
    }
    freeifaddrs(search.interfaces);
    address->port = 0;
    return status;
}
