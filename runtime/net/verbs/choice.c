/* Which of a node's ports a rank takes. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/net/verbs/ports.h"
#include "runtime/net/verbs/sysfs.h"

#define PORT_NAME_MAX (IBV_SYSFS_NAME_MAX + 16)

static void write_name(const struct cf_ib_port *port, char name[PORT_NAME_MAX])
{
    snprintf(name, PORT_NAME_MAX, "%s:%u", port->device, port->number);
}

static void name_all(const struct cf_ib_ports *ports, char *message)
{
    for (int i = 0; i < ports->count; i++) {
        const struct cf_ib_port *port = &ports->at[i];

        cf_text_append(message, CF_MESSAGE_MAX, "%s%s:%u%s%s", i ? ", " : "", port->device,
                       port->number, port->flaw ? " " : "", port->flaw ? port->flaw : "");
    }
}

static int by_name(const void *left, const void *right)
{
    const struct cf_ib_port *a = left;
    const struct cf_ib_port *b = right;
    int order = strverscmp(a->device, b->device);

    return order ? order : (int)a->number - (int)b->number;
}

static void keep(struct cf_ib_ports *ports, const bool *kept)
{
    int count = 0;

    for (int i = 0; i < ports->count; i++)
        if (kept[i])
            ports->at[count++] = ports->at[i];
    ports->count = count;
}

static bool is_called(const struct cf_ib_port *port, const char *word, size_t length)
{
    char name[PORT_NAME_MAX];

    write_name(port, name);
    return (length == strlen(name) || length == strlen(port->device)) &&
           memcmp(word, name, length) == 0;
}

/* One list may serve unlike nodes, so it is enough that some of its names are found. */
static cf_status keep_listed(struct cf_ib_ports *ports, const char *list)
{
    bool listed[CF_IB_MAX_PORTS] = {0};
    char valid[CF_MESSAGE_MAX] = "";
    bool any = false;

    for (const char *word = list; *word; word += strspn(word, ", ")) {
        size_t length = strcspn(word, ", ");

        for (int i = 0; i < ports->count; i++)
            if (is_called(&ports->at[i], word, length))
                any = listed[i] = true;
        word += length;
    }
    if (any) {
        keep(ports, listed);
        return CF_OK;
    }
    name_all(ports, valid);
    return cf_fail(CF_ERROR_ARGUMENT,
                   "COLLFORGE_IB_DEVICE is \"%s\", which names no port of this node; it has %s",
                   list, valid);
}

static cf_status keep_working(struct cf_ib_ports *ports, const char *sysfs)
{
    bool kept[CF_IB_MAX_PORTS] = {0};
    char flaws[CF_MESSAGE_MAX] = "";
    bool infiniband = false;
    bool any = false;

    for (int i = 0; i < ports->count; i++)
        infiniband |= !ports->at[i].flaw && !ports->at[i].address.is_roce;
    for (int i = 0; i < ports->count; i++) {
        struct cf_ib_port *port = &ports->at[i];

        /* Beside InfiniBand, Ethernet ports are as a rule those for storage and logins. */
        if (port->flaw || (infiniband && port->address.is_roce))
            continue;
        cf_ib_gids_read(port, sysfs, -1);
        if (port->address.is_roce && port->address.gid_count == 0)
            port->flaw = "has no RoCE v2 address";
        else
            any = kept[i] = true;
    }
    if (any) {
        keep(ports, kept);
        return CF_OK;
    }
    name_all(ports, flaws);
    return cf_fail(CF_ERROR_UNSUPPORTED, "no port is active and usable: %s", flaws);
}

static cf_status keep_with_gid(struct cf_ib_ports *ports, const char *sysfs, const char *text)
{
    bool kept[CF_IB_MAX_PORTS] = {0};
    char valid[CF_MESSAGE_MAX] = "";
    uint64_t index;
    bool is_index = cf_text_to_number(text, &index) && index <= UINT8_MAX;
    bool any = false;

    for (int i = 0; i < ports->count; i++) {
        struct cf_ib_port *port = &ports->at[i];

        cf_text_append(valid, sizeof valid, "; %s:%u has ", port->device, port->number);
        cf_ib_gids_name(&port->address, valid);
        if (!is_index)
            continue;
        cf_ib_gids_read(port, sysfs, (int)index);
        if (port->address.gid_count)
            any = kept[i] = true;
    }
    if (!any)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "COLLFORGE_IB_GID_INDEX is \"%s\", which is no usable GID of this node%s",
                       text, valid);
    keep(ports, kept);
    return CF_OK;
}

