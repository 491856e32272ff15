#include "tools/doctor/verbs.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "runtime/gpu/gpu.h"
#include "runtime/net/verbs/gpudirect.h"
#include "runtime/net/verbs/links.h"
#include "runtime/net/verbs/sysfs.h"

/* A rank with one link, whose slots are as many bytes as all of a rank's usually are. */
#define SLOT_BYTES ((size_t)512 * 1024)
#define RING_BYTES (CF_SLOTS * SLOT_BYTES)
#define POOL_BYTES (2 * RING_BYTES)

struct bench {
    struct cf_ib_adapter adapter;
    char *pool;
    struct ibv_mr *mr;
};

static void name_port(const struct cf_ib_port *port, char *name, size_t capacity)
{
    snprintf(name, capacity, "%s:%u", port->device, port->number);
}

static const struct cf_ib_port *find(const struct cf_ib_ports *ports, const struct cf_ib_port *port)
{
    for (int i = 0; i < ports->count; i++)
        if (ports->at[i].number == port->number && strcmp(ports->at[i].device, port->device) == 0)
            return &ports->at[i];
    return NULL;
}

cf_status cf_doctor_list_ports(struct cf_node *node)
{
    struct cf_ib_ports all;
    struct cf_ib_ports used;
    cf_status status = cf_ib_ports_list(&all);

    if (status != CF_OK)
        return status;
    used = all;
    status = cf_ib_ports_narrow(&used, CF_SYSFS, &node->settings);
    for (int i = 0; i < all.count && i < CF_SEEN_MAX; i++) {
        const struct cf_ib_port *kept = find(&used, &all.at[i]);
        const struct cf_ib_port *port = kept ? kept : &all.at[i];
        struct cf_seen_port *seen = &node->ports[node->port_count++];

        name_port(port, seen->name, sizeof seen->name);
        if (port->address.mtu)
            snprintf(seen->fabric, sizeof seen->fabric, "%s",
                     port->address.is_roce ? "RoCE" : "InfiniBand");
        snprintf(seen->flaw, sizeof seen->flaw, "%s", port->flaw ? port->flaw : "");
        seen->is_used = status == CF_OK && kept;
    }
    return status;
}

/* Call close_bench whatever it returns. */
static cf_status open_bench(struct bench *bench, const struct cf_ib_port *port)
{
    void *pool = mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cf_status status;

    *bench = (struct bench){.adapter = {.port = *port, .wanted_bytes = POOL_BYTES}};
    if (pool == MAP_FAILED)
        return cf_fail_memory();
    bench->pool = pool;
    status = cf_ib_adapter_open(&bench->adapter, CF_IB_COMPLETIONS_PER_LINK);
    if (status != CF_OK)
        return status;
    return cf_ib_register(&bench->adapter, pool, POOL_BYTES,
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, &bench->mr);
}

static void close_bench(struct bench *bench)
{
    cf_ib_deregister(&bench->mr);
    cf_ib_adapter_close(&bench->adapter);
    if (bench->pool)
        munmap(bench->pool, POOL_BYTES);
}

static cf_status send_pattern(const struct bench *bench, const struct cf_gpu *gpu,
                              struct cf_seen_gpu *seen)
{
    struct cf_network network = {.slot_bytes = SLOT_BYTES, .link_count = 1};
    struct cf_ib_direct direct = {0};
    cf_status status;

    network.links[0].out[CF_SPACE_HOST] = bench->pool;
    network.links[0].in[CF_SPACE_HOST] = bench->pool + RING_BYTES;
    status = cf_ib_direct_open(&direct, &network, &bench->adapter, bench->mr, gpu,
                               &(struct cf_patience){0});
    if (status == CF_OK)
        snprintf(seen->direct, sizeof seen->direct, "%s", direct.method);
    cf_ib_direct_close(&direct);
    return status;
}

static cf_status try_gpu(const struct bench *bench, int ordinal, struct cf_seen_gpu *seen)
{
    struct cf_gpu gpu = {0};
    struct cf_visit visit;
    cf_status status = cf_gpu_select(&gpu, ordinal, 0);

    if (status != CF_OK)
        return status;
    visit = cf_gpu_enter(&gpu);
    status = cf_gpu_open(&gpu);
    if (status == CF_OK)
        status = send_pattern(bench, &gpu, seen);
    cf_gpu_close(&gpu);
    cf_gpu_leave(&gpu, visit);
    cf_gpu_release(&gpu);
    return status;
}

/* The port that the runtime gives each GPU in a job with one rank for each. */
static void try_gpus(struct cf_node *node, const struct cf_ib_ports *ports)
{
    struct cf_ib_near near[CF_SEEN_MAX];

    for (int i = 0; i < node->gpu_count; i++) {
        struct cf_seen_gpu *seen = &node->gpus[i];
        struct cf_ib_seat seat = {.gpu_bus_id = seen->bus_id};
        const struct cf_ib_port *port;
        struct bench bench;

        sched_getaffinity(0, sizeof seat.cpus, &seat.cpus);
        near[i] = cf_ib_ports_near(ports, CF_SYSFS, &seat);
        port = cf_ib_ports_share(ports, near, i + 1);
        name_port(port, seen->port, sizeof seen->port);
        if (open_bench(&bench, port) != CF_OK || try_gpu(&bench, i, seen) != CF_OK)
            cf_text_append(seen->why_not_direct, sizeof seen->why_not_direct, "%s",
                           cf_last_error());
        close_bench(&bench);
    }
}

void cf_doctor_try_ports(void *context)
{
    struct cf_node *node = context;
    struct cf_ib_ports ports;
    cf_status status = cf_ib_ports_list(&ports);

    if (status == CF_OK)
        status = cf_ib_ports_narrow(&ports, CF_SYSFS, &node->settings);
    for (int i = 0; status == CF_OK && i < ports.count; i++) {
        struct bench bench;

        status = open_bench(&bench, &ports.at[i]);
        close_bench(&bench);
    }
    if (status != CF_OK)
        cf_node_find(node, node->settings.transport != CF_TRANSPORT_TCP, "%s", cf_last_error());
    else if (node->has_driver && cf_driver_open_chosen(&node->libcuda, &(bool){false}) == CF_OK)
        try_gpus(node, &ports);
}
