/*
 * Reducing a lane's share: within the node, and then between nodes by halving and doubling. Each
 * round halves what a node is in charge of, in the pairs that small messages use, so every element
 * is combined in the same order at any size.
 */
#include "base/text.h"
#include "runtime/host/steps.h"

enum {
    /* Keeps both halves aligned for wide accesses. */
    HALF_MULTIPLE = 64,
    /* Up to here, a round trip costs more than reducing the neighbour's half too. */
    WHOLE_BYTES = 64 * 1024
};

static size_t next_count(const struct cf_pipe *pipe, size_t count, size_t size)
{
    return cf_smaller(count, pipe->slot_bytes / size);
}

static void give(struct cf_flow *flow, struct cf_pipe *pipe, char *slot, struct cf_swap *swap)
{
    size_t count = next_count(pipe, swap->out_count, swap->size);

    if (flow->queue) {
        cf_flow_copy(flow, slot, swap->out, count * swap->size);
        cf_pipe_send(flow, pipe, count * swap->size);
    } else {
        cf_link_lend(&flow->network, pipe->link, swap->out, count * swap->size);
        pipe->sent++;
    }
    swap->out += count * swap->size;
    swap->out_count -= count;
}

static void take(struct cf_flow *flow, int link, const char *message, size_t bytes,
                 struct cf_swap *swap)
{
    struct cf_pipe *pipe = &flow->links[link];
    size_t count = next_count(pipe, swap->in_count, swap->size);

    if (bytes != count * swap->size) {
        cf_pipe_fail(flow, pipe);
        return;
    }
    if (swap->own) {
        cf_combine pair = cf_flow_pair(flow, swap->in, swap->own, message, count, link);

        cf_flow_combine(flow, &pair);
        swap->own += bytes;
        swap->in += count * cf_dtype_size((cf_dtype)pair.to_type);
    } else {
        cf_flow_copy(flow, swap->in, message, bytes);
        swap->in += bytes;
    }
    cf_pipe_release(flow, pipe);
    swap->in_count -= count;
}

bool cf_flow_swap(struct cf_flow *flow, int link, struct cf_swap swap)
{
    struct cf_pipe *pipe = &flow->links[link];
    struct cf_stall stall = cf_pipe_stall(pipe);

    while ((swap.out_count > 0 || swap.in_count > 0) && !flow->failed_call) {
        size_t bytes = 0;
        char *slot = swap.out_count > 0 ? cf_pipe_room(flow, pipe) : NULL;
        const char *message = swap.in_count > 0 ? cf_pipe_message(flow, pipe, &bytes) : NULL;

        if (slot)
            give(flow, pipe, slot, &swap);
        if (message)
            take(flow, link, message, bytes, &swap);
        if (!flow->queue && !swap.own && swap.in_count > 0)
            cf_link_land(&flow->network, pipe->link, swap.in,
                         next_count(pipe, swap.in_count, swap.size) * swap.size);
        if (slot || message)
            stall.tries = 0;
        else
            cf_flow_stall(flow, &stall);
    }
    cf_link_reclaim(&flow->network, pipe->link);
    return !flow->failed_call;
}

struct cf_range cf_flow_split(const struct cf_flow *flow, int round, struct cf_range *kept)
{
    size_t count = cf_smaller(kept->count, cf_round_up(kept->count / 2, HALF_MULTIPLE));
    struct cf_range low = {kept->first, count};
    struct cf_range high = {kept->first + count, kept->count - count};
    bool upper = flow->tree.position >> round & 1;

    *kept = upper ? high : low;
    return upper ? low : high;
}

char *cf_share_next(const struct cf_flow *flow, const struct cf_share *share, int link,
                    size_t first)
{
    return link == flow->tree.rounds - 1 ? share->result + first * cf_dtype_size(flow->call->dtype)
                                         : share->work + first * cf_flow_wide_size(flow);
}

static bool halve_round(struct cf_flow *flow, int round, struct cf_share share,
                        struct cf_range kept, struct cf_range given)
{
    size_t wide = cf_flow_wide_size(flow);
    char *to = cf_share_next(flow, &share, round, kept.first);

    /* NOLINTBEGIN(clang-analyzer-core.NullPointerArithm): only other swaps have no `own` */
    return cf_flow_swap(flow, round,
                        (struct cf_swap){wide, share.partial + given.first * wide, given.count, to,
                                         kept.count, share.partial + kept.first * wide});
    /* NOLINTEND(clang-analyzer-core.NullPointerArithm) */
}

bool cf_flow_halve(struct cf_flow *flow, int round, char *result, char *work, struct cf_range kept,
                   struct cf_range given)
{
    return halve_round(flow, round, (struct cf_share){work, work, result}, kept, given);
}

/* A last round that needs no doubling. Its one message leaves before the result overwrites it. */
static bool trade_whole(struct cf_flow *flow, int round, struct cf_share share,
                        struct cf_range range)
{
    static const struct cf_range none = {0};

