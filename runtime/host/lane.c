/*
 * Reducing a lane's share: within the node, and then between nodes by halving and doubling. Each
 * round halves what a node is in charge of, in the pairs that small messages use, so every element
 * is combined in the same order at any size.
 */
#include "base/text.h"
#include "runtime/host/steps.h"

/* Keeps both halves aligned for wide accesses. */
enum {
    HALF_MULTIPLE = 64
};

struct range {
    size_t first;
    size_t count;
};

/* Both ways over one link, in elements of `size` bytes. */
struct swap {
    size_t size;
    const char *out;
    size_t out_count;
    char *in;
    size_t in_count;
    const char *own; /* if set, what comes is combined with this; else it is copied */
};

static void give(struct cf_flow *flow, struct cf_pipe *pipe, char *slot, struct swap *swap)
{
    size_t count = cf_smaller(swap->out_count, pipe->slot_bytes / swap->size);

    cf_flow_copy(flow, slot, swap->out, count * swap->size);
    cf_pipe_send(flow, pipe, count * swap->size);
    swap->out += count * swap->size;
    swap->out_count -= count;
}

static void take(struct cf_flow *flow, int link, const char *message, size_t bytes,
                 struct swap *swap)
{
    struct cf_pipe *pipe = &flow->links[link];
    size_t count = cf_smaller(swap->in_count, pipe->slot_bytes / swap->size);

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

static bool swap_over(struct cf_flow *flow, int link, struct swap swap)
{
    struct cf_pipe *pipe = &flow->links[link];
    struct cf_stall stall = cf_pipe_stall(flow, pipe);

    while ((swap.out_count > 0 || swap.in_count > 0) && !flow->failed_call) {
        size_t bytes = 0;
        char *slot = swap.out_count > 0 ? cf_pipe_room(flow, pipe) : NULL;
        const char *message = swap.in_count > 0 ? cf_pipe_message(flow, pipe, &bytes) : NULL;

        if (slot)
            give(flow, pipe, slot, &swap);
        if (message)
            take(flow, link, message, bytes, &swap);
        if (slot || message)
            stall.tries = 0;
        else
            cf_flow_stall(flow, &stall);
    }
    return !flow->failed_call;
}

/* Splits what the node is in charge of. Returns the half that its neighbour takes over. */
static struct range halve(struct range *kept, bool upper)
{
    size_t count = cf_smaller(kept->count, cf_round_up(kept->count / 2, HALF_MULTIPLE));
    struct range low = {kept->first, count};
    struct range high = {kept->first + count, kept->count - count};

    *kept = upper ? high : low;
    return upper ? low : high;
}

static bool halve_and_double(struct cf_flow *flow, char *result, char *work, size_t count)
{
    size_t wide = cf_flow_wide_size(flow);
    size_t size = cf_dtype_size(flow->call->dtype);
    int rounds = flow->tree.rounds;
    int round = 0;
    struct range kept[CF_MAX_LINKS];
    struct range given[CF_MAX_LINKS];

    for (; round < rounds; round++) {
        char *own;

        kept[round] = round > 0 ? kept[round - 1] : (struct range){0, count};
        given[round] = halve(&kept[round], flow->tree.position >> round & 1);
        own = work + kept[round].first * wide;
        if (!swap_over(flow, round,
                       (struct swap){wide, work + given[round].first * wide, given[round].count,
                                     round == rounds - 1 ? result + kept[round].first * size : own,
                                     kept[round].count, own}))
            return false;
    }
    while (round-- > 0)
        if (!swap_over(flow, round,
                       (struct swap){size, result + kept[round].first * size, kept[round].count,
                                     result + given[round].first * size, given[round].count, NULL}))
            return false;
    return true;
}

static bool reduce_nodes(struct cf_flow *flow, char *result, char *work, size_t count)
{
    size_t wide = cf_flow_wide_size(flow);
    size_t size = cf_dtype_size(flow->call->dtype);
    int fold = flow->tree.fold;

    if (fold < 0)
        return halve_and_double(flow, result, work, count);
    if (flow->tree.folded)
        return swap_over(flow, fold, (struct swap){wide, .out = work, .out_count = count}) &&
               swap_over(flow, fold, (struct swap){size, .in = result, .in_count = count});
    return swap_over(flow, fold, (struct swap){wide, .in = work, .in_count = count, .own = work}) &&
           halve_and_double(flow, result, work, count) &&
           swap_over(flow, fold, (struct swap){size, .out = result, .out_count = count});
}

bool cf_flow_reduce(cf_flow *flow, void *to, size_t offset, const void *own, size_t count)
{
    const cf_shape *shape = &flow->shape;
    const struct cf_areas *areas = &flow->areas[flow->space];
    size_t bytes = cf_bytes(1, count, flow->call->dtype);
    cf_combine fold;

    if (!flow->met || shape->lane < 0 || bytes > shape->stage_bytes / (size_t)shape->lanes ||
        offset > shape->stage_bytes - bytes)
        return cf_flow_fail_op(flow, "cf_flow_reduce is for a lane's share, after a meeting");
    if (!cf_flow_is_agreed(flow))
        return false;
    fold = cf_flow_fold(flow, shape->nodes > 1 ? areas->work : to,
                        cf_flow_incoming(flow, 0) + offset, areas->stride, count);
    fold.own = own;
    fold.own_index = shape->local_rank;
    cf_flow_combine(flow, &fold);
    return shape->nodes == 1 || reduce_nodes(flow, to, areas->work, count);
}
