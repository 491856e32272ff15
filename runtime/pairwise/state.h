/* What the host's engine keeps for sends and receives. */
#ifndef CF_RUNTIME_PAIRWISE_STATE_H
#define CF_RUNTIME_PAIRWISE_STATE_H

#include <collforge/channel.h>

#include "runtime/host/segment.h"
#include "runtime/net/switchboard.h"

/* What one rank of a node tells one other. Only the former writes it. */
struct cf_near_line {
    CF_APART uint64_t filled; /* pieces that it has sent */
    uint32_t
        offset[CF_SLOTS]; /* of the latest, from the start of its area, or of both that it trades */
    uint64_t emptied;     /* pieces that it has received */
    cf_offers offers[2];  /* by whether it receives */
};

/* The same for a rank on another node, whose offers come as messages. */
struct cf_far_line {
    uint64_t made[2];
    cf_offers heard[2]; /* by whether this rank receives */
};

enum cf_phase {
    CF_PHASE_OFFER,
    CF_PHASE_LISTEN,
    CF_PHASE_MOVE,
    CF_PHASE_FLUSH,
    CF_PHASE_DONE
};

/* A call's legs with one peer and direction. */
struct cf_end {
    const cf_leg *leg; /* the one under way */
    const cf_leg *last;
    const struct cf_way *way;
    enum cf_phase phase;
    int peer;
    int local_rank; /* the peer's, or -1 */
    bool receives;
    uint64_t offer; /* its number */
    size_t moved;   /* bytes of the leg */

    /* What this round's copies have begun: pieces within a node, and else bytes at `staged`. */
    size_t pending;
    const char *staged;
    uint64_t reclaimed;         /* pieces whose slots are free again */
    struct cf_network *network; /* once there is a link */
    const char *lost;
};

struct cf_pairwise {
    struct cf_switchboard *board; /* NULL with one node */
    struct cf_near_line *lines;   /* in shared memory: by writer, then by reader */
    struct cf_far_line *far_lines;
    struct cf_end *ends;
    int *far_peers; /* those that a wait is for */

    /* Whole pages for a relay kernel to reach: its call's legs, then the bounce buffer. */
    cf_leg *legs;
    size_t pinned_bytes;
    char *bounce;
    size_t bounce_bytes;

    size_t bounce_used;  /* in this round */
    unsigned busy_slots; /* of the outgoing stage, a bit each */
};

/* How many legs from `first` on, and before `end`, have its peer and direction. */
static inline size_t cf_legs_alike(const cf_leg *first, const cf_leg *end)
{
    const cf_leg *leg = first;

    while (leg < end && leg->peer == first->peer && leg->receives == first->receives)
        leg++;
    return (size_t)(leg - first);
}

size_t cf_pairwise_max_legs(int ranks);
size_t cf_pairwise_shared_bytes(const struct cf_layout *layout);

/* All but the lines and the board. Call cf_pairwise_close whatever it returns. */
cf_status cf_pairwise_open(struct cf_pairwise *pairwise, const struct cf_layout *layout);
void cf_pairwise_close(struct cf_pairwise *pairwise);

#endif
