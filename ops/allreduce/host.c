/*
 * Small messages ride on the agreement. Larger ones go in chunks, of which each lane has a share.
 * A chunk is pushed into the stages, reduced by the lanes and pulled out again, each one step after
 * the other, so that one meeting per step serves all three.
 */
#include "host.h"

enum {
    SHARE_MULTIPLE = 256,
    /* On one node every rank reads all small messages, which pays less the more ranks it has. */
    ONE_SHOT_RANKS = 4
};

struct pipeline {
    const cf_shape *shape;
    cf_flow *flow;
    const char *send;
    char *recv;
    size_t bytes;
    size_t element;
    size_t share;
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

static void push(const struct pipeline *pipeline, size_t chunk, int first, int end)
{
    size_t bytes = length(pipeline, chunk, first, end);

    if (bytes > 0)
        cf_flow_copy(pipeline->flow, cf_flow_outgoing(pipeline->flow) + offset(pipeline, 0, first),
                     pipeline->send + offset(pipeline, chunk, first), bytes);
}

/* A rank does not push its own share, which leaves that part of its stage for the result. */
static bool reduce(const struct pipeline *pipeline, size_t chunk, int lane)
{
    size_t place = offset(pipeline, 0, lane);
    size_t bytes = length(pipeline, chunk, lane, lane + 1);

    return bytes == 0 || cf_flow_reduce(pipeline->flow, cf_flow_outgoing(pipeline->flow) + place,
                                        place, pipeline->send + offset(pipeline, chunk, lane),
                                        bytes / pipeline->element);
}

static void pull(const struct pipeline *pipeline, size_t chunk)
{
    const cf_shape *shape = pipeline->shape;

    for (int i = 0; i < shape->lanes; i++) {
        int lane = (shape->local_rank + i) % shape->lanes;
        const char *stage =
            cf_flow_incoming(pipeline->flow, lane * shape->local_ranks / shape->lanes);
        size_t bytes = length(pipeline, chunk, lane, lane + 1);

        if (bytes > 0)
            cf_flow_copy(pipeline->flow, pipeline->recv + offset(pipeline, chunk, lane),
                         stage + offset(pipeline, 0, lane), bytes);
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

static bool is_small(const cf_shape *shape, size_t bytes)
{
    size_t limit = shape->switch_points[ALLREDUCE_HOST_ONE_SHOT];

    if (shape->nodes == 1 && shape->ranks > ONE_SHOT_RANKS)
        limit = limit / (size_t)shape->ranks * ONE_SHOT_RANKS;
    return bytes <= limit && bytes <= shape->note_bytes;
}

void cf_allreduce_run(const cf_call *call, cf_flow *flow)
{
    const cf_shape *shape = cf_flow_shape(flow);
    size_t bytes = call->send.bytes;
    size_t unit = (size_t)shape->lanes * SHARE_MULTIPLE;
    size_t units = (bytes + unit - 1) / unit;

    if (is_small(shape, bytes)) {
        cf_flow_meet_reducing(flow, (void *)call->recv.address, call->send.address, call->count);
        return;
    }
    if (units > shape->stage_bytes / unit)
        units = shape->stage_bytes / unit;
    run_pipeline(&(struct pipeline){shape, flow, call->send.address, (char *)call->recv.address,
                                    bytes, cf_dtype_size(call->dtype), units * SHARE_MULTIPLE});
}
