/*
 * The engine behind <collforge/flow.h>: a rank's part of its node's shared memory, its links to
 * other nodes, and the call under way. One thread at a time runs it.
 */
#ifndef CF_RUNTIME_HOST_FLOW_H
#define CF_RUNTIME_HOST_FLOW_H

#include <collforge/flow.h>

#include "runtime/host/queue.h"
#include "runtime/host/segment.h"
#include "runtime/host/tree.h"
#include "runtime/net/sentry.h"
#include "runtime/pairwise/state.h"

/* Each local rank's area holds its two stages and then its ring, all of stage_bytes. */
struct cf_areas {
    char *first;
    size_t stride;
    char *work; /* this rank's partial results while they pass between nodes */
};

/* Messages to and from one peer: over a link, or through the ring of one of the two. */
struct cf_pipe {
    int peer;
    struct cf_link *link;
    struct cf_desk *desk;
    char *out[CF_SPACES];
    char *in[CF_SPACES];
    size_t slot_bytes;
    uint64_t sent; /* these two count what is only put off, too */
    uint64_t taken;
    /* As a stream of bytes: the message that is being written or read. */
    char *slot;
    size_t used;
    size_t length;
};

/* A send, or with no bytes a release, that waits for the relay kernel to get through `ticket`. */
struct cf_chore {
    uint64_t ticket;
    struct cf_pipe *pipe;
    size_t bytes;
};

#define CF_CHORES 64

/*
 * Asked now and then while an agreement waits for a rank of this node. True means that some rank
 * has gone on to a call outside the engine. If the agreement still waits then, it never will be
 * complete.
 *
 * For a pairwise call the question is about one leg's peer, and `answer` then shows it the leg
 * outside the engine. If that gives false, the communicator is broken.
 */
struct cf_lookout {
    bool (*sees_other_call)(void *context, const cf_leg *leg);
    bool (*answer)(void *context, const cf_leg *leg);
    void *context;
};

struct cf_flow {
    const struct cf_layout *layout;
    struct cf_tree tree;
    size_t stage_bytes;
    struct cf_segment segment;
    struct cf_areas areas[CF_SPACES]; /* the GPU's are the host's, unless GPUs map each other */
    struct cf_network network;
    struct cf_sentry *sentry;
    struct cf_pipe *rings; /* by local rank */
    struct cf_pipe links[CF_MAX_LINKS];
    int routed_from; /* the node for which `routes` was last worked out, or -1 */
    uint8_t *routes;
    struct cf_pairwise pairwise;

    /* Tables for uneven calls, in whole pages of their own. */
    cf_part
        *parts; /* by rank: the root's, when a kernel brings them; then one more, for this rank */
    uint64_t *sizes; /* as the layout's members: the bytes of the parts that pass through here */
    size_t table_bytes;

    uint64_t calls;
    uint64_t posts;      /* one per call, and a second where counts do not add up */
    uint64_t test_calls; /* those of init, which messages do not count */
    uint64_t meetings;
    uint64_t barriers;
    unsigned shy; /* for cf_wait_yield */
    /* Other threads read these three. */
    uint64_t told;        /* the last call in which this rank has spoken to other nodes */
    uint64_t failed_call; /* one that could not be finished; all later ones fail at once */
    uint64_t departure;   /* the alarm's word, if that was why */

    /* The call under way. */
    const cf_call *call;
    const struct cf_patience *patience;
    struct cf_queue *queue; /* NULL unless a relay kernel serves it */
    struct cf_lookout lookout;
    bool withdrawn; /* on its word; the call then does not count */
    cf_shape shape;
    uint64_t factor;     /* the bits of the call's, wherever it lies */
    size_t streamed;     /* the bytes of recv, if they are written past the caches, or else 0 */
    enum cf_space space; /* of the call's buffers */
    enum cf_space link_space; /* the host's during the agreement */
    struct cf_signature signature;
    const char *own_reason;
    struct cf_verdict verdict;
    cf_dispute dispute;           /* with it, for a pairwise call */
    char reason[CF_REASON_BYTES]; /* of the verdict, if that is a refusal */
    bool met;
    struct cf_chore chores[CF_CHORES];
    unsigned chores_put;
    unsigned chores_done;
};

/* Collective over the node: the shared memory. Call cf_flow_close whatever it returns. */
cf_status cf_flow_open(struct cf_flow *flow, const struct cf_layout *layout,
                       struct cf_bootstrap *node);

/* The size of one area in GPU memory, and where those of the node's ranks have been mapped. */
size_t cf_flow_gpu_area_bytes(const struct cf_flow *flow);
void cf_flow_use_gpu_areas(struct cf_flow *flow, char *first, size_t stride);

/* The start of the segment that a relay kernel must be able to reach: whole pages. */
size_t cf_flow_pinned_bytes(const struct cf_flow *flow);

/* Collective over the world: the links and the sentry. `gpu` may be NULL. */
cf_status cf_flow_connect(struct cf_flow *flow, const struct cf_job *job, const struct cf_gpu *gpu);

/* Tells all ranks that this one makes no more calls. The memory stays until cf_flow_close. */
void cf_flow_leave(struct cf_flow *flow);
void cf_flow_close(struct cf_flow *flow);

struct cf_errand {
    const cf_call *call;
    struct cf_signature signature;
    const char *reason;                              /* for a refusal in that */
    void (*run)(const cf_call *call, cf_flow *flow); /* NULL to agree and no more */
    const size_t *switch_points;
    const struct cf_patience *patience;
    struct cf_queue *queue;
    struct cf_lookout lookout; /* optional */
};

/* True if the call was finished, with a verdict in flow->verdict, and not withdrawn or failed. */
bool cf_flow_run(struct cf_flow *flow, const struct cf_errand *errand);

/* Of the latest call, if its verdict was no. */
struct cf_finding cf_flow_finding(const struct cf_flow *flow);

static inline struct cf_alarm *cf_flow_alarm(const struct cf_flow *flow)
{
    return &flow->segment.hall->alarm;
}

#endif
