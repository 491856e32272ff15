/*
 * Meetings. The first of a call is its agreement: all to all within a node, and by doubling between
 * the nodes' first ranks. That pattern is the same for every call, so ranks that disagree still
 * complete it. Only the length of the data that rides along differs.
 */
#include <stdio.h>
#include <string.h>

#include "runtime/host/steps.h"

_Static_assert(sizeof(struct cf_verdict) <= CF_MEETING_BYTES, "the verdict fits before the data");

static bool hear_node(struct cf_flow *flow)
{
    for (int local_rank = 0; local_rank < flow->shape.local_ranks; local_rank++) {
        struct cf_post *post = cf_flow_post(flow, local_rank);
        int rank = cf_flow_member(flow, local_rank);

        if (!cf_flow_await(flow, (struct cf_stall){rank, CF_REMOVE_NONE, &post->call, flow->posts,
                                                   .is_for_post = true}))
            return false;
        cf_verdict_add(&flow->verdict, local_rank == 0, rank, &post->signature);
        if (flow->verdict.odd_rank == rank && cf_verdict_is_refusal(&flow->verdict))
            memcpy(flow->reason, post->note, sizeof flow->reason);
    }
    return true;
}

static cf_combine fold_notes(const struct cf_flow *flow, void *to, size_t count)
{
    return cf_flow_fold(flow, to, cf_flow_post(flow, 0)->note, sizeof(struct cf_desk), count);
}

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

/* Adds a neighbour's verdict and partial result to this node's. */
static bool absorb(struct cf_flow *flow, int link, size_t count)
{
    struct cf_hall *hall = flow->segment.hall;
    const char *theirs = hear(flow, link, count * cf_flow_wide_size(flow));

    if (!theirs)
        return false;
    if (cf_verdict_is_yes(&flow->verdict)) {
        char *to = link == flow->tree.rounds - 1 ? hall->result : hall->sum;
        cf_combine pair = cf_flow_pair(flow, to, hall->sum, theirs, count, link);

        cf_flow_combine(flow, &pair);
    }
    cf_pipe_release(flow, &flow->links[link]);
    return true;
}

static bool defer_to_partner(struct cf_flow *flow, size_t count)
{
    struct cf_hall *hall = flow->segment.hall;
    int fold = flow->tree.fold;
    size_t bytes = count * cf_dtype_size(flow->call->dtype);
    const char *result = NULL;

    if (tell(flow, fold, hall->sum, count * cf_flow_wide_size(flow)))
        result = hear(flow, fold, bytes);
    if (!result)
        return false;
    if (cf_verdict_is_yes(&flow->verdict))
        memcpy(hall->result, result, bytes);
    cf_pipe_release(flow, &flow->links[fold]);
    return true;
}

static bool double_up(struct cf_flow *flow, size_t count)
{
    struct cf_hall *hall = flow->segment.hall;
    int fold = flow->tree.fold;

    if (fold >= 0 && !absorb(flow, fold, count))
        return false;
    for (int round = 0; round < flow->tree.rounds; round++)
        if (!tell(flow, round, hall->sum, count * cf_flow_wide_size(flow)) ||
            !absorb(flow, round, count))
            return false;
    return fold < 0 || tell(flow, fold, hall->result, count * cf_dtype_size(flow->call->dtype));
}

/* Leaves the whole job's verdict, and the reduction of its notes in the hall. */
static bool hear_job(struct cf_flow *flow, size_t count)
{
    struct cf_hall *hall = flow->segment.hall;

    if (flow->shape.local_rank != 0) {
        if (!cf_flow_await(flow, (struct cf_stall){cf_flow_member(flow, 0), CF_REMOVE_FAR + 1,
                                                   &hall->decided, .value = flow->posts}))
            return false;
        flow->verdict = hall->verdict;
        if (!cf_verdict_is_yes(&flow->verdict))
            memcpy(flow->reason, hall->result, sizeof flow->reason);
        return true;
    }
    if (cf_verdict_is_yes(&flow->verdict)) {
        cf_combine fold = fold_notes(flow, hall->sum, count);

        cf_flow_combine(flow, &fold);
    }
    __atomic_store_n(&flow->told, flow->calls, __ATOMIC_SEQ_CST);
    if (!(flow->tree.folded ? defer_to_partner : double_up)(flow, count))
        return false;
    hall->verdict = flow->verdict;
    if (!cf_verdict_is_yes(&flow->verdict))
        memcpy(hall->result, flow->reason, sizeof flow->reason);
    cf_signal_set(&hall->decided, flow->posts);
    return true;
}

