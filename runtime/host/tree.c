#include "runtime/host/tree.h"

static int rounds_for(int nodes)
{
    return 31 - __builtin_clz((unsigned)nodes);
}

static int folds_for(int nodes)
{
    return nodes - (1 << rounds_for(nodes));
}

static bool is_folded(int folds, int node)
{
    return node < 2 * folds && node % 2 == 1;
}

static int position_of(int folds, int node)
{
    return node < 2 * folds ? node / 2 : node - folds;
}

static int node_at(int folds, int position)
{
    return position < folds ? 2 * position : position + folds;
}

struct cf_tree cf_tree_of(int nodes, int node)
{
    int folds = folds_for(nodes);
    struct cf_tree tree = {position_of(folds, node), .folded = is_folded(folds, node), .fold = -1};

    tree.rounds = tree.folded ? 0 : rounds_for(nodes);
    for (; tree.links < tree.rounds; tree.links++)
        tree.neighbours[tree.links] = node_at(folds, tree.position ^ 1 << tree.links);
    if (node < 2 * folds) {
        tree.fold = tree.links++;
        tree.neighbours[tree.fold] = node ^ 1;
    }
    return tree;
}

int cf_tree_hop(int nodes, int from, int to)
{
    int folds = folds_for(nodes);
    int position = position_of(folds, from);
    int differing = position ^ position_of(folds, to);

    if (is_folded(folds, from) || differing == 0)
        return from ^ 1;
    return node_at(folds, position ^ (differing & -differing));
}

static int reversed(int value, int bits)
{
    int result = 0;

    for (int bit = 0; bit < bits; bit++)
        result = result << 1 | (value >> bit & 1);
    return result;
}

int cf_tree_leaves(int nodes)
{
    return 2 << rounds_for(nodes);
}

int cf_tree_leaf_of(int nodes, int node)
{
    int folds = folds_for(nodes);

    return 2 * reversed(position_of(folds, node), rounds_for(nodes)) + is_folded(folds, node);
}

int cf_tree_node_at_leaf(int nodes, int leaf)
{
    int folds = folds_for(nodes);
    int position = reversed(leaf / 2, rounds_for(nodes));

    return leaf % 2 == 1 && position >= folds ? -1 : node_at(folds, position) + leaf % 2;
}
