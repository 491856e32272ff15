/*
 * From their owners to all ranks. A chunk is pushed into the owners' stages, doubled between the
 * nodes by the lanes, and pulled out, each one step after the other. So no node gets a byte twice,
 * or one that it has. On one node the ranks pull from the owners.
 */
#include "runtime/host/deal.h"

static bool is_alone(const struct cf_deal *deal)
{
    return deal->flow->shape.nodes == 1;
}

/* A lane's own room is for what it has doubled. */
static void push(const struct cf_deal *deal, size_t chunk)
{
    struct cf_flow *flow = deal->flow;

    for (int lane = 0; lane < deal->lanes && flow->shape.local_ranks > 1; lane++) {
        struct cf_piece piece = {chunk, .lane = lane};

        while ((is_alone(deal) || lane != flow->shape.lane) && cf_deal_next(deal, &piece))
            if (piece.rank == flow->shape.rank)
                cf_flow_copy(flow, cf_flow_outgoing(flow) + piece.in_stage,
                             deal->send + piece.in_part, piece.bytes);
    }
}

static const char *at_owner(const struct cf_deal *deal, const struct cf_piece *piece)
{
    if (piece->rank == deal->flow->shape.rank)
        return deal->send + piece->in_part;
    return cf_flow_incoming(deal->flow, piece->local_rank) + piece->in_stage;
}

static bool trade(struct cf_flow *flow, int link, char *room, struct cf_range out,
                  struct cf_range in)
{
    size_t size = cf_dtype_size(flow->call->dtype);

    return cf_flow_swap(flow, link,
                        (struct cf_swap){size, room + out.first * size, out.count,
                                         room + in.first * size, in.count, NULL});
}

static bool double_up(struct cf_flow *flow, char *room, const struct cf_halves *halves)
{
    static const struct cf_range none = {0};
    int fold = flow->tree.fold;
    struct cf_range folded = (flow->tree.folded ? halves->kept : halves->given)[halves->fold];
    struct cf_range before = {0, folded.first};
    struct cf_range after = {folded.first + folded.count,
                             halves->count - folded.first - folded.count};

    if (flow->tree.folded)
        return trade(flow, fold, room, folded, none) && trade(flow, fold, room, none, before) &&
               trade(flow, fold, room, none, after);
    if (fold >= 0 && !trade(flow, fold, room, none, folded))
        return false;
    for (int round = flow->tree.rounds; round-- > 0;)
        if (!trade(flow, round, room, halves->kept[round], halves->given[round]))
            return false;
    return fold < 0 ||
           (trade(flow, fold, room, before, none) && trade(flow, fold, room, after, none));
}

static bool exchange(const struct cf_deal *deal, size_t chunk)
{
    struct cf_flow *flow = deal->flow;
    int lane = flow->shape.lane;
    char *stage = cf_flow_outgoing(flow);
    struct cf_halves halves;

    for (struct cf_piece piece = {chunk, .lane = lane}; cf_deal_next(deal, &piece);)
        if (piece.node == flow->layout->node)
            cf_flow_copy(flow, stage + piece.in_stage, at_owner(deal, &piece), piece.bytes);
    cf_deal_halve(deal, chunk, &halves);
    return double_up(flow, stage + (size_t)lane * deal->room_bytes, &halves);
}

static void pull(const struct cf_deal *deal, size_t chunk)
{
    const cf_shape *shape = &deal->flow->shape;

    for (int i = 0; i < deal->lanes; i++) {
        struct cf_piece piece = {chunk, .lane = (shape->local_rank + i) % deal->lanes};

        while (cf_deal_next(deal, &piece))
            cf_flow_copy(deal->flow, deal->recv + piece.in_whole,
                         is_alone(deal) || piece.rank == shape->rank
                             ? at_owner(deal, &piece)
                             : cf_deal_lane_stage(deal, piece.lane) + piece.in_stage,
                         piece.bytes);
    }
}

static void run(const struct cf_deal *deal)
{
    bool exchanges = !is_alone(deal) && deal->flow->shape.lane >= 0;
    size_t lag = is_alone(deal) ? 1 : 2;

    for (size_t step = 0; step < deal->chunks + lag - 1; step++) {
        push(deal, step);
        if (step >= lag)
            pull(deal, step - lag);
        if (step >= 1 && exchanges && !exchange(deal, step - 1))
            return;
        if (!cf_flow_meet(deal->flow))
            return;
    }
    pull(deal, deal->chunks - 1);
}

void cf_flow_to_all(const cf_call *call, cf_flow *flow, int owner)
{
    /* Within a node, lanes would only cut a single part's copies short. */
    int lanes = flow->shape.nodes == 1 && owner != CF_EACH_RANK ? 1 : flow->shape.lanes;
    struct cf_deal deal;

    if (!cf_deal_is_possible(flow, owner))
        return;
    deal = cf_deal_of(call, flow, owner, lanes);
    run(&deal);
}
