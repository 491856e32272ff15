#include <collforge/broadcast.h>

#include <collforge/flow.h>

static const char *const kernels[] = {"broadcast_one_shot", "broadcast_pipeline", NULL};

static void plan(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    cf_plan_to_all(call, limits, call->root, plan);
}

static void run(const cf_call *call, cf_flow *flow)
{
    cf_flow_to_all(call, flow, call->root);
}

CF_OP_DEFINE(broadcast, .kernels = kernels, .plan = plan, .switch_points = cf_plan_switch_points,
             .run = run, .relay = "broadcast_relay", .overlaps = 1);

cf_status cf_broadcast(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                       int root, cf_memory memory, cf_stream stream)
{
    size_t bytes = cf_bytes(1, count, dtype);
    bool is_root = root == cf_comm_rank(comm);
    cf_call call = {
        .size = sizeof call,
        .op = &cf_op_broadcast,
        .memory = memory,
        .stream = stream,
        .count = count,
        .dtype = dtype,
        .root = root,
        .send = {send, is_root ? bytes : 0, .shared = 1},
        .recv = {recv, bytes, .shared = !is_root},
    };

    return cf_call_submit(comm, &call);
}
