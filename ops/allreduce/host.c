/*
 * Small and medium messages ride on the agreement. Larger ones go in chunks, of which each lane has
 * a share. A chunk is pushed into the stages, reduced by the lanes and pulled out again, each one
 * step after the other, so that one meeting per step serves all three.
 */
#include "host.h"

enum {
    SHARE_MULTIPLE = 256
};

struct pipeline {
    const cf_shape *shape;
    cf_flow *flow;
    const char *send;
    char *recv;
    size_t bytes;
    size_t element;
    size_t share;
    bool is_on_host;
};

static size_t offset(const struct pipeline *pipeline, size_t chunk, int lane)
{
    return (chunk * (size_t)pipeline->shape->lanes + (size_t)lane) * pipeline->share;
}

/* Of the shares of a chunk from lane `first` to below lane `end`. */
static size_t length(const struct pipeline *pipeline, size_t chunk, int first, int end)
{
    size_t from = offset(pipeline, chunk, first);
    size_t to = offset(pipeline, chunk, end);

    if (from >= pipeline->bytes)
        return 0;
    return (to < pipeline->bytes ? to : pipeline->bytes) - from;
}

/*
 * Where a stage has the input and the result of a lane. Two ranks trade their stages, which pays if
 * each writes where the other has.
 */
static size_t place(const struct pipeline *pipeline, int lane, bool is_result)
{
    bool is_pair = pipeline->shape->local_ranks == 2 && pipeline->shape->lanes == 2;

    return offset(pipeline, 0, is_pair ? is_result : lane);
}

static void push(const struct pipeline *pipeline, size_t chunk, int first, int end)
{
    size_t bytes = length(pipeline, chunk, first, end);

    if (bytes > 0)
        cf_flow_contribute(pipeline->flow,
                           cf_flow_outgoing(pipeline->flow) + place(pipeline, first, false),
                           pipeline->send + offset(pipeline, chunk, first), bytes);
}

/*
 * A rank does not push its own share, which leaves room in its stage for the result. It takes
 * its own copy of that at once, before the readers draw it out of its cache.
 */
static bool reduce(const struct pipeline *pipeline, size_t chunk, int lane)
{
    size_t bytes = length(pipeline, chunk, lane, lane + 1);
    char *output;
    char *to;

    if (bytes == 0)
        return true;
    output = pipeline->recv + offset(pipeline, chunk, lane);
    to = pipeline->is_on_host && pipeline->shape->local_ranks == 1
             ? output
             : cf_flow_outgoing(pipeline->flow) + place(pipeline, lane, true);
    if (!cf_flow_reduce(pipeline->flow, to, place(pipeline, lane, false),
                        pipeline->send + offset(pipeline, chunk, lane), bytes / pipeline->element))
        return false;
    if (pipeline->is_on_host)
        cf_flow_copy(pipeline->flow, output, to, bytes);
    return true;
}

static void pull(const struct pipeline *pipeline, size_t chunk)
{
    const cf_shape *shape = pipeline->shape;

    for (int i = 0; i < shape->lanes; i++) {
        int lane = (shape->local_rank + i) % shape->lanes;
        const char *stage =
            cf_flow_incoming(pipeline->flow, lane * shape->local_ranks / shape->lanes);
        size_t bytes = length(pipeline, chunk, lane, lane + 1);

        if (bytes > 0 && !(pipeline->is_on_host && lane == shape->lane))
            cf_flow_copy(pipeline->flow, pipeline->recv + offset(pipeline, chunk, lane),
                         stage + place(pipeline, lane, true), bytes);
    }
}

static void run_pipeline(const struct pipeline *pipeline)
{
    int lane = pipeline->shape->lane;
    size_t chunks = (pipeline->bytes - 1) / offset(pipeline, 1, 0) + 1;

    for (size_t step = 0; step <= chunks; step++) {
        if (lane > 0)
            push(pipeline, step, 0, lane);
        push(pipeline, step, lane + 1, pipeline->shape->lanes);
        if (step >= 2)
            pull(pipeline, step - 2);
        if (step >= 1 && lane >= 0 && !reduce(pipeline, step - 1, lane))
            return;
        if (!cf_flow_meet(pipeline->flow))
            return;
    }
    pull(pipeline, chunks - 1);
}

static bool is_small(const cf_shape *shape, cf_memory memory, size_t bytes)
{
    size_t limit = shape->switch_points[ALLREDUCE_HOST_ONE_SHOT];

    /* On one node every rank reads the whole message of each other. For GPU memory that costs less
     * than the pipeline's further round trips over PCIe. */
    if (memory == CF_MEMORY_HOST && shape->nodes == 1 && shape->ranks > 2)
        limit /= (size_t)shape->ranks - 1;
    return bytes <= limit && bytes <= shape->note_bytes;
}

/* A node's first rank reads the whole message of each. */
static bool is_medium(const cf_shape *shape, size_t bytes)
{
    return bytes <= shape->halving_bytes &&
           bytes <= shape->switch_points[ALLREDUCE_HOST_HALVING] / (size_t)shape->most_local_ranks;
}

void cf_allreduce_run(const cf_call *call, cf_flow *flow)
{
    const cf_shape *shape = cf_flow_shape(flow);
    size_t bytes = call->send.bytes;
    size_t unit = (size_t)shape->lanes * SHARE_MULTIPLE;
    size_t units = (bytes + unit - 1) / unit;

    if (is_small(shape, call->memory, bytes)) {
        cf_flow_meet_reducing(flow, (void *)call->recv.address, call->send.address, call->count);
        return;
    }
    if (is_medium(shape, bytes)) {
        cf_flow_meet_halving(flow, (void *)call->recv.address, call->send.address, call->count);
        return;
    }
    if (units > shape->stage_bytes / unit)
        units = shape->stage_bytes / unit;
    run_pipeline(&(struct pipeline){shape, flow, call->send.address, (char *)call->recv.address,
                                    bytes, cf_dtype_size(call->dtype), units * SHARE_MULTIPLE,
                                    call->memory == CF_MEMORY_HOST});
}
