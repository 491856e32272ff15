/*
 * The data path. A message is one RDMA write into the peer's slot. Its 32 bits of immediate data
 * give its length and space, and return the slots that its sender has released since the last one.
 * A note is such a write without a message.
 */
#ifndef CF_RUNTIME_NET_VERBS_LINKS_H
#define CF_RUNTIME_NET_VERBS_LINKS_H

#include <sys/types.h>

#include "runtime/net/verbs/gpudirect.h"

#define CF_IB_LENGTH_MASK 0x07ffffffU
#define CF_IB_GPU_SPACE 0x08000000U
#define CF_IB_CREDIT_SHIFT 28
#define CF_IB_CREDIT_MASK 7U
#define CF_IB_GOODBYE 0x80000000U

/* Each way, at most a message and a note per slot are under way, and the goodbye. */
#define CF_IB_DEPTH (2 * CF_SLOTS + 1)

/* Sends, receives and flushes. */
#define CF_IB_COMPLETIONS_PER_LINK (2 * CF_IB_DEPTH + CF_SLOTS)

/* A ring of slots, as the peer must name it. */
struct cf_ib_ring {
    uint64_t address;
    uint64_t rkey;
};

struct cf_ib_link {
    struct cf_ib_queue queue;
    struct cf_ib_ring theirs[CF_SPACES];
    uint64_t sent;      /* messages that the peer's adapter has acknowledged */
    uint64_t credited;  /* our messages whose slots the peer has returned */
    uint64_t received;  /* ahead of `arrived` while flushes are under way */
    uint64_t returned;  /* the peer's messages whose slots we have returned */
    unsigned notes;     /* under way */
    unsigned unflushed; /* a bit per slot */
    const char *ended;  /* becomes `lost` once all that was received has arrived */
};

struct cf_ib {
    pid_t owner;
    bool connected; /* on all ranks */
    struct cf_ib_adapter adapter;
    /* An idle queue pair is silent, so a TCP connection that carries nothing shows a peer's end. */
    bool has_tripwires;
    int tripwires[CF_MAX_LINKS];
    /* Of a link on demand, whose user may sleep elsewhere: when a poll looks at the tripwire. */
    struct cf_wait next_look;
    bool has_said_goodbye;
    struct ibv_mr *pool_mr;
    struct cf_ib_direct direct;
    struct cf_ib_link links[CF_MAX_LINKS];
};

static inline const struct ibv_mr *cf_ib_region(const struct cf_ib *ib, enum cf_space space)
{
    return space == CF_SPACE_GPU && ib->direct.mr ? ib->direct.mr : ib->pool_mr;
}

/* Fills a new link's receive queue. */
cf_status cf_ib_listen(struct cf_ib *ib, int index);

/* Tells the peers that this end closes. Gives that, and all before it, a moment to get there. */
void cf_ib_say_goodbye(struct cf_network *network);

/* One step of that, which does not wait. True once it is over. */
bool cf_ib_wind_down(struct cf_network *network);

/* The parts of a sleep, in their order. Arming is false if there is something to do already. */
void cf_ib_clear_events(const struct cf_ib_adapter *adapter);
bool cf_ib_arm(struct cf_network *network);
struct pollfd cf_ib_tripwire(const struct cf_ib *ib, int index);
void cf_ib_trip(struct cf_network *network, int index);

/* As in struct cf_transport. */
void cf_ib_post(struct cf_network *network, struct cf_link *link, enum cf_space space,
                size_t bytes);
void cf_ib_release(struct cf_network *network, struct cf_link *link);
void cf_ib_hang_up(struct cf_network *network);
void cf_ib_poll(struct cf_network *network);
bool cf_ib_is_flushed(const struct cf_network *network);
void cf_ib_sleep(struct cf_network *network, uint64_t ns);

#endif
