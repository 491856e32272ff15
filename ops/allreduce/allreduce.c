#include <collforge/allreduce.h>

#include <collforge/op.h>

#include "host.h"
#include "types.h"

enum algorithm {
    ONE_SHOT,
    FLAGGED_TWO_SHOT,
    PIPELINE,
    ALGORITHMS
};

/* What a block of the pipeline takes in one step, over all ranks. */
#define STEP_BYTES ((size_t)64 * 1024)

#define KERNEL_NAMES(name, T)                                                                      \
    "allreduce_one_shot_" #name, "allreduce_two_shot_" #name, "allreduce_pipeline_" #name,

static const char *const kernels[] = {ALLREDUCE_TYPES(KERNEL_NAMES) "allreduce_general", NULL};

/* The pipeline that takes its type at run time, for later types and for factors. */
enum {
    GENERAL = sizeof kernels / sizeof *kernels - 2
};

static void switch_points(int ranks, size_t points[CF_SWITCH_POINTS])
{
    cf_plan_switch_points(ranks, points);
    /* Between two ranks, a two-shot saves no bytes. */
    if (ranks == 2)
        points[ONE_SHOT] *= 2;
    points[FLAGGED_TWO_SHOT] = (size_t)(ranks <= 2 ? 1024 : ranks <= 4 ? 896 : 512) * 1024;
    points[ALLREDUCE_HOST_ONE_SHOT] = (size_t)16 * 1024;
    points[ALLREDUCE_HOST_HALVING] = (size_t)128 * 1024;
}

/* Three steps' stages are in use at once, and they must stay in the L2 cache. */
static void plan_pipeline(cf_limits limits, size_t share, cf_plan *plan)
{
    size_t piece = STEP_BYTES / (size_t)limits.ranks / CF_PIECE_ALIGN * CF_PIECE_ALIGN;

    if (piece < limits.piece_max)
        limits.piece_max = piece;
    cf_plan_pipeline(&limits, share, plan);
    /* One step of two ranks has too little work to make up for what a full block costs. */
    if (limits.ranks == 2 && share <= plan->blocks * plan->piece)
        plan->threads /= 2;
}

static void plan(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    size_t bytes = call->send.bytes;
    size_t ranks = (size_t)limits->ranks;
    size_t share = (bytes + ranks - 1) / ranks;
    enum algorithm algorithm = PIPELINE;

    if (bytes <= limits->switch_points[ONE_SHOT] && bytes <= limits->mailbox_bytes)
        algorithm = ONE_SHOT;
    else if (bytes <= limits->switch_points[FLAGGED_TWO_SHOT] && share <= limits->mailbox_bytes / 2)
        algorithm = FLAGGED_TWO_SHOT;

    plan->kernel = ALGORITHMS * (unsigned)call->dtype + algorithm;
    if (plan->kernel >= GENERAL || call->redop == CF_PREMUL_SUM) {
        plan->kernel = GENERAL;
        algorithm = PIPELINE;
    }
    if (algorithm == PIPELINE)
        plan_pipeline(*limits, share, plan);
    else
        cf_plan_flagged(limits, algorithm == ONE_SHOT ? bytes : share, plan);
}

CF_OP_DEFINE(allreduce, .kernels = kernels, .plan = plan, .switch_points = switch_points,
             .run = cf_allreduce_run, .relay = "allreduce_relay", .overlaps = 1);

static inline cf_call describe(const void *send, void *recv, size_t count, cf_dtype dtype,
                               cf_redop redop, cf_memory memory, cf_stream stream)
{
    size_t bytes = cf_bytes(1, count, dtype);

    return (cf_call){
        .size = sizeof(cf_call),
        .op = &cf_op_allreduce,
        .memory = memory,
        .stream = stream,
        .count = count,
        .dtype = dtype,
        .redop = redop,
        .send = {send, bytes, .shared = 1},
        .recv = {recv, bytes, .shared = 1},
    };
}

cf_status cf_allreduce(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                       cf_redop redop, cf_memory memory, cf_stream stream)
{
    cf_call call = describe(send, recv, count, dtype, redop, memory, stream);

    return cf_call_submit(comm, &call);
}

cf_status cf_allreduce_premul(cf_comm *comm, const void *send, void *recv, size_t count,
                              cf_dtype dtype, const cf_factor *factor, cf_memory memory,
                              cf_stream stream)
{
    cf_call call = describe(send, recv, count, dtype, CF_PREMUL_SUM, memory, stream);

    cf_call_set_factor(&call, factor);
    return cf_call_submit(comm, &call);
}
