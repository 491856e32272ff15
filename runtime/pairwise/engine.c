/*
 * A group of sends and receives. Each round takes every end as far as it can go without waiting, so
 * none holds up another, and only a round in which nothing happened is followed by a wait.
 */
#include <stdio.h>
#include <string.h>

#include "runtime/pairwise/way.h"

struct group {
    struct cf_flow *flow;
    struct cf_end *ends;
    size_t count; /* of those that are not done */
    cf_offer offer;
};

static void keep_dispute(struct cf_flow *flow, cf_dispute dispute, const cf_offer *offer)
{
    if (!cf_verdict_is_yes(&flow->verdict))
        return;
    flow->verdict.odd_rank = dispute.peer;
    flow->dispute = dispute;
    if (offer->terms.refusal)
        memcpy(flow->reason, offer->reason, sizeof flow->reason);
}

static const cf_offer *offer_for(struct group *group, const cf_leg *leg)
{
    group->offer.terms.bytes = leg->bytes;
    group->offer.terms.dtype = leg->dtype;
    return &group->offer;
}

static void next_leg(struct cf_end *end)
{
    end->moved = 0;
    end->phase = end->leg == end->last ? CF_PHASE_FLUSH : CF_PHASE_OFFER;
    end->leg += end->leg != end->last;
}

static bool judge(struct group *group, struct cf_end *end)
{
    const cf_offer *theirs = end->way->listen(group->flow, end);
    cf_terms own = offer_for(group, end->leg)->terms;

    if (!theirs)
        return false;
    if (CF_TERMS_AGREE(own, theirs->terms)) {
        end->phase = CF_PHASE_MOVE;
        return true;
    }
    keep_dispute(group->flow, (cf_dispute){end->peer, end->receives, own, theirs->terms}, theirs);
    next_leg(end);
    return true;
}

/* One step of all but moving data. False if there was none to take. */
static bool negotiate(struct group *group, struct cf_end *end)
{
    switch (end->phase) {
    case CF_PHASE_OFFER:
        if (end->way->offer(group->flow, end, offer_for(group, end->leg)))
            end->phase = CF_PHASE_LISTEN;
        return end->phase == CF_PHASE_LISTEN;
    case CF_PHASE_LISTEN:
        return judge(group, end);
    case CF_PHASE_MOVE:
        if (cf_end_left(end) > 0)
            return false;
        next_leg(end);
        return true;
    case CF_PHASE_FLUSH:
        if (end->way->is_flushed(group->flow, end))
            end->phase = CF_PHASE_DONE;
        return end->phase == CF_PHASE_DONE;
    default:
        return false;
    }
}

/* False if nothing happened. */
static bool play_round(struct group *group)
{
    struct cf_flow *flow = group->flow;
    struct cf_end *ends = group->ends;
    unsigned busy_slots = flow->pairwise.busy_slots;
    bool happened = false;
    size_t kept = 0;

    for (size_t i = 0; i < group->count; i++)
        while (negotiate(group, &ends[i]))
            happened = true;
    flow->pairwise.bounce_used = 0;
    for (size_t i = 0; i < group->count; i++)
        happened |= ends[i].phase == CF_PHASE_MOVE && ends[i].way->move(flow, &ends[i]);
    if (!cf_flow_settle(flow))
        return false;
    for (size_t i = 0; i < group->count; i++) {
        if (ends[i].pending > 0)
            ends[i].way->commit(flow, &ends[i]);
        ends[i].pending = 0;
        if (ends[i].phase != CF_PHASE_DONE)
            ends[kept++] = ends[i];
    }
    group->count = kept;
    return happened || busy_slots != flow->pairwise.busy_slots;
}

/* Answers the peers whose counterpart is a kernel. True if there was one. */
static bool look_out(struct group *group)
{
    struct cf_flow *flow = group->flow;
    const struct cf_lookout *lookout = &flow->lookout;
    bool answered = false;

    for (struct cf_end *end = group->ends; end < group->ends + group->count; end++) {
        /* In this order: a peer that has finished this leg may well be in a kernel for the next. */
        if (end->phase != CF_PHASE_LISTEN ||
            !lookout->sees_other_call(lookout->context, end->leg) || end->way->listen(flow, end))
            continue;
        cf_near_withdraw(flow, end);
        if (!lookout->answer(lookout->context, end->leg))
            return cf_flow_fail(flow, 0);
        next_leg(end);
        answered = true;
    }
    return answered;
}

