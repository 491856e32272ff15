/* Asking libibverbs which ports there are. */
#include "runtime/net/verbs/ports.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

static struct cf_ib_port *add_port(struct cf_ib_ports *ports, struct ibv_device *device,
                                   unsigned number, const char *flaw)
{
    struct cf_ib_port *port = &ports->at[ports->count++];

    *port = (struct cf_ib_port){.number = number, .flaw = flaw};
    snprintf(port->device, sizeof port->device, "%s", cf_ibv.get_device_name(device));
    return port;
}

static void describe(struct cf_ib_port *port, struct ibv_context *context)
{
    struct ibv_port_attr found;

    /* The exported function fills in an older, shorter structure, which ends with `flags`. */
    memset(&found, 0, sizeof found);
    if (cf_ibv.query_port(context, (uint8_t)port->number, (void *)&found) != 0) {
        port->flaw = "does not answer";
        return;
    }
    if (found.state == IBV_PORT_INIT)
        port->flaw = "waits for a subnet manager";
    else if (found.state != IBV_PORT_ACTIVE)
        port->flaw = "is down";
    port->gid_table_length = found.gid_tbl_len;
    port->address.is_roce = found.link_layer == IBV_LINK_LAYER_ETHERNET;
    port->address.needs_grh = (found.flags & IBV_QPF_GRH_REQUIRED) != 0;
    port->address.lid = found.lid;
    port->address.mtu = found.active_mtu;
}

static void add_device(struct cf_ib_ports *ports, struct ibv_device *device)
{
    struct ibv_context *context;
    struct ibv_device_attr found;

    /* iWARP needs a connection manager, and EFA has no reliable connections. */
    if (device->transport_type != IBV_TRANSPORT_IB) {
        add_port(ports, device, 1, "is neither InfiniBand nor RoCE");
        return;
    }
    context = cf_ibv.open_device(device);
    if (!context) {
        add_port(ports, device, 1, "cannot be opened (check /dev/infiniband)");
        return;
    }
    if (cf_ibv.query_device(context, &found) != 0)
        add_port(ports, device, 1, "does not answer");
    else
        for (unsigned n = 1; n <= found.phys_port_cnt && ports->count < CF_IB_MAX_PORTS; n++)
            describe(add_port(ports, device, n, NULL), context);
    cf_ibv.close_device(context);
}

cf_status cf_ib_ports_list(struct cf_ib_ports *ports)
{
    cf_status status = cf_verbs_open();
    struct ibv_device **devices;

    ports->count = 0;
    if (status != CF_OK)
        return status;
    devices = cf_ibv.get_device_list(NULL);
    /* ENOSYS stands for a kernel without RDMA. */
    if (!devices && errno != ENOSYS)
        return cf_fail(CF_ERROR_UNSUPPORTED, "libibverbs cannot list adapters: %s",
                       strerror(errno));
    if (devices) {
        for (int i = 0; devices[i] && ports->count < CF_IB_MAX_PORTS; i++)
            add_device(ports, devices[i]);
        cf_ibv.free_device_list(devices);
    }
    return ports->count ? CF_OK : cf_fail(CF_ERROR_UNSUPPORTED, "libibverbs finds no adapter");
}

cf_status cf_ib_port_open(const struct cf_ib_port *port, struct ibv_context **context)
{
    struct ibv_device **devices = cf_ibv.get_device_list(NULL);
    cf_status status;

    *context = NULL;
    if (!devices)
        return cf_fail_errno("cannot list the adapters");
    errno = ENODEV;
    for (int i = 0; devices[i] && !*context; i++)
        if (strcmp(cf_ibv.get_device_name(devices[i]), port->device) == 0)
            *context = cf_ibv.open_device(devices[i]);
    status = *context ? CF_OK : cf_fail_errno("cannot open adapter %s", port->device);
    cf_ibv.free_device_list(devices);
    return status;
}
