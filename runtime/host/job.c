/*
 * The agreement between nodes, which their first ranks reach by doubling. Its pattern is the same
 * for every call, so ranks that disagree still complete it. Only the length of its rider differs.
 */
#include <string.h>

#include "runtime/host/steps.h"

_Static_assert(sizeof(struct cf_verdict) <= CF_MEETING_BYTES, "the verdict fits before the data");

static bool tell(struct cf_flow *flow, int link, const void *data, size_t bytes)
{
    char *slot = cf_pipe_await_room(flow, &flow->links[link]);

    if (!slot)
        return false;
    if (!cf_verdict_is_yes(&flow->verdict)) {
        data = flow->reason;
        bytes = sizeof flow->reason;
    }
    memset(slot, 0, CF_MEETING_BYTES);
    memcpy(slot, &flow->verdict, sizeof flow->verdict);
    memcpy(slot + CF_MEETING_BYTES, data, bytes);
    cf_pipe_send(flow, &flow->links[link], CF_MEETING_BYTES + bytes);
    return true;
}

static bool is_rank(const struct cf_flow *flow, int32_t rank)
{
    return rank >= 0 && rank < flow->shape.ranks;
}

/* Takes in a neighbour's verdict. Returns its data, of which there are `bytes` if all agree. */
static const char *hear(struct cf_flow *flow, int link, size_t bytes)
{
    struct cf_pipe *pipe = &flow->links[link];
    struct cf_verdict theirs;
    int32_t their_odd_rank;
    size_t length = 0;
    const char *message = cf_pipe_await_message(flow, pipe, &length);

    if (!message)
        return NULL;
    memcpy(&theirs, message, sizeof theirs);
    if (length < CF_MEETING_BYTES || !is_rank(flow, theirs.first_rank) ||
        (theirs.odd_rank != -1 &&
         (!is_rank(flow, theirs.odd_rank) || length != CF_MEETING_BYTES + sizeof flow->reason))) {
        cf_pipe_fail(flow, pipe);
        return NULL;
    }
    their_odd_rank = theirs.odd_rank;
    if (flow->tree.neighbours[link] > flow->layout->node) {
        cf_verdict_merge(&flow->verdict, &theirs);
    } else {
        /* What a folded node hears includes its own. */
        if (!flow->tree.folded)
            cf_verdict_merge(&theirs, &flow->verdict);
        flow->verdict = theirs;
    }
    if (cf_verdict_is_yes(&flow->verdict) && length != CF_MEETING_BYTES + bytes) {
        cf_pipe_fail(flow, pipe);
        return NULL;
    }
    if (their_odd_rank >= 0 && flow->verdict.odd_rank == their_odd_rank)
        memcpy(flow->reason, message + CF_MEETING_BYTES, sizeof flow->reason);
    return message + CF_MEETING_BYTES;
}

static bool tell_partial(struct cf_flow *flow, int link, const struct cf_share *share,
                         struct cf_range range)
{
    size_t wide = cf_flow_wide_size(flow);

    return tell(flow, link, share->partial + range.first * wide, range.count * wide);
}

/* Adds a neighbour's verdict and partial result to this node's. */
static bool absorb(struct cf_flow *flow, int link, struct cf_share *share, struct cf_range range)
{
    size_t wide = cf_flow_wide_size(flow);
    const char *theirs = hear(flow, link, range.count * wide);

    if (!theirs)
        return false;
    if (cf_verdict_is_yes(&flow->verdict)) {
        cf_combine pair =
            cf_flow_pair(flow, cf_share_next(flow, share, link, range.first),
                         share->partial + range.first * wide, theirs, range.count, link);

        cf_flow_combine(flow, &pair);
    }
    share->partial = share->work;
    cf_pipe_release(flow, &flow->links[link]);
    return true;
}

/* What a folded node gets with the verdict. A halved result is not whole by then. */
static size_t unfolded_bytes(const struct cf_flow *flow, const struct cf_rider *rider)
{
    return rider->is_halved ? 0 : rider->count * cf_dtype_size(flow->call->dtype);
}

static bool defer_to_partner(struct cf_flow *flow, const struct cf_rider *rider,
                             struct cf_share share)
{
    int fold = flow->tree.fold;
    size_t bytes = unfolded_bytes(flow, rider);
    const char *result = NULL;

    if (tell_partial(flow, fold, &share, (struct cf_range){0, rider->count}))
        result = hear(flow, fold, bytes);
    if (!result)
        return false;
    if (cf_verdict_is_yes(&flow->verdict))
        memcpy(share.result, result, bytes);
    cf_pipe_release(flow, &flow->links[fold]);
    return true;
}

static bool double_up(struct cf_flow *flow, const struct cf_rider *rider, struct cf_share share)
{
    struct cf_range kept = {0, rider->count};
    int fold = flow->tree.fold;

    if (fold >= 0 && !absorb(flow, fold, &share, kept))
        return false;
    for (int round = 0; round < flow->tree.rounds; round++) {
        bool halves = rider->is_halved && round < flow->tree.rounds - 1;
        struct cf_range given = halves ? cf_flow_split(flow, round, &kept) : kept;

        if (!tell_partial(flow, round, &share, given) || !absorb(flow, round, &share, kept))
            return false;
    }
    return fold < 0 || tell(flow, fold, share.result, unfolded_bytes(flow, rider));
}

/* The node's part of the rider. */
static struct cf_share fold_rider(struct cf_flow *flow, const struct cf_rider *rider)
{
    struct cf_hall *hall = flow->segment.hall;
    char *work = flow->areas[CF_SPACE_HOST].work;
    cf_combine fold;

    if (!cf_verdict_is_yes(&flow->verdict))
        return (struct cf_share){work, work, work};
    if (rider->from)
        return (struct cf_share){cf_flow_fold_node(flow, work, 0, rider->from, rider->count), work,
                                 flow->shape.local_ranks > 1 ? cf_flow_outgoing(flow) : rider->to};
    fold = cf_flow_fold_notes(flow, hall->sum, rider->count);
    cf_flow_combine(flow, &fold);
    return (struct cf_share){hall->sum, hall->sum, hall->result};
}

bool cf_flow_hear_job(struct cf_flow *flow, const struct cf_rider *rider)
{
    struct cf_hall *hall = flow->segment.hall;
    struct cf_share share;

    if (flow->shape.local_rank != 0) {
        if (!cf_flow_await(flow, &(struct cf_stall){cf_flow_member(flow, 0), &hall->decided,
                                                    .value = flow->posts}))
            return false;
        flow->verdict = hall->verdict;
        if (!cf_verdict_is_yes(&flow->verdict))
            memcpy(flow->reason, hall->result, sizeof flow->reason);
        return true;
    }
    share = fold_rider(flow, rider);
    __atomic_store_n(&flow->told, flow->calls, __ATOMIC_SEQ_CST);
    if (!(flow->tree.folded ? defer_to_partner : double_up)(flow, rider, share))
        return false;
    hall->verdict = flow->verdict;
    if (!cf_verdict_is_yes(&flow->verdict))
        memcpy(hall->result, flow->reason, sizeof flow->reason);
    cf_signal_set(&hall->decided, flow->posts);
    return true;
}
