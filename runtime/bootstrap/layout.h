/* Which ranks share a node. This is all that a rank keeps about each other rank. */
#ifndef CF_RUNTIME_BOOTSTRAP_LAYOUT_H
#define CF_RUNTIME_BOOTSTRAP_LAYOUT_H

#include "runtime/bootstrap/bootstrap.h"

/* Nodes are numbered by their lowest ranks, and each node's members are in rank order. */
struct cf_layout {
    int rank;
    int ranks;
    int node;
    int nodes;
    int local_rank;
    int local_ranks;
    int fewest; /* ranks on any one node */
    int most;
    int *node_of; /* by rank */
    int *members; /* all ranks, node after node */
    int *first;   /* where each node's start in `members`, and last the number of ranks */
    char (*hosts)[CF_HOST_NAME_MAX]; /* by node */
};

/* Collective. Groups the ranks by the node that each gave to cf_bootstrap_join. */
cf_status cf_layout_make(struct cf_layout *layout, struct cf_bootstrap *world);

/* Takes a zeroed layout too. */
void cf_layout_free(struct cf_layout *layout);

/* Appends "rank 3 (its host)" to a message of CF_MESSAGE_MAX bytes. */
void cf_layout_name(const struct cf_layout *layout, int rank, char *message);

static inline int cf_layout_count(const struct cf_layout *layout, int node)
{
    return layout->first[node + 1] - layout->first[node];
}

static inline int cf_layout_member(const struct cf_layout *layout, int node, int local_rank)
{
    return layout->members[layout->first[node] + local_rank];
}

/* Its place among the members of its own node. */
static inline int cf_layout_local_rank(const struct cf_layout *layout, int rank)
{
    int local_rank = 0;

    while (cf_layout_member(layout, layout->node_of[rank], local_rank) != rank)
        local_rank++;
    return local_rank;
}

#endif
