/*
 * The one tree between nodes. Its leaves are positions, a power of two of them: the nodes beyond
 * that number are folded in beforehand, node 2i + 1 into node 2i. Round k then pairs the positions
 * that differ in bit k. The lower node's value is always the left operand.
 */
#ifndef CF_RUNTIME_HOST_TREE_H
#define CF_RUNTIME_HOST_TREE_H

#include "runtime/net/network.h"

/* As one node sees it. Link k serves round k. */
struct cf_tree {
    int position;
    int rounds;  /* 0 on a folded node */
    bool folded; /* its partner stands for it */
    int fold;    /* the link between a folded node and its partner, or -1 */
    int links;
    int neighbours[CF_MAX_LINKS]; /* the node at the end of each link */
};

struct cf_tree cf_tree_of(int nodes, int node);

/* The neighbour of `from` on its way to another node. The ways from one node form a tree. */
int cf_tree_hop(int nodes, int from, int to);

/*
 * The nodes in an order in which round 0 pairs the two halves, round 1 the quarters of each, and so
 * on. Each position has two leaves, of which the second is a folded node, or else -1.
 */
int cf_tree_leaves(int nodes);
int cf_tree_leaf_of(int nodes, int node);
int cf_tree_node_at_leaf(int nodes, int leaf);

#endif
