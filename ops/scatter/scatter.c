#include <collforge/scatter.h>

#include <collforge/flow.h>

static const char *const kernels[] = {"scatter_one_shot", "scatter_pipeline", NULL};

static void switch_points(int ranks, size_t points[CF_SWITCH_POINTS])
{
    points[0] = (size_t)512 * 1024 / (size_t)ranks;
}

CF_OP_DEFINE(scatter, .kernels = kernels, .plan = cf_plan_rooted, .switch_points = switch_points,
             .run = cf_flow_from_root, .relay = "scatter_relay");

cf_status cf_scatter(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                     int root, cf_memory memory, cf_stream stream)
{
    size_t parts = cf_comm_rank(comm) == root ? (size_t)cf_comm_size(comm) : 0;
    cf_call call = {
        .size = sizeof call,
        .op = &cf_op_scatter,
        .memory = memory,
        .stream = stream,
        .count = count,
        .dtype = dtype,
        .root = root,
        .send = {send, cf_bytes(parts, count, dtype), .shared = 1},
        .recv = {recv, cf_bytes(1, count, dtype), .shared = 0},
        .in_place_offset = cf_bytes((size_t)root, count, dtype),
    };

    return cf_call_submit(comm, &call);
}
