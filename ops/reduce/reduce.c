#include <collforge/reduce.h>

#include <collforge/flow.h>

/* The switch points: the kernels', and the host engine's. */
enum {
    ONE_SHOT,
    HOST_ONE_SHOT
};

static const char *const kernels[] = {"reduce_one_shot", "reduce_pipeline", NULL};

static void switch_points(int ranks, size_t points[CF_SWITCH_POINTS])
{
    cf_plan_switch_points(ranks, points);
    points[HOST_ONE_SHOT] = (size_t)16 * 1024;
}

static void plan(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    cf_plan_from_all(call, limits, call->root, plan);
}

static void run(const cf_call *call, cf_flow *flow)
{
    const cf_shape *shape = cf_flow_shape(flow);
    size_t bytes = call->send.bytes;

    if (bytes <= shape->switch_points[HOST_ONE_SHOT] && bytes <= shape->note_bytes)
        cf_flow_meet_reducing(flow, shape->rank == call->root ? (void *)call->recv.address : NULL,
                              call->send.address, call->count);
    else
        cf_flow_from_all(call, flow, call->root);
}

CF_OP_DEFINE(reduce, .kernels = kernels, .plan = plan, .switch_points = switch_points, .run = run,
             .relay = "reduce_relay", .overlaps = 1);

static cf_call describe(const cf_comm *comm, const void *send, void *recv, size_t count,
                        cf_dtype dtype, int root, cf_memory memory, cf_stream stream)
{
    size_t bytes = cf_bytes(1, count, dtype);

    return (cf_call){
        .size = sizeof(cf_call),
        .op = &cf_op_reduce,
        .memory = memory,
        .stream = stream,
        .count = count,
        .dtype = dtype,
        .root = root,
        .send = {send, bytes, .shared = 1},
        .recv = {recv, root == cf_comm_rank(comm) ? bytes : 0, .shared = 1},
    };
}

cf_status cf_reduce(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                    cf_redop redop, int root, cf_memory memory, cf_stream stream)
{
    cf_call call = describe(comm, send, recv, count, dtype, root, memory, stream);

    call.redop = redop;
    return cf_call_submit(comm, &call);
}

cf_status cf_reduce_premul(cf_comm *comm, const void *send, void *recv, size_t count,
                           cf_dtype dtype, const cf_factor *factor, int root, cf_memory memory,
                           cf_stream stream)
{
    cf_call call = describe(comm, send, recv, count, dtype, root, memory, stream);

    cf_call_set_factor(&call, factor);
    return cf_call_submit(comm, &call);
}