    return halve_round(flow, round, share, none, range) &&
           halve_round(flow, round, share, range, none);
}

bool cf_flow_double(struct cf_flow *flow, int halvings, char *result, size_t count)
{
    size_t size = cf_dtype_size(flow->call->dtype);
    struct cf_range kept[CF_MAX_LINKS];
    struct cf_range given[CF_MAX_LINKS];
    int fold = flow->tree.fold;

    if (fold >= 0 && flow->tree.folded)
        return cf_flow_swap(flow, fold, (struct cf_swap){size, .in = result, .in_count = count});
    for (int round = 0; round < halvings; round++) {
        kept[round] = round > 0 ? kept[round - 1] : (struct cf_range){0, count};
        given[round] = cf_flow_split(flow, round, &kept[round]);
    }
    for (int round = halvings - 1; round >= 0; round--)
        if (!cf_flow_swap(flow, round,
                          (struct cf_swap){size, result + kept[round].first * size,
                                           kept[round].count, result + given[round].first * size,
                                           given[round].count, NULL}))
            return false;
    return fold < 0 ||
           cf_flow_swap(flow, fold, (struct cf_swap){size, .out = result, .out_count = count});
}

static bool halve_and_double(struct cf_flow *flow, struct cf_share share, size_t count)
{
    size_t whole = cf_smaller(WHOLE_BYTES, flow->network.slot_bytes) / cf_flow_wide_size(flow);
    struct cf_range kept = {0, count};
    int round = 0;

    for (; round < flow->tree.rounds; round++, share.partial = share.work) {
        struct cf_range given;

        if (round == flow->tree.rounds - 1 && kept.count <= whole)
            break;
        given = cf_flow_split(flow, round, &kept);
        if (!halve_round(flow, round, share, kept, given))
            return false;
    }
    return (round == flow->tree.rounds || trade_whole(flow, round, share, kept)) &&
           cf_flow_double(flow, round, share.result, count);
}

static bool reduce_nodes(struct cf_flow *flow, struct cf_share share, size_t count)
{
    size_t wide = cf_flow_wide_size(flow);
    int fold = flow->tree.fold;

    if (fold < 0)
        return halve_and_double(flow, share, count);
    if (flow->tree.folded)
        return cf_flow_swap(flow, fold,
                            (struct cf_swap){wide, .out = share.partial, .out_count = count}) &&
               cf_flow_double(flow, 0, share.result, count);
    return cf_flow_swap(
               flow, fold,
               (struct cf_swap){wide, .in = share.work, .in_count = count, .own = share.partial}) &&
           halve_and_double(flow, (struct cf_share){share.work, share.work, share.result}, count);
}

void cf_flow_fold_stages(struct cf_flow *flow, void *to, size_t offset, const void *own,
                         size_t count)
{
    const char *first = cf_flow_incoming(flow, 0);
    const char *second = cf_flow_incoming(flow, flow->shape.local_ranks > 1);
    cf_combine fold = cf_flow_fold(flow, to, first + offset, second - first, count);

    fold.own = own;
    fold.own_index = flow->shape.local_rank;
    cf_flow_combine(flow, &fold);
}

/* Partial results can then lie in the call's own buffers. */
static bool is_direct(const struct cf_flow *flow)
{
    return !flow->queue && cf_flow_wide_size(flow) == cf_dtype_size(flow->call->dtype);
}

const char *cf_flow_fold_node(struct cf_flow *flow, char *work, size_t offset, const void *own,
                              size_t count)
{
    if (is_direct(flow) && flow->shape.local_ranks == 1 && flow->call->redop != CF_PREMUL_SUM)
        return own;
    cf_flow_fold_stages(flow, work, offset, own, count);
    return work;
}

static struct cf_share begin_share(struct cf_flow *flow, void *to, size_t offset, const void *own,
                                   size_t count)
{
    char *work = is_direct(flow) ? to : flow->areas[flow->space].work;

    return (struct cf_share){cf_flow_fold_node(flow, work, offset, own, count), work, to};
}

bool cf_flow_reduce(cf_flow *flow, void *to, size_t offset, const void *own, size_t count)
{
    const cf_shape *shape = &flow->shape;
    size_t bytes = cf_bytes(1, count, flow->call->dtype);

    if (!flow->met || shape->lane < 0 || bytes > shape->stage_bytes / (size_t)shape->lanes ||
        offset > shape->stage_bytes - bytes)
        return cf_flow_fail_op(flow, "cf_flow_reduce is for a lane's share, after a meeting");
    if (!cf_flow_is_agreed(flow))
        return false;
    if (shape->nodes > 1)
        return reduce_nodes(flow, begin_share(flow, to, offset, own, count), count);
    cf_flow_fold_stages(flow, to, offset, own, count);
    return true;
}
