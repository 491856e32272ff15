/*
 * Pieces go through the sender's outgoing stage, which no peer reads between two collectives. All
 * its receivers share it. That cannot deadlock: one that has agreed to a leg empties its slots
 * without waiting for anyone.
 */
#include <string.h>

#include "base/text.h"
#include "runtime/pairwise/way.h"

enum {
    STAGE_SLOTS = 8,
    ALL_BUSY = (1 << STAGE_SLOTS) - 1
};

static struct cf_near_line *line(const struct cf_flow *flow, int writer, int reader)
{
    return &flow->pairwise.lines[(size_t)writer * (size_t)flow->shape.local_ranks + (size_t)reader];
}

static struct cf_near_line *own_line(const struct cf_flow *flow, const struct cf_end *end)
{
    return line(flow, flow->shape.local_rank, end->local_rank);
}

static const struct cf_near_line *their_line(const struct cf_flow *flow, const struct cf_end *end)
{
    return line(flow, end->local_rank, flow->shape.local_rank);
}

static uint64_t load(const uint64_t *counter)
{
    return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the store is atomic */
static void tell(struct cf_flow *flow, const struct cf_end *end, uint64_t *counter, uint64_t value)
{
    __atomic_store_n(counter, value, __ATOMIC_RELEASE);
    cf_signal_raise(&flow->segment.hall->desks[end->local_rank].bell);
}

static bool make_offer(struct cf_flow *flow, struct cf_end *end, const cf_offer *offer)
{
    cf_offers *offers = &own_line(flow, end)->offers[end->receives];

    /* An end has all its slots back before its call is over. */
    if (end->offer == 0)
        end->reclaimed = own_line(flow, end)->filled;
    end->offer = offers->count + 1;
    memcpy(&offers->latest[end->offer % 2], offer, cf_offer_bytes(offer));
    tell(flow, end, &offers->count, end->offer);
    return true;
}

void cf_near_withdraw(struct cf_flow *flow, const struct cf_end *end)
{
    tell(flow, end, &own_line(flow, end)->offers[end->receives].count, end->offer - 1);
}

static size_t slot_bytes(const struct cf_flow *flow)
{
    return flow->shape.stage_bytes / STAGE_SLOTS;
}

/* What the offsets of a rank's pieces count from. */
static char *origin(const struct cf_flow *flow, int local_rank)
{
    return cf_flow_area(flow, cf_flow_trades_stages(flow) ? 0 : local_rank);
}

static size_t stage_offset(const struct cf_flow *flow)
{
    return (size_t)(cf_flow_outgoing(flow) - origin(flow, flow->shape.local_rank));
}

static void reclaim(struct cf_flow *flow, struct cf_end *end)
{
    for (uint64_t emptied = load(&their_line(flow, end)->emptied); end->reclaimed < emptied;) {
        size_t offset = own_line(flow, end)->offset[end->reclaimed++ % CF_SLOTS];

        flow->pairwise.busy_slots &= ~(1U << (offset - stage_offset(flow)) / slot_bytes(flow));
    }
}

/* The peer may be long in coming to this leg, and other ends need the slots of the last. */
static const cf_offer *hear_offer(struct cf_flow *flow, struct cf_end *end)
{
    const cf_offers *offers = &their_line(flow, end)->offers[!end->receives];

    if (!end->receives)
        reclaim(flow, end);
    return load(&offers->count) >= end->offer ? &offers->latest[end->offer % 2] : NULL;
}

/* Where the next piece is to go, or NULL if there is no room. */
static char *take_slot(struct cf_flow *flow, struct cf_end *end)
{
    struct cf_near_line *own = own_line(flow, end);
    uint64_t piece = own->filled + end->pending;
    unsigned slot;

    reclaim(flow, end);
    if (piece == end->reclaimed + CF_SLOTS || flow->pairwise.busy_slots == ALL_BUSY)
        return NULL;
    slot = (unsigned)__builtin_ctz(~flow->pairwise.busy_slots);
    flow->pairwise.busy_slots |= 1U << slot;
    own->offset[piece % CF_SLOTS] = (uint32_t)(stage_offset(flow) + slot * slot_bytes(flow));
    return cf_flow_outgoing(flow) + slot * slot_bytes(flow);
}

/* Where the next piece is, or NULL if it has yet to come. */
static char *find_piece(const struct cf_flow *flow, const struct cf_end *end)
{
    const struct cf_near_line *theirs = their_line(flow, end);
    uint64_t piece = own_line(flow, end)->emptied + end->pending;

    if (piece == load(&theirs->filled))
        return NULL;
    return origin(flow, end->local_rank) + theirs->offset[piece % CF_SLOTS];
}

static bool move(struct cf_flow *flow, struct cf_end *end)
{
    /* The CPU hands each piece over at once. A round trip to the GPU is worth several. */
    size_t most = flow->queue ? CF_SLOTS : 1;

    while (end->pending < most && cf_end_left(end) > 0) {
        size_t bytes = cf_smaller(cf_end_left(end), slot_bytes(flow));
        char *buffer = end->leg->buffer + end->moved;
        char *slot = end->receives ? find_piece(flow, end) : take_slot(flow, end);

        if (!slot)
            break;
        cf_flow_copy(flow, end->receives ? buffer : slot, end->receives ? slot : buffer, bytes);
        end->moved += bytes;
        end->pending++;
    }
    return end->pending > 0;
}

static void commit(struct cf_flow *flow, struct cf_end *end)
{
    struct cf_near_line *own = own_line(flow, end);
    uint64_t *counter = end->receives ? &own->emptied : &own->filled;

    tell(flow, end, counter, *counter + end->pending);
}

static bool is_flushed(struct cf_flow *flow, struct cf_end *end)
{
    if (end->receives)
        return true;
    reclaim(flow, end);
    return end->reclaimed == own_line(flow, end)->filled;
}

static const char *why_gone(const struct cf_flow *flow, const struct cf_end *end)
{
    const struct cf_life *life = &flow->segment.hall->desks[end->local_rank].life;

    return __atomic_load_n(&life->state, __ATOMIC_ACQUIRE) == CF_LIFE_GONE ? "it has gone" : NULL;
}

const struct cf_way cf_near_way = {make_offer, hear_offer, move, commit, is_flushed, why_gone};
