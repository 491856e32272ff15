/* How well this variant suits the node, for those that choose among variants. */
#include <stdio.h>

#include "tools/doctor/node.h"
#include "tools/doctor/plain.h"

/* Each outweighs all that follow it. */
enum {
    WORKS = 1000,
    ALL_CUBINS = 400,
    USES_ADAPTER = 200,
    NO_COMPAT = 100,
    PER_CUDA_MAJOR = 2,
#ifdef CF_HAVE_IB
    NO_VERBS = 0
#else
    NO_VERBS = 1
#endif
};

void cf_node_print_fit(const struct cf_node *node)
{
    const char *fabric = node->settings.transport == CF_TRANSPORT_TCP ? NULL : cf_node_fabric(node);
    bool compat = node->has_driver && node->libcuda.source == CF_LIBCUDA_COMPAT;
    int on_ptx = 0;

    if (node->is_unfit) {
        printf("0 ");
        cf_print_plain(node->unfit);
        printf("\n");
        return;
    }
    for (int i = 0; i < node->gpu_count; i++)
        on_ptx += node->gpus[i].code.kind == CF_TARGET_PTX;
    printf("%d " CF_VARIANT ": ", WORKS + (on_ptx ? 0 : ALL_CUBINS) + (fabric ? USES_ADAPTER : 0) +
                                      (compat ? 0 : NO_COMPAT) +
                                      PER_CUDA_MAJOR * (CF_CUDA_VERSION / 1000) + NO_VERBS);
    if (node->gpu_count == 0)
        printf("no GPU");
    else
        printf("%s for %d of %d GPUs%s", on_ptx ? "only PTX" : "cubins",
               on_ptx ? on_ptx : node->gpu_count, node->gpu_count,
               compat ? " through cuda-compat" : "");
    printf(", %s between nodes\n", fabric ? fabric : "TCP");
}
