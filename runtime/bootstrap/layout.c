#include "runtime/bootstrap/layout.h"

#include <stdlib.h>

#include "base/text.h"

/* Numbers the nodes as they first appear, through a hash table of their lowest ranks plus one. */
static cf_status number_nodes(struct cf_layout *layout, const uint64_t *hashes)
{
    size_t size = 2 * (size_t)layout->ranks + 1;
    int *table = calloc(size, sizeof *table);

    if (!table)
        return cf_fail_memory();
    for (int rank = 0; rank < layout->ranks; rank++) {
        size_t at = hashes[rank] % size;

        while (table[at] && hashes[table[at] - 1] != hashes[rank])
            at = (at + 1) % size;
        layout->node_of[rank] = table[at] ? layout->node_of[table[at] - 1] : layout->nodes++;
        if (!table[at])
            table[at] = rank + 1;
    }
    free(table);
    return CF_OK;
}

static void list_members(struct cf_layout *layout)
{
    layout->node = layout->node_of[layout->rank];
    layout->fewest = layout->ranks;
    for (int rank = 0; rank < layout->ranks; rank++) {
        layout->first[layout->node_of[rank]]++;
        layout->local_ranks += layout->node_of[rank] == layout->node;
        layout->local_rank += rank < layout->rank && layout->node_of[rank] == layout->node;
    }
    /* Each count becomes its node's end, and filling from the back moves that to the start. */
    for (int node = 0; node < layout->nodes; node++) {
        int count = layout->first[node];

        layout->fewest = count < layout->fewest ? count : layout->fewest;
        layout->most = count > layout->most ? count : layout->most;
        layout->first[node] += node > 0 ? layout->first[node - 1] : 0;
    }
    layout->first[layout->nodes] = layout->ranks;
    for (int rank = layout->ranks - 1; rank >= 0; rank--)
        layout->members[--layout->first[layout->node_of[rank]]] = rank;
}

static cf_status group(struct cf_layout *layout, const uint64_t *hashes)
{
    cf_status status;

    layout->node_of = calloc((size_t)layout->ranks, sizeof *layout->node_of);
    layout->members = calloc((size_t)layout->ranks, sizeof *layout->members);
    if (!layout->node_of || !layout->members)
        return cf_fail_memory();
    status = number_nodes(layout, hashes);
    if (status != CF_OK)
        return status;
    layout->first = calloc((size_t)layout->nodes + 1, sizeof *layout->first);
    layout->hosts = calloc((size_t)layout->nodes + 1, sizeof *layout->hosts);
    if (!layout->first || !layout->hosts)
        return cf_fail_memory();
    list_members(layout);
    return CF_OK;
}

static cf_status learn_hosts(struct cf_layout *layout, struct cf_bootstrap *world)
{
    int *leaders = calloc((size_t)layout->nodes + 1, sizeof *leaders);
    cf_status status;

    if (!leaders)
        return cf_bootstrap_agree(world, cf_fail_memory());
    for (int node = 0; node < layout->nodes; node++)
        leaders[node] = cf_layout_member(layout, node, 0);
    status = cf_bootstrap_exchange(world, CF_OK,
                                   &(struct cf_exchange){.mine = world->identity.host,
                                                         .all = layout->hosts,
                                                         .size = CF_HOST_NAME_MAX,
                                                         .from = leaders,
                                                         .from_count = layout->nodes});
    for (int node = 0; node < layout->nodes; node++)
        layout->hosts[node][CF_HOST_NAME_MAX - 1] = '\0';
    free(leaders);
    return status;
}

cf_status cf_layout_make(struct cf_layout *layout, struct cf_bootstrap *world)
{
    uint64_t *hashes = calloc((size_t)world->ranks, sizeof *hashes);
    cf_status status;

    *layout = (struct cf_layout){.rank = world->rank, .ranks = world->ranks};
    if (!hashes)
        return cf_bootstrap_agree(world, cf_fail_memory());
    status = cf_bootstrap_exchange(world, CF_OK,
                                   &(struct cf_exchange){.mine = &world->identity.node,
                                                         .all = hashes,
                                                         .size = sizeof *hashes});
    if (status == CF_OK) {
        status = group(layout, hashes);
        status = status == CF_OK ? learn_hosts(layout, world) : cf_bootstrap_agree(world, status);
    }
    free(hashes);
    if (status != CF_OK)
        cf_layout_free(layout);
    return status;
}

void cf_layout_free(struct cf_layout *layout)
{
    free(layout->node_of);
    free(layout->members);
    free(layout->first);
    free(layout->hosts);
    *layout = (struct cf_layout){0};
}

void cf_layout_name(const struct cf_layout *layout, int rank, char *message)
{
    cf_text_append(message, CF_MESSAGE_MAX, "rank %d (%s)", rank,
                   layout->hosts[layout->node_of[rank]]);
}
