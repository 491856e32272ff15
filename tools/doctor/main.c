/* collforge-doctor: tells whether this package works on this node. */
#include <stdio.h>
#include <string.h>

#include "tools/doctor/node.h"

int main(int argc, char **argv)
{
    struct cf_node *node;

    if (argc != 2 || strcmp(argv[1], "--fit") != 0) {
        fprintf(stderr, "usage: collforge-doctor --fit\n");
        return 2;
    }
    node = cf_node_open();
    cf_node_ask_driver(node);
    cf_node_list_ports(node);
    cf_node_print_fit(node);
    return 0;
}
