#include <collforge/reduce_scatter.h>

#include <collforge/flow.h>

static const char *const kernels[] = {"reduce_scatter_one_shot", "reduce_scatter_pipeline", NULL};

static void plan(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    cf_plan_from_all(call, limits, CF_EACH_RANK, plan);
}

static void run(const cf_call *call, cf_flow *flow)
{
    cf_flow_from_all(call, flow, CF_EACH_RANK);
}

CF_OP_DEFINE(reduce_scatter, .kernels = kernels, .plan = plan,
             .switch_points = cf_plan_switch_points, .run = run, .relay = "reduce_scatter_relay",
             .overlaps = 1);

static cf_call describe(const cf_comm *comm, const void *send, void *recv, size_t count,
                        cf_dtype dtype, cf_memory memory, cf_stream stream)
{
    return (cf_call){
        .size = sizeof(cf_call),
        .op = &cf_op_reduce_scatter,
        .memory = memory,
        .stream = stream,
        .count = count,
        .dtype = dtype,
        .send = {send, cf_bytes((size_t)cf_comm_size(comm), count, dtype), .shared = 1},
        .recv = {recv, cf_bytes(1, count, dtype), .shared = 0},
        .in_place_offset = cf_bytes((size_t)cf_comm_rank(comm), count, dtype),
    };
}

cf_status cf_reduce_scatter(cf_comm *comm, const void *send, void *recv, size_t count,
                            cf_dtype dtype, cf_redop redop, cf_memory memory, cf_stream stream)
{
    cf_call call = describe(comm, send, recv, count, dtype, memory, stream);

    call.redop = redop;
    return cf_call_submit(comm, &call);
}

cf_status cf_reduce_scatter_premul(cf_comm *comm, const void *send, void *recv, size_t count,
                                   cf_dtype dtype, const cf_factor *factor, cf_memory memory,
                                   cf_stream stream)
{
    cf_call call = describe(comm, send, recv, count, dtype, memory, stream);

    cf_call_set_factor(&call, factor);
    return cf_call_submit(comm, &call);
}
