#include <collforge/allreduce.h>

#include <collforge/op.h>

#include "types.h"

#define KERNEL_NAMES(name, T) "allreduce_one_shot_" #name, "allreduce_two_shot_" #name,

static const char *const kernels[] = {ALLREDUCE_TYPES(KERNEL_NAMES) NULL};

/* One-shot saves two barriers, but sends the whole message, doubled by its flags, to each peer. */
static size_t switch_point(int ranks)
{
    return (size_t)1024 * 1024 / (size_t)(ranks * ranks);
}

static void plan(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    size_t bytes = call->send.bytes;
    size_t ranks = (size_t)limits->ranks;

    plan->kernel = 2 * (unsigned)call->dtype;
    if (bytes <= limits->one_shot_max) {
        cf_plan_one_shot(limits, bytes, plan);
    } else {
        plan->kernel++;
        cf_plan_pipeline(limits, (bytes + ranks - 1) / ranks, plan);
    }
}

CF_OP_DEFINE(allreduce, .kernels = kernels, .plan = plan, .switch_point = switch_point);

cf_status cf_allreduce(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                       cf_redop redop, cf_memory memory, cf_stream stream)
{
    size_t bytes = cf_bytes(1, count, dtype);
    cf_call call = {
        .size = sizeof call,
        .op = &cf_op_allreduce,
        .memory = memory,
        .stream = stream,
        .count = count,
        .dtype = dtype,
        .redop = redop,
        .send = {send, bytes, .shared = 1},
        .recv = {recv, bytes, .shared = 1},
    };

    return cf_call_submit(comm, &call);
}