cf_status cf_ib_ports_narrow(struct cf_ib_ports *ports, const char *sysfs,
                             const struct cf_settings *settings)
{
    cf_status status = CF_OK;

    qsort(ports->at, (size_t)ports->count, sizeof ports->at[0], by_name);
    if (settings->ib_device)
        status = keep_listed(ports, settings->ib_device);
    if (status == CF_OK)
        status = keep_working(ports, sysfs);
    if (status == CF_OK && settings->ib_gid_index)
        status = keep_with_gid(ports, sysfs, settings->ib_gid_index);
    return status;
}

/* The host bridge and the PCI bridges that two devices both lie under. */
static int shared_bridges(const char *sysfs, const char *a, const char *b)
{
    char top[PATH_MAX];
    bool on_pci = false;
    int bridges = 0;
    size_t start;

    if (!cf_sysfs_resolve(top, "%s", sysfs) || strncmp(a, top, strlen(top)) != 0)
        return 0;
    start = strlen(top);
    for (size_t i = 0; a[i] && a[i] == b[i]; i++) {
        if (i < start || a[i] != '/')
            continue;
        on_pci |= strncmp(a + start, "/pci", 4) == 0;
        bridges += on_pci;
        start = i;
    }
    return bridges;
}

static bool share_numa_node(const char *a, const char *b)
{
    char node_a[16];
    char node_b[16];

    return cf_sysfs_read(node_a, sizeof node_a, "%s/numa_node", a) &&
           cf_sysfs_read(node_b, sizeof node_b, "%s/numa_node", b) && *node_a != '-' &&
           strcmp(node_a, node_b) == 0;
}

/* By the CPUs that a rank may run on, not the one that it is on, so that runs choose alike. */
static bool is_local_to(const char *device, const cpu_set_t *cpus)
{
    char list[4096]; /* as 0-15,32-47 */
    char *at = list;

    if (!cf_sysfs_read(list, sizeof list, "%s/local_cpulist", device))
        return false;
    do {
        unsigned long first = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, cpus))
                return true;
    } while (*at++ == ',');
    return false;
}

static bool find_gpu(const char *sysfs, const char *bus_id, char *path)
{
    char lower[32] = "";

    for (size_t i = 0; bus_id && bus_id[i] && i + 1 < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)bus_id[i]);
    return *lower && cf_sysfs_resolve(path, "%s/bus/pci/devices/%s", sysfs, lower);
}

/* Higher is nearer. */
static int nearness(const struct cf_ib_port *port, const char *sysfs, const struct cf_ib_seat *seat)
{
    char adapter[PATH_MAX];
    char gpu[PATH_MAX];
    int bridges;

    if (!cf_sysfs_resolve(adapter, "%s/class/infiniband/%s/device", sysfs, port->device))
        return 0;
    if (!find_gpu(sysfs, seat->gpu_bus_id, gpu))
        return is_local_to(adapter, &seat->cpus);
    bridges = shared_bridges(sysfs, adapter, gpu);
    return 2 * bridges + share_numa_node(adapter, gpu);
}

/* FNV-1a of the name: the ranks of a node need not see the same list of ports. */
static uint32_t key_of(const struct cf_ib_port *port)
{
    char name[PORT_NAME_MAX];
    uint32_t key = 2166136261U;

    write_name(port, name);
    for (const char *at = name; *at; at++)
        key = (key ^ (unsigned char)*at) * 16777619U;
    return key;
}

struct cf_ib_near cf_ib_ports_near(const struct cf_ib_ports *ports, const char *sysfs,
                                   const struct cf_ib_seat *seat)
{
    struct cf_ib_near near = {0};
    int best = 0;

    for (int i = 0; i < ports->count; i++) {
        int score = nearness(&ports->at[i], sysfs, seat);

        if (score > best) {
            best = score;
            near.count = 0;
        }
        if (score == best && near.count < CF_IB_MAX_NEAR)
            near.keys[near.count++] = key_of(&ports->at[i]);
    }
    return near;
}

/* Leaves only the rank's choice in its entry. The ranks before it have made theirs. */
static void take_least_used(struct cf_ib_near *ranks, int turn)
{
    struct cf_ib_near *near = &ranks[turn];
    size_t count = cf_smaller(near->count, CF_IB_MAX_NEAR);
    int fewest = INT_MAX;

    for (size_t i = 0; i < count; i++) {
        int users = 0;

        for (int j = 0; j < turn; j++)
            users += ranks[j].count && ranks[j].keys[0] == near->keys[i];
        if (users < fewest) {
            fewest = users;
            near->keys[0] = near->keys[i];
            near->count = 1;
        }
    }
}

const struct cf_ib_port *cf_ib_ports_share(const struct cf_ib_ports *ports,
                                           struct cf_ib_near *ranks, int count)
{
    int found = 0;

    for (int turn = 0; turn < count; turn++)
        take_least_used(ranks, turn);
    while (found < ports->count - 1 && key_of(&ports->at[found]) != ranks[count - 1].keys[0])
        found++;
    return &ports->at[found];
}
