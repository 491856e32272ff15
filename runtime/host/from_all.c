/*
 * Reducing all ranks' inputs to their owners. A chunk is pushed into the stages, reduced by the
 * lanes and pulled out, each one step after the other. Between nodes the lanes halve it, in the
 * pairs and the order of an allreduce, so the bits are the same, but each keeps its own node's run.
 */
#include "runtime/host/deal.h"

static void push(const struct cf_deal *deal, size_t chunk)
{
    struct cf_flow *flow = deal->flow;

    for (int lane = 0; lane < deal->lanes; lane++) {
        struct cf_piece piece = {chunk, .lane = lane};

        while (lane != flow->shape.lane && cf_deal_next(deal, &piece))
            cf_flow_contribute(flow, cf_flow_outgoing(flow) + piece.in_stage,
                               deal->send + piece.in_whole, piece.bytes);
    }
}

/* Copies what this rank owns of a lane's results. */
static void take(const struct cf_deal *deal, size_t chunk, int lane, const char *stage)
{
    for (struct cf_piece piece = {chunk, .lane = lane}; cf_deal_next(deal, &piece);)
        if (piece.rank == deal->flow->shape.rank)
            cf_flow_copy(deal->flow, deal->recv + piece.in_part, stage + piece.in_stage,
                         piece.bytes);
}

static void pull(const struct cf_deal *deal, size_t chunk)
{
    for (int lane = 0; lane < deal->lanes; lane++)
        if (lane != deal->flow->shape.lane)
            take(deal, chunk, lane, cf_deal_lane_stage(deal, lane));
}

static bool halve(struct cf_flow *flow, char *room, char *work, const struct cf_halves *halves)
{
    size_t wide = cf_flow_wide_size(flow);
    size_t size = cf_dtype_size(flow->call->dtype);
    int fold = flow->tree.fold;
    struct cf_range folded = (flow->tree.folded ? halves->kept : halves->given)[halves->fold];
    char *result = room + folded.first * size;

    if (flow->tree.folded)
        return cf_flow_swap(flow, fold, (struct cf_swap){wide, work, .out_count = halves->count}) &&
               cf_flow_swap(flow, fold,
                            (struct cf_swap){size, .in = result, .in_count = folded.count});
    if (fold >= 0 &&
        !cf_flow_swap(flow, fold,
                      (struct cf_swap){wide, .in = work, .in_count = halves->count, .own = work}))
        return false;
    for (int round = 0; round < flow->tree.rounds; round++)
        if (!cf_flow_halve(flow, round, room, work, halves->kept[round], halves->given[round]))
            return false;
    return fold < 0 ||
           cf_flow_swap(flow, fold, (struct cf_swap){size, result, .out_count = folded.count});
}

/* A rank does not push its own lane's runs, which leaves that room of its stage for the results. */
static bool reduce(const struct cf_deal *deal, size_t chunk)
{
    struct cf_flow *flow = deal->flow;
    const cf_shape *shape = &flow->shape;
    size_t size = cf_dtype_size(flow->call->dtype);
    size_t room = (size_t)shape->lane * deal->room_bytes;
    char *stage = cf_flow_outgoing(flow);
    char *work = flow->areas[flow->space].work;
    struct cf_halves halves;

    for (struct cf_piece piece = {chunk, .lane = shape->lane}; cf_deal_next(deal, &piece);) {
        char *to = piece.rank == shape->rank ? deal->recv + piece.in_part : stage + piece.in_stage;

        if (shape->nodes > 1)
            to = work + (piece.in_stage - room) / size * cf_flow_wide_size(flow);
        cf_flow_fold_stages(flow, to, piece.in_stage, deal->send + piece.in_whole,
                            piece.bytes / size);
    }
    if (shape->nodes == 1)
        return true;
    cf_deal_halve(deal, chunk, &halves);
    if (!halve(flow, stage + room, work, &halves))
        return false;
    take(deal, chunk, shape->lane, stage);
    return true;
}

/* Whether a rank of this node may own what another has reduced. */
static bool needs_pulling(const struct cf_deal *deal)
{
    const struct cf_layout *layout = deal->flow->layout;

    if (deal->owner == CF_EACH_RANK)
        return layout->local_ranks > deal->lanes;
    return layout->local_ranks > 1 && layout->node_of[deal->owner] == layout->node;
}

static void run(const struct cf_deal *deal)
{
    bool pulls = needs_pulling(deal);

    for (size_t step = 0;; step++) {
        push(deal, step);
        if (step >= 2 && pulls)
            pull(deal, step - 2);
        if (step >= 1 && deal->flow->shape.lane >= 0 && !reduce(deal, step - 1))
            return;
        if (step == deal->chunks + pulls || !cf_flow_meet(deal->flow))
            return;
    }
}

void cf_flow_from_all(const cf_call *call, cf_flow *flow, int owner)
{
    struct cf_deal deal;

    if (!cf_deal_is_possible(flow, owner))
        return;
    deal = cf_deal_of(call, flow, owner, flow->shape.lanes);
    run(&deal);
}
