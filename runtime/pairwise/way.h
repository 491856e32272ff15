/* How the engine reaches an end's peer. None of these waits for the peer. */
#ifndef CF_RUNTIME_PAIRWISE_WAY_H
#define CF_RUNTIME_PAIRWISE_WAY_H

#include "runtime/host/steps.h"

struct cf_way {
    /* Makes the offer and sets its number in the end. False if it cannot be made yet. */
    bool (*offer)(struct cf_flow *flow, struct cf_end *end, const cf_offer *offer);

    /* The peer's offer of that number, or NULL if it has yet to come. */
    const cf_offer *(*listen)(struct cf_flow *flow, struct cf_end *end);

    /* Begins as many copies as can be. False if there were none. */
    bool (*move)(struct cf_flow *flow, struct cf_end *end);

    /* Once those are finished, and if anything is pending: tells the peer. */
    void (*commit)(struct cf_flow *flow, struct cf_end *end);

    /* Whether the peer needs nothing more of this rank. */
    bool (*is_flushed)(struct cf_flow *flow, struct cf_end *end);

    /* Why nothing more will come from it, or NULL. */
    const char *(*why_gone)(const struct cf_flow *flow, const struct cf_end *end);
};

extern const struct cf_way cf_near_way; /* through the node's shared memory */
extern const struct cf_way cf_far_way;  /* over a link */

/* Takes back an offer within the node that the peer cannot have seen. */
void cf_near_withdraw(struct cf_flow *flow, const struct cf_end *end);

static inline size_t cf_end_left(const struct cf_end *end)
{
    return end->leg->bytes - end->moved;
}

/* Of an offer: its reason counts only for a refusal. */
static inline size_t cf_offer_bytes(const cf_offer *offer)
{
    return offer->terms.refusal ? sizeof *offer : sizeof offer->terms;
}

#endif
