/*
 * One link, made when it is first needed, carries a pair's offers and data both ways. Data is sent
 * only for an agreed leg, which its receiver is at work on, so it never holds up an offer for long.
 * No GPU can reach the slots of such a link, so GPU memory goes through the bounce buffer.
 */
#include <string.h>

#include "base/text.h"
#include "runtime/pairwise/way.h"

/* A message's first byte. What it carries starts at HEAD_BYTES. */
enum kind {
    OFFER_TO_SEND,
    OFFER_TO_RECEIVE,
    DATA
};

enum {
    HEAD_BYTES = 16,
    BOUNCE_MULTIPLE = 256
};

static size_t payload_max(const struct cf_end *end)
{
    return end->network->slot_bytes - HEAD_BYTES;
}

static size_t free_slots(const struct cf_end *end)
{
    const struct cf_link *link = end->network->links;

    return link->lost ? 0 : link->freed + CF_SLOTS - link->posted;
}

static void post(struct cf_end *end, enum kind kind, const void *payload, size_t bytes)
{
    struct cf_link *link = end->network->links;
    char *slot = link->out[CF_SPACE_HOST] + link->posted % CF_SLOTS * end->network->slot_bytes;

    memset(slot, 0, HEAD_BYTES);
    slot[0] = (char)kind;
    memcpy(slot + HEAD_BYTES, payload, bytes);
    cf_link_post(end->network, link, CF_SPACE_HOST, HEAD_BYTES + bytes);
}

static bool fail_message(struct cf_flow *flow, const struct cf_end *end)
{
    return cf_pipe_fail(flow, &(struct cf_pipe){.peer = end->peer});
}

static bool keep_offer(struct cf_flow *flow, const struct cf_end *end, const char *message,
                       size_t bytes)
{
    struct cf_far_line *line = &flow->pairwise.far_lines[end->peer];
    bool receives = message[0] == OFFER_TO_SEND;
    cf_offers *heard = &line->heard[receives];

    if (bytes < sizeof(cf_terms) || bytes > sizeof(cf_offer) || heard->count > line->made[receives])
        return fail_message(flow, end);
    memcpy(&heard->latest[++heard->count % 2], message + HEAD_BYTES, bytes);
    return true;
}

/* Takes in the offers at the head of the link. Returns the data behind them, if any. */
static const char *next_data(struct cf_flow *flow, const struct cf_end *end, size_t *bytes)
{
    struct cf_link *link = end->network->links;

    for (; link->released < link->arrived; cf_link_release(end->network, link)) {
        size_t slot = link->released % CF_SLOTS;
        const char *message = link->in[CF_SPACE_HOST] + slot * end->network->slot_bytes;

        *bytes = link->length[slot] > HEAD_BYTES ? link->length[slot] - HEAD_BYTES : 0;
        if (message[0] == DATA)
            return message + HEAD_BYTES;
        if (!keep_offer(flow, end, message, *bytes))
            break;
    }
    return NULL;
}

/* An early offer is taken in even by an end that has no use for it, or it would end every sleep. */
static void poll_link(struct cf_flow *flow, const struct cf_end *end)
{
    size_t bytes;

    cf_network_poll(end->network);
    next_data(flow, end, &bytes);
}

static bool make_offer(struct cf_flow *flow, struct cf_end *end, const cf_offer *offer)
{
    if (!end->network)
        end->network = cf_switchboard_reach(flow->pairwise.board, end->peer, &end->lost);
    if (!end->network)
        return false;
    if (free_slots(end) == 0)
        poll_link(flow, end);
    if (free_slots(end) == 0)
        return false;
    end->offer = ++flow->pairwise.far_lines[end->peer].made[end->receives];
    post(end, end->receives ? OFFER_TO_RECEIVE : OFFER_TO_SEND, offer, cf_offer_bytes(offer));
    return true;
}

static const cf_offer *hear_offer(struct cf_flow *flow, struct cf_end *end)
{
    const cf_offers *heard = &flow->pairwise.far_lines[end->peer].heard[end->receives];

    if (heard->count < end->offer)
        poll_link(flow, end);
    return heard->count >= end->offer ? &heard->latest[end->offer % 2] : NULL;
}

static size_t bounce_room(const struct cf_flow *flow)
{
    return flow->queue ? flow->pairwise.bounce_bytes - flow->pairwise.bounce_used : SIZE_MAX;
}

static char *take_bounce(struct cf_flow *flow, size_t bytes)
{
    char *at = flow->pairwise.bounce + flow->pairwise.bounce_used;

    flow->pairwise.bounce_used += cf_round_up(bytes, BOUNCE_MULTIPLE);
    return at;
}

/* Nothing else is posted on the link before the commit, so its free slots stay free. */
static bool stage(struct cf_flow *flow, struct cf_end *end)
{
    const char *from = end->leg->buffer + end->moved;

    end->pending = cf_smaller(cf_smaller(cf_end_left(end), bounce_room(flow)),
                              free_slots(end) * payload_max(end));
    end->moved += end->pending;
    end->staged = from;
    if (flow->queue) {
        char *bounce = take_bounce(flow, end->pending);

        cf_flow_copy(flow, bounce, from, end->pending);
        end->staged = bounce;
    }
    return end->pending > 0;
}

static bool unload(struct cf_flow *flow, struct cf_end *end)
{
    size_t before = end->moved;
    size_t bytes = 0;
    const char *data;

    while (cf_end_left(end) > 0 && (data = next_data(flow, end, &bytes)) &&
           bytes <= bounce_room(flow)) {
        if (bytes == 0 || bytes > cf_end_left(end))
            return fail_message(flow, end);
        if (flow->queue)
            data = memcpy(take_bounce(flow, bytes), data, bytes);
        cf_flow_copy(flow, end->leg->buffer + end->moved, data, bytes);
        cf_link_release(end->network, end->network->links);
        end->moved += bytes;
    }
    return end->moved > before;
}

static bool move(struct cf_flow *flow, struct cf_end *end)
{
    poll_link(flow, end);
    return end->receives ? unload(flow, end) : stage(flow, end);
}

static void commit(struct cf_flow *flow, struct cf_end *end)
{
    (void)flow;
    for (size_t at = 0; at < end->pending; at += payload_max(end))
        post(end, DATA, end->staged + at, cf_smaller(end->pending - at, payload_max(end)));
}

static bool is_flushed(struct cf_flow *flow, struct cf_end *end)
{
    if (!cf_network_is_flushed(end->network))
        poll_link(flow, end);
    return cf_network_is_flushed(end->network);
}

static const char *why_gone(const struct cf_flow *flow, const struct cf_end *end)
{
    (void)flow;
    return end->network ? end->network->links->lost : end->lost;
}

const struct cf_way cf_far_way = {make_offer, hear_offer, move, commit, is_flushed, why_gone};