/* How likely it is that the end's peer never comes. */
static int doubt(const struct cf_flow *flow, const struct cf_end *end)
{
    return end->way->why_gone(flow, end) ? 2 : end->phase <= CF_PHASE_LISTEN;
}

static void aim(const struct group *group, uint32_t bell, struct cf_stall *stall)
{
    struct cf_flow *flow = group->flow;
    const struct cf_end *awaited = group->ends;

    stall->signal = NULL;
    stall->value = (uint64_t)bell + 1;
    stall->far_count = 0;
    for (const struct cf_end *end = group->ends; end < group->ends + group->count; end++) {
        if (doubt(flow, end) > doubt(flow, awaited))
            awaited = end;
        if (end->local_rank >= 0)
            stall->signal = &flow->segment.hall->desks[flow->shape.local_rank].bell;
        else if (end == group->ends || end[-1].peer != end->peer)
            flow->pairwise.far_peers[stall->far_count++] = end->peer;
    }
    stall->peer = awaited->peer;
    stall->lost = awaited->way->why_gone(flow, awaited);
}

static void play(struct group *group)
{
    struct cf_flow *flow = group->flow;
    const struct cf_signal *bell = &flow->segment.hall->desks[flow->shape.local_rank].bell;
    struct cf_stall stall = {0};

    while (group->count > 0 && !flow->failed_call) {
        uint32_t rung = cf_signal_get(bell);

        if (play_round(group) ||
            (flow->lookout.answer && cf_stall_is_due_to_look(&stall) && look_out(group))) {
            stall = (struct cf_stall){0};
            if (flow->queue)
                cf_queue_pulse(flow->queue);
        } else if (!flow->failed_call) {
            aim(group, rung, &stall);
            cf_flow_stall(flow, &stall);
        }
    }
}

static int local_rank_of(const struct cf_flow *flow, int rank)
{
    const struct cf_layout *layout = flow->layout;

    return layout->node_of[rank] == layout->node ? cf_layout_local_rank(layout, rank) : -1;
}

static void open_end(struct group *group, const cf_leg *first, size_t count)
{
    int local_rank = local_rank_of(group->flow, first->peer);

    group->ends[group->count++] = (struct cf_end){
        .leg = first,
        .last = first + count - 1,
        .way = local_rank < 0 ? &cf_far_way : &cf_near_way,
        .peer = first->peer,
        .local_rank = local_rank,
        .receives = first->receives,
    };
}

/* The sends to this rank itself stand just before their receives, which are as many. */
static void copy_to_self(struct cf_flow *flow, const cf_leg *receives, size_t count)
{
    const cf_leg *sends = receives - count;

    for (size_t i = 0; i < count; i++)
        cf_flow_copy(flow, receives[i].buffer, sends[i].buffer, sends[i].bytes);
}

void cf_flow_pairwise(const cf_call *call, cf_flow *flow)
{
    struct group group = {flow, flow->pairwise.ends,
                          .offer.terms = {.memory = (uint16_t)call->memory,
                                          .refusal = flow->signature.field[CF_FIELD_REFUSAL]}};
    const cf_leg *end = call->legs + call->leg_count;

    if (!call->legs) {
        cf_flow_fail_op(flow, "cf_flow_pairwise needs cf_pairwise_submit");
        return;
    }
    flow->verdict = (struct cf_verdict){.odd_rank = -1};
    if (group.offer.terms.refusal) {
        snprintf((char *)group.offer.reason, sizeof group.offer.reason, "%s", flow->own_reason);
        keep_dispute(flow, (cf_dispute){flow->shape.rank, .own = group.offer.terms}, &group.offer);
    }
    for (const cf_leg *leg = call->legs; leg < end; leg += cf_legs_alike(leg, end)) {
        if (leg->peer != flow->shape.rank)
            open_end(&group, leg, cf_legs_alike(leg, end));
        else if (leg->receives && !group.offer.terms.refusal)
            copy_to_self(flow, leg, cf_legs_alike(leg, end));
    }
    play(&group);
}
