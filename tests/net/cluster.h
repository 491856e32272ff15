/* A job of one rank per pretend node, which lasts over several collective steps of a test. */
#ifndef CF_TESTS_NET_CLUSTER_H
#define CF_TESTS_NET_CLUSTER_H

#include "tests/bootstrap/ranks.h"
#include "tests/unit.h"

#define MAX_MEMBERS 5

struct member {
    int rank;
    char host[16]; /* "node3" for rank 3 */
    struct cf_settings settings;
    struct cf_patience patience;
    struct cf_bootstrap world;
    struct cf_layout layout;
    struct cf_job job;
};

typedef cf_status (*cluster_step)(struct member *member);

extern struct member members[MAX_MEMBERS];

void gather_cluster(int ranks);

/* A cmocka tear-down. Fails if a descriptor was left open. */
int disband_cluster(void **state);

/* Runs a step on all ranks at once. It must not assert: cmocka can on the main thread only. */
void on_all(cluster_step step);

/* That the last step ended so on all ranks, with `text` in the message. */
void expect_on_all(cf_status status, const char *text);

#endif
