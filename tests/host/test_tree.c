/* The tree between nodes, for more of them than the other tests can start. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "runtime/host/tree.h"

static int log2_up(int nodes)
{
    int log = 0;

    while (1 << log < nodes)
        log++;
    return log;
}

static bool is_neighbour(int nodes, int node, int other)
{
    struct cf_tree tree = cf_tree_of(nodes, node);

    for (int link = 0; link < tree.links; link++)
        if (tree.neighbours[link] == other)
            return true;
    return false;
}

static void links_are_mutual_and_few(void **state)
{
    (void)state;
    for (int nodes = 1; nodes <= 1030; nodes++) {
        for (int node = 0; node < nodes; node++) {
            struct cf_tree tree = cf_tree_of(nodes, node);

            assert_true(tree.links <= log2_up(nodes));
            assert_true(tree.links <= cf_tree_of(nodes, 0).links);
            for (int link = 0; link < tree.links; link++) {
                struct cf_tree other = cf_tree_of(nodes, tree.neighbours[link]);

                assert_int_equal(other.neighbours[link == tree.fold ? other.fold : link], node);
            }
        }
    }
    assert_true(cf_tree_of((1 << 24) - 1, 0).links <= CF_MAX_LINKS);
}

static void the_ways_from_any_node_form_a_tree_of_links(void **state)
{
    enum {
        MOST = 70
    };

    (void)state;
    for (int nodes = 2; nodes <= MOST; nodes++) {
        for (int root = 0; root < nodes; root++) {
            int parents[MOST] = {0}; /* plus 1 */

            for (int node = 0; node < nodes; node++) {
                int hops = 0;

                for (int at = root, next; at != node; at = next) {
                    next = cf_tree_hop(nodes, at, node);
                    assert_true(is_neighbour(nodes, at, next));
                    assert_true(next != root && (parents[next] == 0 || parents[next] == at + 1));
                    parents[next] = at + 1;
                    assert_true(++hops <= log2_up(nodes) + 1);
                }
            }
        }
    }
}

static void each_round_pairs_two_halves_of_the_leaves(void **state)
{
    (void)state;
    for (int nodes = 1; nodes <= 300; nodes++) {
        int leaves = cf_tree_leaves(nodes);
        int found = 0;

        for (int leaf = 0; leaf < leaves; leaf++) {
            int node = cf_tree_node_at_leaf(nodes, leaf);
            struct cf_tree tree;

            if (node < 0)
                continue;
            found++;
            tree = cf_tree_of(nodes, node);
            assert_int_equal(cf_tree_leaf_of(nodes, node), leaf);
            for (int link = 0; link < tree.links; link++)
                assert_int_equal(cf_tree_leaf_of(nodes, tree.neighbours[link]),
                                 leaf ^ (link == tree.fold ? 1 : leaves >> (link + 1)));
        }
        assert_int_equal(found, nodes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(links_are_mutual_and_few),
        cmocka_unit_test(the_ways_from_any_node_form_a_tree_of_links),
        cmocka_unit_test(each_round_pairs_two_halves_of_the_leaves),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
