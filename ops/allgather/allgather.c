#include <collforge/allgather.h>

#include <collforge/flow.h>

static const char *const kernels[] = {"allgather_one_shot", "allgather_pipeline", NULL};

static void plan(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    cf_plan_to_all(call, limits, CF_EACH_RANK, plan);
}

static void run(const cf_call *call, cf_flow *flow)
{
    cf_flow_to_all(call, flow, CF_EACH_RANK);
}

CF_OP_DEFINE(allgather, .kernels = kernels, .plan = plan, .switch_points = cf_plan_switch_points,
             .run = run, .relay = "allgather_relay", .overlaps = 1);

cf_status cf_allgather(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                       cf_memory memory, cf_stream stream)
{
    cf_call call = {
        .size = sizeof call,
        .op = &cf_op_allgather,
        .memory = memory,
        .stream = stream,
        .count = count,
        .dtype = dtype,
        .send = {send, cf_bytes(1, count, dtype), .shared = 0},
        .recv = {recv, cf_bytes((size_t)cf_comm_size(comm), count, dtype), .shared = 1},
        .in_place_offset = cf_bytes((size_t)cf_comm_rank(comm), count, dtype),
    };

    return cf_call_submit(comm, &call);
}
