/* Steps in the world and on a node. */
#include "runtime/bootstrap/socket.h"
#include "tests/bootstrap/ranks.h"

static cf_status join_node_and_dial(const struct cf_job *job, void *context)
{
    struct cf_bootstrap node;
    int peer = job->layout->rank ^ 2;
    int socket = -1;
    cf_status status = cf_bootstrap_join_node(&node, job->world, job->layout, job->world->patience);

    (void)context;
    cf_bootstrap_close(&node);
    if (status == CF_OK)
        status = cf_dial(job, &peer, 1, &socket);
    cf_fd_close(&socket);
    return status;
}

static void nodes_meet(void **state)
{
    (void)state;
    ranks_expect(job_run(&(struct job_plan){.ranks = 8, .per_node = 2, .body = join_node_and_dial}),
                 8, CF_OK, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nodes_meet)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
