/* The node's RDMA adapters, as far as the variant can see them. */
#include <glob.h>
#include <string.h>

#include "base/text.h"
#include "tools/doctor/apart.h"
#include "tools/doctor/verbs.h"

/* Lists what the kernel shows, whatever libibverbs makes of it. False if that is nothing. */
static bool name_adapters(char *names, size_t capacity)
{
    glob_t found = {0};

    if (glob("/sys/class/infiniband/*", 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            cf_text_append(names, capacity, "%s%s", i ? ", " : "",
                           strrchr(found.gl_pathv[i], '/') + 1);
    globfree(&found);
    return *names != '\0';
}

#ifdef CF_HAVE_IB

static void note_flaws(struct cf_node *node)
{
    char flaws[CF_MESSAGE_MAX / 2] = "";

    for (int i = 0; i < node->port_count; i++)
        if (*node->ports[i].flaw)
            cf_text_append(flaws, sizeof flaws, "%s%s %s", *flaws ? ", " : "", node->ports[i].name,
                           node->ports[i].flaw);
    if (*flaws)
        cf_node_find(node, false, "%s; other ports serve, so check only those that are cabled",
                     flaws);
}

static void list(void *context)
{
    struct cf_node *node = context;
    bool wanted = node->settings.transport != CF_TRANSPORT_TCP;
    cf_status status = cf_doctor_list_ports(node);
    char names[512] = "";

    if (status == CF_OK)
        note_flaws(node);
    else if (status == CF_ERROR_ARGUMENT)
        cf_node_find(node, wanted, "%s", cf_last_error());
    else if (node->port_count > 0)
        cf_node_find(node, wanted,
                     "%s; check the cable, the subnet manager and `ibv_devinfo`, or set "
                     "COLLFORGE_TRANSPORT=tcp",
                     cf_last_error());
    else if (name_adapters(names, sizeof names))
        cf_node_find(node, wanted,
                     "the node has %s, but %s; install rdma-core with its providers, give a "
                     "container /dev/infiniband, or set COLLFORGE_TRANSPORT=tcp",
                     names, cf_last_error());
    else if (node->settings.transport == CF_TRANSPORT_IB)
        cf_node_find(node, true,
                     "COLLFORGE_TRANSPORT is ib, but the node has no adapter: unset it");
}

static void run_apart(struct cf_node *node, void (*work)(void *context), uint64_t timeout_ns)
{
    if (cf_apart_finish(cf_apart_start(work, node, cf_node_is_silent(node)), timeout_ns) != CF_OK)
        cf_node_find(node, node->settings.transport != CF_TRANSPORT_TCP,
                     "the test of the adapters %s: try `ibv_devinfo` and look in dmesg, or set "
                     "COLLFORGE_TRANSPORT=tcp",
                     cf_last_error());
}

void cf_node_list_ports(struct cf_node *node)
{
    run_apart(node, list, node->settings.detection_timeout_ns);
}

void cf_node_try_ports(struct cf_node *node)
{
    if (!cf_node_fabric(node))
        return;
    run_apart(node, cf_doctor_try_ports, node->patience_ns);
    for (int i = 0; node->settings.gpudirect && i < node->gpu_count; i++)
        if (*node->gpus[i].why_not_direct)
            cf_node_find(
                node, true,
                "COLLFORGE_GPUDIRECT is on, but GPU %d would go through host memory: %s; "
                "use NVIDIA's open kernel modules, run `modprobe nvidia_peermem`, or unset it",
                i, node->gpus[i].why_not_direct);
}

#else

void cf_node_list_ports(struct cf_node *node)
{
    char names[512] = "";

    if (node->settings.transport == CF_TRANSPORT_IB)
        cf_node_find(node, true,
                     "COLLFORGE_TRANSPORT is ib, which this variant lacks: install the cu%d-ib "
                     "variant",
                     CF_CUDA_VERSION / 1000);
    else if (name_adapters(names, sizeof names))
        cf_node_find(node, false,
                     "the node has %s, and this variant has only TCP between nodes: install the "
                     "cu%d-ib variant",
                     names, CF_CUDA_VERSION / 1000);
}

void cf_node_try_ports(struct cf_node *node)
{
    (void)node;
}

#endif