/* With this rank's note, of `count` elements, already in its next post. */
static bool compare(struct cf_flow *flow, size_t count)
{
    struct cf_post *post;

    if (!cf_flow_settle(flow))
        return false;
    flow->link_space = CF_SPACE_HOST;
    flow->posts++;
    post = cf_flow_post(flow, flow->shape.local_rank);
    post->signature = flow->signature;
    if (flow->signature.field[CF_FIELD_REFUSAL])
        snprintf(post->note, sizeof flow->reason, "%s", flow->own_reason);
    cf_signal_set(&post->call, flow->posts);
    flow->meetings++;
    if (!hear_node(flow) || (flow->shape.nodes > 1 && !hear_job(flow, count)))
        return false;
    flow->link_space = flow->space;
    return cf_verdict_is_yes(&flow->verdict);
}

/* The slow path, once it is known that some rank's count is not what the root has for it. */
static bool find_miscount(struct cf_flow *flow)
{
    cf_part *own = &flow->parts[flow->shape.ranks];

    if (!cf_flow_ask_root(flow, own))
        return false;
    flow->signature =
        cf_signature_recount(flow->signature, own->bytes, cf_dtype_size(flow->call->dtype));
    return compare(flow, 0) && cf_flow_fail_op(flow, "an uneven call needs cf_rooted_submit");
}

static bool agree(struct cf_flow *flow, size_t count)
{
    flow->met = true;
    return compare(flow, count) && (flow->verdict.balance == 0 || find_miscount(flow));
}

void cf_flow_withdraw(struct cf_flow *flow)
{
    cf_signal_set(&cf_flow_post(flow, flow->shape.local_rank)->call, flow->posts - 2);
    flow->posts--;
    flow->calls--;
    flow->meetings--;
}

bool cf_flow_meet(cf_flow *flow)
{
    struct cf_desk *desks = flow->segment.hall->desks;
    unsigned remove = flow->shape.nodes > 1 ? CF_REMOVE_FAR : CF_REMOVE_NONE;

    if (!flow->met)
        return agree(flow, 0);
    if (!cf_flow_is_agreed(flow) || !cf_flow_settle(flow))
        return false;
    cf_signal_set(&desks[flow->shape.local_rank].barriers, ++flow->barriers);
    flow->meetings++;
    for (int local_rank = 0; local_rank < flow->shape.local_ranks; local_rank++)
        if (!cf_flow_await(flow,
                           (struct cf_stall){cf_flow_member(flow, local_rank), remove,
                                             &desks[local_rank].barriers, .value = flow->barriers}))
            return false;
    return true;
}

bool cf_flow_meet_reducing(cf_flow *flow, void *to, const void *from, size_t count)
{
    struct cf_desk *desk = &flow->segment.hall->desks[flow->shape.local_rank];
    size_t bytes = cf_bytes(1, count, flow->call->dtype);

    if (flow->met || bytes > CF_NOTE_BYTES)
        return cf_flow_fail_op(flow, "cf_flow_meet_reducing is a first meeting, within note_bytes");
    cf_flow_copy(flow, desk->post[(flow->posts + 1) % 2].note, from, bytes);
    if (!agree(flow, count))
        return false;
    if (flow->shape.nodes > 1) {
        cf_flow_copy(flow, to, flow->segment.hall->result, bytes);
    } else {
        cf_combine fold = fold_notes(flow, to, count);

        cf_flow_combine(flow, &fold);
    }
    return true;
}
