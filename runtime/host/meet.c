/*
 * Meetings. The first of a call is its agreement: all to all within a node, and then between the
 * nodes. Later ones are barriers for a node.
 */
#include <stdio.h>
#include <string.h>

#include "runtime/host/steps.h"

/* The posts are fetched together, and this rank's own is left to its readers. */
static bool hear_node(struct cf_flow *flow)
{
    const cf_shape *shape = &flow->shape;

    for (int local_rank = 0; local_rank < shape->local_ranks; local_rank++)
        __builtin_prefetch(cf_flow_post(flow, local_rank));
    for (int local_rank = 0; local_rank < shape->local_ranks; local_rank++) {
        struct cf_post *post = cf_flow_post(flow, local_rank);
        int rank = cf_flow_member(flow, local_rank);
        bool is_own = local_rank == shape->local_rank;

        if (!is_own && !cf_signal_has_reached(&post->call, flow->posts) &&
            !cf_flow_await(flow,
                           &(struct cf_stall){rank, &post->call, flow->posts, .is_for_post = true}))
            return false;
        cf_verdict_add(&flow->verdict, local_rank == 0, rank,
                       is_own ? &flow->signature : &post->signature);
        if (flow->verdict.odd_rank == rank && cf_verdict_is_refusal(&flow->verdict))
            memcpy(flow->reason, post->note, sizeof flow->reason);
    }
    return true;
}

cf_combine cf_flow_fold_notes(const struct cf_flow *flow, void *to, size_t count)
{
    const char *first = cf_flow_post(flow, 0)->note;

    return cf_flow_fold(flow, to, first,
                        cf_flow_post(flow, flow->shape.local_ranks > 1)->note - first, count);
}

static const struct cf_rider no_rider;

/* With this rank's part of the rider already in place. */
static bool compare(struct cf_flow *flow, const struct cf_rider *rider)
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
    if (!hear_node(flow) || (flow->shape.nodes > 1 && !cf_flow_hear_job(flow, rider)))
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
    return compare(flow, &no_rider) &&
           cf_flow_fail_op(flow, "an uneven call needs cf_rooted_submit");
}

static bool agree(struct cf_flow *flow, const struct cf_rider *rider)
{
    flow->met = true;
    return compare(flow, rider) && (flow->verdict.balance == 0 || find_miscount(flow));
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

    if (!flow->met)
        return agree(flow, &no_rider);
    if (!cf_flow_is_agreed(flow) || !cf_flow_settle(flow))
        return false;
    cf_signal_set(&desks[flow->shape.local_rank].barriers, ++flow->barriers);
    flow->meetings++;
    for (int local_rank = 0; local_rank < flow->shape.local_ranks; local_rank++)
        __builtin_prefetch(&desks[local_rank].barriers);
    for (int local_rank = 0; local_rank < flow->shape.local_ranks; local_rank++) {
        struct cf_signal *signal = &desks[local_rank].barriers;

        if (!cf_signal_has_reached(signal, flow->barriers) &&
            !cf_flow_await(flow, &(struct cf_stall){cf_flow_member(flow, local_rank), signal,
                                                    .value = flow->barriers}))
            return false;
    }
    return true;
}

bool cf_flow_meet_reducing(cf_flow *flow, void *to, const void *from, size_t count)
{
    size_t bytes = cf_bytes(1, count, flow->call->dtype);

    if (flow->met || bytes > flow->shape.note_bytes)
        return cf_flow_fail_op(flow, "cf_flow_meet_reducing is a first meeting, within note_bytes");
    /* With no one on the node to share them, the CPU needs no copies of the input and result. */
    if (flow->shape.local_ranks == 1 && to && bytes > 0 && bytes <= flow->shape.halving_bytes)
        return agree(flow, &(struct cf_rider){count, from, to, .is_halved = false});
    cf_flow_contribute(flow, cf_flow_next_note(flow), from, bytes);
    if (!agree(flow, &(struct cf_rider){.count = count}))
        return false;
    if (!to)
        return true;
    if (flow->shape.nodes > 1) {
        cf_flow_copy(flow, to, flow->segment.hall->result, bytes);
    } else {
        cf_combine fold = cf_flow_fold_notes(flow, to, count);

        /* The input is nearer than its note, which the others are reading. */
        fold.own = flow->queue ? NULL : from;
        fold.own_index = flow->queue ? -1 : flow->shape.local_rank;
        cf_flow_combine(flow, &fold);
    }
    return true;
}

bool cf_flow_meet_halving(cf_flow *flow, void *to, const void *from, size_t count)
{
    const cf_shape *shape = &flow->shape;
    size_t bytes = cf_bytes(1, count, flow->call->dtype);

    if (flow->met || bytes == 0 || bytes > shape->halving_bytes)
        return cf_flow_fail_op(flow,
                               "cf_flow_meet_halving is a first meeting, within halving_bytes");
    if (shape->local_rank != 0)
        cf_flow_contribute(flow, cf_flow_outgoing(flow), from, bytes);
    if (!agree(flow, &(struct cf_rider){count, from, to, .is_halved = true}))
        return false;
    if (shape->local_ranks == 1)
        return cf_flow_double(flow, flow->tree.rounds - 1, to, count);
    if (shape->local_rank == 0 &&
        !cf_flow_double(flow, flow->tree.rounds - 1, cf_flow_outgoing(flow), count))
        return false;
    if (!cf_flow_meet(flow))
        return false;
    cf_flow_copy(flow, to, cf_flow_incoming(flow, 0), bytes);
    return true;
}
