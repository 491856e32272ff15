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
