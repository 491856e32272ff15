#include <collforge/gather.h>

#include <collforge/flow.h>

static const char *const kernels[] = {"gather_one_shot", "gather_pipeline",
                                      "gather_one_shot_general", "gather_pipeline_general", NULL};

CF_OP_DEFINE(gather, .kernels = kernels, .plan = cf_plan_rooted,
             .switch_points = cf_plan_rooted_switch_points, .run = cf_flow_to_root,
             .relay = "gather_relay", .overlaps = 1);

cf_status cf_gather_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                            void *recv, const cf_strides *recv_strides, size_t count,
                            cf_dtype dtype, int root, cf_memory memory, cf_stream stream)
{
    cf_rooted call = {
        .size = sizeof(cf_rooted),
        .op = &cf_op_gather,
        .memory = memory,
        .stream = stream,
        .to_root = 1,
        .root = root,
        .dtype = dtype,
        .count = count,
        .part = send,
        .part_strides = send_strides,
        .whole = recv,
        .whole_strides = recv_strides,
    };

    return cf_rooted_submit(comm, &call);
}

cf_status cf_gatherv_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                             size_t count, void *recv, const cf_strides *recv_strides,
                             const size_t *counts, const size_t *displacements, cf_dtype dtype,
                             int root, cf_memory memory, cf_stream stream)
{
    cf_rooted call = {
        .size = sizeof(cf_rooted),
        .op = &cf_op_gather,
        .memory = memory,
        .stream = stream,
        .to_root = 1,
        .root = root,
        .dtype = dtype,
        .count = count,
        .part = send,
        .part_strides = send_strides,
        .whole = recv,
        .whole_strides = recv_strides,
        .uneven = 1,
        .counts = counts,
        .displacements = displacements,
    };

    return cf_rooted_submit(comm, &call);
}

cf_status cf_gather(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                    int root, cf_memory memory, cf_stream stream)
{
    return cf_gather_strided(comm, send, NULL, recv, NULL, count, dtype, root, memory, stream);
}

cf_status cf_gatherv(cf_comm *comm, const void *send, size_t count, void *recv,
                     const size_t *counts, const size_t *displacements, cf_dtype dtype, int root,
                     cf_memory memory, cf_stream stream)
{
    return cf_gatherv_strided(comm, send, NULL, count, recv, NULL, counts, displacements, dtype,
                              root, memory, stream);
}
