#include <collforge/scatter.h>

#include <collforge/flow.h>

static const char *const kernels[] = {"scatter_one_shot", "scatter_pipeline",
                                      "scatter_one_shot_general", "scatter_pipeline_general", NULL};

CF_OP_DEFINE(scatter, .kernels = kernels, .plan = cf_plan_rooted,
             .switch_points = cf_plan_rooted_switch_points, .run = cf_flow_from_root,
             .relay = "scatter_relay", .overlaps = 1);

cf_status cf_scatter_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                             void *recv, const cf_strides *recv_strides, size_t count,
                             cf_dtype dtype, int root, cf_memory memory, cf_stream stream)
{
    cf_rooted call = {
        .size = sizeof(cf_rooted),
        .op = &cf_op_scatter,
        .memory = memory,
        .stream = stream,
        .to_root = 0,
        .root = root,
        .dtype = dtype,
        .count = count,
        .part = recv,
        .part_strides = recv_strides,
        .whole = send,
        .whole_strides = send_strides,
    };

    return cf_rooted_submit(comm, &call);
}

cf_status cf_scatterv_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                              const size_t *counts, const size_t *displacements, void *recv,
                              const cf_strides *recv_strides, size_t count, cf_dtype dtype,
                              int root, cf_memory memory, cf_stream stream)
{
    cf_rooted call = {
        .size = sizeof(cf_rooted),
        .op = &cf_op_scatter,
        .memory = memory,
        .stream = stream,
        .to_root = 0,
        .root = root,
        .dtype = dtype,
        .count = count,
        .part = recv,
        .part_strides = recv_strides,
        .whole = send,
        .whole_strides = send_strides,
        .uneven = 1,
        .counts = counts,
        .displacements = displacements,
    };

    return cf_rooted_submit(comm, &call);
}

cf_status cf_scatter(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                     int root, cf_memory memory, cf_stream stream)
{
    return cf_scatter_strided(comm, send, NULL, recv, NULL, count, dtype, root, memory, stream);
}

cf_status cf_scatterv(cf_comm *comm, const void *send, const size_t *counts,
                      const size_t *displacements, void *recv, size_t count, cf_dtype dtype,
                      int root, cf_memory memory, cf_stream stream)
{
    return cf_scatterv_strided(comm, send, NULL, counts, displacements, recv, NULL, count, dtype,
                               root, memory, stream);
}
