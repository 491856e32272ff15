#include <inttypes.h>
#include <stdio.h>

#include <collforge/flow.h>

static const char *const kernels[] = {"probe", NULL};

static void run(const cf_call *call, cf_flow *flow)
{
    cf_flow_meet_reducing(flow, (void *)call->recv.address, call->send.address, call->count);
}

CF_OP_DEFINE(probe, .kernels = kernels, .plan = cf_plan_rooted, .run = run);

/* Unless `a` is 0, it refuses, and quotes its numbers. */
cf_status cf_probe(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                   cf_redop redop, int root, cf_memory memory, int32_t a, uint32_t b, int64_t c,
                   uint64_t d, float e, double f, cf_stream stream)
{
    char numbers[256];
    cf_call call = {
        .size = sizeof call,
        .op = &cf_op_probe,
        .memory = memory,
        .stream = stream,
        .count = count,
        .dtype = dtype,
        .redop = redop,
        .send = {send, cf_bytes(1, count, dtype), .shared = 0},
        .recv = {recv, cf_bytes(1, count, dtype), .shared = 0},
        .refusal = a ? numbers : NULL,
    };

    snprintf(numbers, sizeof numbers, "%d %" PRId32 " %" PRIu32 " %" PRId64 " %" PRIu64 " %g %g",
             root, a, b, c, d, e, f);
    return cf_call_submit(comm, &call);
}
