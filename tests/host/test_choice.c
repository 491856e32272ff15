/* Which host algorithm an allreduce takes. All give the same bits, so the flow is a stand-in. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ops/allreduce/host.h"

enum {
    POINT = 16 * 1024
};

struct cf_flow {
    cf_shape shape;
    bool rode_along;
};

static char buffer[2 * POINT];

const cf_shape *cf_flow_shape(const cf_flow *flow)
{
    return &flow->shape;
}

bool cf_flow_meet_reducing(cf_flow *flow, void *to, const void *from, size_t count)
{
    (void)to, (void)from, (void)count;
    flow->rode_along = true;
    return true;
}

/* A failed meeting ends the pipeline. */
bool cf_flow_meet(cf_flow *flow)
{
    (void)flow;
    return false;
}

char *cf_flow_outgoing(const cf_flow *flow)
{
    (void)flow;
    return buffer;
}

void cf_flow_contribute(cf_flow *flow, void *to, const void *from, size_t bytes)
{
    (void)flow, (void)to, (void)from, (void)bytes;
}

static bool rides_along(int ranks, int nodes, cf_memory memory, size_t bytes)
{
    const cf_call call = {.memory = memory,
                          .dtype = CF_U8,
                          .count = bytes,
                          .send = {.address = buffer, .bytes = bytes}};
    cf_flow flow = {.shape = {.ranks = ranks,
                              .nodes = nodes,
                              .local_ranks = ranks / nodes,
                              .most_local_ranks = ranks / nodes,
                              .lanes = ranks / nodes,
                              .stage_bytes = sizeof buffer,
                              .note_bytes = sizeof buffer,
                              .switch_points[ALLREDUCE_HOST_ONE_SHOT] = POINT}};

    cf_allreduce_run(&call, &flow);
    return flow.rode_along;
}

static void check_limit(int ranks, int nodes, cf_memory memory, size_t limit)
{
    assert_true(rides_along(ranks, nodes, memory, limit));
    assert_false(rides_along(ranks, nodes, memory, limit + 1));
}

static void only_host_memory_on_one_node_divides_the_point(void **state)
{
    (void)state;
    check_limit(5, 1, CF_MEMORY_HOST, POINT / 4);
    check_limit(2, 1, CF_MEMORY_HOST, POINT);
    check_limit(8, 2, CF_MEMORY_HOST, POINT);
    check_limit(5, 1, CF_MEMORY_GPU, POINT);
    check_limit(8, 2, CF_MEMORY_GPU, POINT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_host_memory_on_one_node_divides_the_point),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
