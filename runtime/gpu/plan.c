/* Grids for the two families of algorithms. */
#include <collforge/op.h>

#include "base/text.h"

enum {
    WARP = 32,
    /* Threads with a word each, beside the listeners. Small blocks start and finish soonest. */
    FLAGGED_WORKERS = 128,
    /* The least that is worth a block of its own: what one warp copies in one go. */
    PIECE_MIN = 2048
};

static unsigned blocks_for(const cf_limits *limits, size_t work, size_t per_block)
{
    size_t blocks = cf_divide_up(work, per_block);

    if (blocks == 0)
        return 1;
    return blocks < limits->max_blocks ? (unsigned)blocks : limits->max_blocks;
}

void cf_plan_flagged(const cf_limits *limits, size_t bytes, cf_plan *plan)
{
    size_t words = bytes > 0 ? cf_divide_up(bytes, 8) : 1;
    unsigned listeners = CF_LISTENERS(limits->ranks);
    size_t threads;

    plan->blocks = blocks_for(limits, words, FLAGGED_WORKERS);
    threads = cf_round_up(cf_divide_up(words, plan->blocks), WARP) + listeners;
    plan->threads = threads < CF_MAX_THREADS ? (unsigned)threads : CF_MAX_THREADS;
    plan->piece = 0;
    plan->staged = 1;
}

void cf_plan_pipeline(const cf_limits *limits, size_t bytes, cf_plan *plan)
{
    size_t per_block;
    size_t steps;

    plan->blocks = blocks_for(limits, bytes, PIECE_MIN);
    plan->threads = CF_MAX_THREADS;
    plan->staged = 0;
    /* Equal steps, so that the last is not a nearly empty one. */
    per_block = bytes > 0 ? cf_divide_up(bytes, plan->blocks) : 1;
    steps = cf_divide_up(per_block, limits->piece_max);
    plan->piece = cf_round_up(cf_divide_up(per_block, steps), CF_PIECE_ALIGN);
}

/* A one-shot saves a hop, but sends each part whole, and its flags double that. */
void cf_plan_switch_points(int ranks, size_t points[CF_SWITCH_POINTS])
{
    points[0] = (size_t)512 * 1024 / (size_t)ranks;
}

/* Only the root has a word for each rank, so these gain for longer. */
void cf_plan_rooted_switch_points(int ranks, size_t points[CF_SWITCH_POINTS])
{
    points[0] = (size_t)768 * 1024 / (size_t)ranks;
}

static int fits_one_shot(const cf_limits *limits, size_t part)
{
    return part <= limits->switch_points[0] && part <= limits->mailbox_bytes;
}

/* The grid for a word of each part from or to each rank. */
static void plan_one_shot(const cf_limits *limits, size_t part, cf_plan *plan)
{
    cf_plan_flagged(limits, cf_round_up(part, 8) * (size_t)limits->ranks, plan);
}

void cf_plan_rooted(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    size_t part = cf_bytes(1, call->count, call->dtype);

    plan->variant = call->uneven || call->send_spread.block || call->recv_spread.block ? 2 : 0;
    plan->kernel = call->uneven || !fits_one_shot(limits, part);
    /* Only the root knows how long the longest part is, so the grid cannot depend on that. */
    if (call->uneven)
        cf_plan_pipeline(limits, limits->max_blocks * limits->piece_max, plan);
    else if (plan->kernel == 0)
        plan_one_shot(limits, part, plan);
    else
        cf_plan_pipeline(limits, part, plan);
}

void cf_plan_to_all(const cf_call *call, const cf_limits *limits, int owner, cf_plan *plan)
{
    size_t part = cf_bytes(1, call->count, call->dtype);
    size_t holders = owner == CF_EACH_RANK || limits->ranks == 1 ? 1 : (size_t)limits->ranks - 1;

    plan->kernel = !fits_one_shot(limits, part);
    if (plan->kernel == 0)
        plan_one_shot(limits, part, plan);
    else
        cf_plan_pipeline(limits, cf_divide_up(part, holders), plan);
}

void cf_plan_from_all(const cf_call *call, const cf_limits *limits, int owner, cf_plan *plan)
{
    size_t part = cf_bytes(1, call->count, call->dtype);
    size_t reducers = owner == CF_EACH_RANK ? 1 : (size_t)limits->ranks;

    /* Words travel as they are, and so without a factor. */
    if (fits_one_shot(limits, part) && call->redop != CF_PREMUL_SUM) {
        plan_one_shot(limits, part, plan);
        plan->piece = cf_round_up(cf_divide_up(part, plan->blocks), 16);
        if (plan->piece <= limits->piece_max)
            return;
    }
    plan->kernel = 1;
    cf_plan_pipeline(limits, cf_divide_up(part, reducers), plan);
}
