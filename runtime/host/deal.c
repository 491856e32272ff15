#include "runtime/host/deal.h"

#include "base/text.h"

enum {
    RUN_MULTIPLE = 256,
    /* The least that is worth a lane of its own. */
    SECTION_MIN = 8192
};

/* With a lane for each part, the part's owner is its lane, and needs no one to hand it over. */
static size_t section_bytes(const struct cf_deal *deal, size_t parts)
{
    size_t lanes = (size_t)deal->lanes;
    size_t bytes = cf_round_up(cf_divide_up(parts * deal->part_bytes, lanes), RUN_MULTIPLE);
    size_t least = cf_smaller(deal->run_bytes, SECTION_MIN);

    if (parts == lanes)
        return deal->part_bytes;
    return cf_smaller(bytes < least ? least : bytes, parts * deal->part_bytes);
}

static void find_owner(struct cf_deal *deal)
{
    const struct cf_layout *layout = deal->flow->layout;
    int node = layout->node_of[deal->owner];

    deal->owners_local_rank = cf_layout_local_rank(layout, deal->owner);
    deal->first_leaf = cf_tree_leaf_of(layout->nodes, node);
    deal->end_leaf = deal->first_leaf + 1;
}

bool cf_deal_is_possible(struct cf_flow *flow, int owner)
{
    return (!flow->met && !flow->call->uneven && owner >= CF_EACH_RANK &&
            owner < flow->shape.ranks) ||
           cf_flow_fail_op(flow, "cf_flow_to_all and cf_flow_from_all are whole calls of even "
                                 "parts, whose owner is a rank or CF_EACH_RANK");
}

struct cf_deal cf_deal_of(const cf_call *call, struct cf_flow *flow, int owner, int lanes)
{
    const struct cf_layout *layout = flow->layout;
    bool each = owner == CF_EACH_RANK;
    size_t nodes = each ? (size_t)layout->nodes : 1;
    size_t units = flow->shape.stage_bytes / (size_t)lanes / RUN_MULTIPLE;
    size_t turns = cf_divide_up(nodes, units);
    struct cf_deal deal = {
        .flow = flow,
        .send = call->send.address,
        .recv = (char *)call->recv.address,
        .owner = owner,
        .end_leaf = cf_tree_leaves(layout->nodes),
        .lanes = lanes,
        .part_bytes = cf_bytes(1, call->count, call->dtype),
        .room_bytes = units * RUN_MULTIPLE,
        .run_bytes = units / cf_divide_up(nodes, turns) * RUN_MULTIPLE,
        .turns = turns,
    };

    deal.chunks =
        turns * cf_divide_up(section_bytes(&deal, each ? (size_t)layout->most : 1), deal.run_bytes);
    if (!each)
        find_owner(&deal);
    return deal;
}

/* In bytes of the node's parts. */
static struct cf_range run_of(const struct cf_deal *deal, size_t chunk, int lane, int node)
{
    size_t parts, section, first, end;

    if (node < 0 || (size_t)node % deal->turns != chunk % deal->turns)
        return (struct cf_range){0};
    parts = deal->owner == CF_EACH_RANK ? (size_t)cf_layout_count(deal->flow->layout, node) : 1;
    section = section_bytes(deal, parts);
    first = (size_t)lane * section + chunk / deal->turns * deal->run_bytes;
    end = cf_smaller((size_t)(lane + 1) * section, parts * deal->part_bytes);
    return (struct cf_range){first, first < end ? cf_smaller(end - first, deal->run_bytes) : 0};
}

bool cf_deal_next(const struct cf_deal *deal, struct cf_piece *piece)
{
    const struct cf_layout *layout = deal->flow->layout;
    bool each = deal->owner == CF_EACH_RANK;

    if (piece->leaves_seen == 0)
        piece->in_stage = (size_t)piece->lane * deal->room_bytes;
    piece->in_stage += piece->bytes;
    piece->at += piece->bytes;
    while (piece->at == piece->end) {
        int leaf = deal->first_leaf + piece->leaves_seen++;
        struct cf_range run;

        if (leaf == deal->end_leaf)
            return false;
        piece->node = cf_tree_node_at_leaf(layout->nodes, leaf);
        run = run_of(deal, piece->chunk, piece->lane, piece->node);
        piece->at = run.first;
        piece->end = run.first + run.count;
    }
    piece->local_rank = each ? (int)(piece->at / deal->part_bytes) : deal->owners_local_rank;
    piece->rank = cf_layout_member(layout, piece->node, piece->local_rank);
    piece->in_part = piece->at % deal->part_bytes;
    piece->in_whole = (each ? (size_t)piece->rank * deal->part_bytes : 0) + piece->in_part;
    piece->bytes = cf_smaller(piece->end - piece->at, deal->part_bytes - piece->in_part);
    return true;
}

/* The number of the highest bit that is set. */
static int top_bit(int value)
{
    return 31 - __builtin_clz((unsigned)value);
}

void cf_deal_halve(const struct cf_deal *deal, size_t chunk, struct cf_halves *halves)
{
    const struct cf_flow *flow = deal->flow;
    int nodes = flow->layout->nodes;
    int own = cf_tree_leaf_of(nodes, flow->layout->node);
    size_t size = cf_dtype_size(flow->call->dtype);
    struct cf_range kept;

    *halves = (struct cf_halves){.fold = top_bit(nodes)};
    for (int leaf = deal->first_leaf; leaf < deal->end_leaf; leaf++) {
        int node = cf_tree_node_at_leaf(nodes, leaf);
        size_t count = run_of(deal, chunk, flow->shape.lane, node).count / size;

        halves->count += count;
        if (leaf != own)
            halves->given[halves->fold - top_bit(leaf ^ own)].count += count;
    }
    kept = (struct cf_range){0, halves->count};
    for (int i = 0; i <= halves->fold; i++) {
        struct cf_range *given = &halves->given[i];
        bool upper = own >> (halves->fold - i) & 1;

        kept.count -= given->count;
        given->first = upper ? kept.first : kept.first + kept.count;
        kept.first += upper ? given->count : 0;
        halves->kept[i] = kept;
    }
}

const char *cf_deal_lane_stage(const struct cf_deal *deal, int lane)
{
    return cf_flow_incoming(deal->flow, lane * deal->flow->shape.local_ranks / deal->lanes);
}
