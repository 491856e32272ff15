/*
 * Links between ranks on different nodes, over the transport that all ranks agree on. A link
 * carries messages of 1 to slot_bytes bytes each way, in order, through two rings of slots.
 * Nothing here waits, except cf_network_sleep, and one thread at a time uses a network.
 */
#ifndef CF_RUNTIME_NET_NETWORK_H
#define CF_RUNTIME_NET_NETWORK_H

#include "runtime/bootstrap/dial.h"

#define CF_SLOTS 4
#define CF_MAX_LINKS 25

struct cf_gpu;

/* Where a message lies. Sender and receiver name the same space for it. */
enum cf_space {
    CF_SPACE_HOST,
    CF_SPACE_GPU, /* GPU memory on a rank that has GPUDirect, and else the host's slots */
    CF_SPACES
};

/* Message n lies in slot n % CF_SLOTS. Counts never wrap; cf_network_open raises them. */
struct cf_link {
    int peer;
    char *out[CF_SPACES];
    char *in[CF_SPACES];
    uint64_t posted;           /* by cf_link_post */
    uint64_t freed;            /* message n may be filled in once n < freed + CF_SLOTS */
    uint64_t arrived;          /* whole, and visible to the GPU too */
    uint64_t released;         /* by cf_link_release */
    uint32_t length[CF_SLOTS]; /* of the messages that have arrived; checked against slot_bytes */
    char *landing;             /* if set, message number `released` goes here and not to its slot */
    /* Why the link carries nothing more, in static words. What had arrived is still good. */
    const char *lost;
};

struct cf_network {
    const struct cf_transport *transport; /* NULL in a job of one node */
    void *state;                          /* the transport's own */
    size_t slot_bytes;                    /* a multiple of 4096, equal on all ranks */
    int link_count;
    struct cf_link links[CF_MAX_LINKS];
    char *pool; /* whole pages that hold all host slots; NULL with no link */
    size_t pool_bytes;
    bool gpudirect; /* the slots of CF_SPACE_GPU are GPU memory */
};

struct cf_network_plan {
    const int *peers; /* as for cf_dial */
    int count;
    size_t slot_bytes;
    const struct cf_gpu *gpu; /* this rank's, with its context current, or NULL */
    bool allow_gpudirect;     /* if COLLFORGE_GPUDIRECT asks for it */
};

/*
 * Collective over the world, and fails on all ranks or none. Each link has carried a test message
 * when it succeeds. With one node it does nothing. Call cf_network_close whatever it returns.
 */
cf_status cf_network_open(struct cf_network *network, const struct cf_job *job,
                          const struct cf_network_plan *plan);

/*
 * Gives what was posted a short, bounded time to leave. Takes a zeroed network too. With
 * GPUDirect, the GPU's context must be current.
 */
void cf_network_close(struct cf_network *network);

/* After a failure: peers that wait for this rank learn that nothing more will come. */
void cf_network_hang_up(struct cf_network *network);

/* "ib" or "tcp", or NULL in a job of one node. */
const char *cf_network_name(const struct cf_network *network);

/* Sends message number link->posted, which the caller has filled in. It may raise `freed`. */
void cf_link_post(struct cf_network *network, struct cf_link *link, enum cf_space space,
                  size_t bytes);

/*
 * Loans of host memory, which save a copy where the transport can use any. The first is
 * cf_link_post for a message that lies at `from`; its slot must be free. The second offers a place
 * for message number link->released, should that have `bytes`, and sets link->landing if it is
 * taken.
 */
void cf_link_lend(struct cf_network *network, struct cf_link *link, const void *from, size_t bytes);
void cf_link_land(struct cf_network *network, struct cf_link *link, void *to, size_t bytes);

/* Ends all loans, by moving what is still under way to the slots. */
void cf_link_reclaim(struct cf_network *network, struct cf_link *link);

/* Hands back the slot of message number link->released. */
void cf_link_release(struct cf_network *network, struct cf_link *link);

/* Moves what can be moved on all links, and updates `freed`, `arrived` and `lost`. */
void cf_network_poll(struct cf_network *network);

/* True if all that was posted will reach its peer without more polling here, or is lost. */
bool cf_network_is_flushed(const struct cf_network *network);

/* Returns once polling may have something to do, and after `ns` at the latest. */
void cf_network_sleep(struct cf_network *network, uint64_t ns);

#endif
