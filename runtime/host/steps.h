/* What the parts of the engine ask of each other during a call. False means that it has failed. */
#ifndef CF_RUNTIME_HOST_STEPS_H
#define CF_RUNTIME_HOST_STEPS_H

#include "runtime/host/flow.h"

/* In a meeting between nodes, the verdict takes this much in front of the data. */
#define CF_MEETING_BYTES 128

#define CF_OWN_GPU (-1)

/* One wait: `while (!ready) if (!cf_flow_stall(flow, &stall)) give up`. */
struct cf_stall {
    int peer;                 /* or CF_OWN_GPU */
    struct cf_signal *signal; /* if it is for this to reach `value` */
    uint64_t value;
    const struct cf_link *link; /* if it is for this */
    const char *lost;           /* for a pairwise call: why nothing more will come from the peer */
    int far_count;              /* and how many of the flow's far_peers it is for */
    bool is_for_post;           /* so the lookout is asked */
    uint64_t next_look;         /* in nanoseconds into the wait */
    unsigned tries;
    struct cf_wait wait;
};

bool cf_flow_stall(struct cf_flow *flow, struct cf_stall *stall);

/* True every so often in a long wait: time to ask the lookout. */
bool cf_stall_is_due_to_look(struct cf_stall *stall);

/* A whole wait for the stall's signal. */
bool cf_flow_await(struct cf_flow *flow, struct cf_stall *stall);

/* Takes back the post of a call that has not met. */
void cf_flow_withdraw(struct cf_flow *flow);

/* Fails the call, and raises the alarm with `cause` unless that is 0. Returns false. */
bool cf_flow_fail(struct cf_flow *flow, uint64_t cause);

/* False, having failed the call, if the communicator is beyond use. */
bool cf_flow_may_begin(struct cf_flow *flow);

/* cf_flow_fail for an op that breaks a rule of <collforge/flow.h>. */
bool cf_flow_fail_op(struct cf_flow *flow, const char *rule);

/* Waits until the links need no more attention, as they get none between calls. */
bool cf_flow_flush(struct cf_flow *flow);

/* Work on memory, which a relay kernel may finish later. */

void cf_flow_combine(struct cf_flow *flow, const cf_combine *combine);

/* Between contiguous bytes and those from `position` in a buffer of blocks, to or from the latter.
 */
void cf_flow_copy_spread(struct cf_flow *flow, char *packed, char *buffer, const cf_spread *spread,
                         size_t position, size_t bytes, bool to_buffer);

/* Sets flow->factor, before the call's first post. */
bool cf_flow_take_factor(struct cf_flow *flow);

/* Does the chore once all work so far is finished. */
void cf_flow_then(struct cf_flow *flow, struct cf_pipe *pipe, size_t bytes);
void cf_flow_do_chores(struct cf_flow *flow);

/* Waits for all work and chores. */
bool cf_flow_settle(struct cf_flow *flow);

/*
 * Steps of the call's reduction. A partial result is wide: its short floats are CF_F32. The last
 * step narrows it, and divides an average. A fold takes contributions, and as its `own`, if the
 * caller adds one, this rank's input.
 */
cf_combine cf_flow_fold(const struct cf_flow *flow, void *to, const void *first, ptrdiff_t stride,
                        size_t count);
cf_combine cf_flow_pair(const struct cf_flow *flow, void *to, const void *own, const void *theirs,
                        size_t count, int link);
size_t cf_flow_wide_size(const struct cf_flow *flow);

/* The agreement. */

/* The elements that it reduces on its way. */
struct cf_rider {
    size_t count;
    const void *from; /* the others' are then in their stages; NULL if all are in the notes */
    void *to;         /* gets the result on a node of one rank, and else the outgoing stage does */
    bool is_halved;   /* each round but the last leaves a node half of what it had */
};

cf_combine cf_flow_fold_notes(const struct cf_flow *flow, void *to, size_t count);

/* From the node's verdict to the whole job's. Leaves the reduction of notes in the hall. */
bool cf_flow_hear_job(struct cf_flow *flow, const struct cf_rider *rider);

/* What a lane does. */

struct cf_range {
    size_t first;
    size_t count;
};

/* Data on its way between the nodes. The three may be one, where partial results are not wider. */
struct cf_share {
    const char *partial; /* where the node's partial result lies now */
    char *work;          /* and where the next one goes */
    char *result;
};

/* Where the element `first` goes that is combined with what comes over the link. */
char *cf_share_next(const struct cf_flow *flow, const struct cf_share *share, int link,
                    size_t first);

/* Halves what the node is in charge of. Returns the half that the round's neighbour takes over. */
struct cf_range cf_flow_split(const struct cf_flow *flow, int round, struct cf_range *kept);

/* Completes a result, of which that many rounds have split off halves, also on a folded node. */
bool cf_flow_double(struct cf_flow *flow, int halvings, char *result, size_t count);

/* Both ways over one link, in elements of `size` bytes. */
struct cf_swap {
    size_t size;
    const char *out;
    size_t out_count;
    char *in;
    size_t in_count;
    const char *own; /* if set, what comes is combined with this; else it is copied */
};

bool cf_flow_swap(struct cf_flow *flow, int link, struct cf_swap swap);

/* Folds this rank's input at `own` with what the node's others have at `offset` in their stages. */
void cf_flow_fold_stages(struct cf_flow *flow, void *to, size_t offset, const void *own,
                         size_t count);

/* The same into `work`, unless the input is the node's partial result. Returns where that lies. */
const char *cf_flow_fold_node(struct cf_flow *flow, char *work, size_t offset, const void *own,
                              size_t count);

/* A round of a reduction, on elements of `work`. The last leaves those that it keeps in `result`.
 */
bool cf_flow_halve(struct cf_flow *flow, int round, char *result, char *work, struct cf_range kept,
                   struct cf_range given);

/* After the agreement on an uneven call: gives each rank the part that the root has for it. */
bool cf_flow_ask_root(struct cf_flow *flow, cf_part *own);

/* Pipes. */

void cf_pipe_over_link(struct cf_flow *flow, int link);

/* The ring of a local rank, for this call. Only after the agreement are all rings idle. */
struct cf_pipe *cf_pipe_through_ring(struct cf_flow *flow, int local_rank, int peer);

/* The next slot to fill, or the next message; NULL if there is none yet. */
char *cf_pipe_room(const struct cf_flow *flow, const struct cf_pipe *pipe);
char *cf_pipe_message(const struct cf_flow *flow, const struct cf_pipe *pipe, size_t *bytes);

/* The same, waiting; NULL if the call has failed. */
char *cf_pipe_await_room(struct cf_flow *flow, const struct cf_pipe *pipe);
char *cf_pipe_await_message(struct cf_flow *flow, const struct cf_pipe *pipe, size_t *bytes);

struct cf_stall cf_pipe_stall(const struct cf_pipe *pipe);

void cf_pipe_send(struct cf_flow *flow, struct cf_pipe *pipe, size_t bytes);
void cf_pipe_release(struct cf_flow *flow, struct cf_pipe *pipe);
void cf_pipe_do_chore(struct cf_flow *flow, struct cf_pipe *pipe, size_t bytes);

/* Fails the call, as the peer has sent what it should not have. */
bool cf_pipe_fail(struct cf_flow *flow, const struct cf_pipe *pipe);

static inline char *cf_flow_area(const struct cf_flow *flow, int local_rank)
{
    return flow->areas[flow->space].first + (size_t)local_rank * flow->areas[flow->space].stride;
}

static inline int cf_flow_member(const struct cf_flow *flow, int local_rank)
{
    return cf_layout_member(flow->layout, flow->layout->node, local_rank);
}

/*
 * Two ranks trade their posts and their stages in host memory at every other turn. Each then writes
 * the lines that it has last read, which are in its own cache. This is whose a rank uses at a turn.
 */
static inline int cf_flow_traded(int local_rank, uint64_t turn)
{
    return local_rank ^ (int)(turn / 2 % 2);
}

static inline bool cf_flow_trades_stages(const struct cf_flow *flow)
{
    return flow->shape.local_ranks == 2 &&
           flow->areas[flow->space].first == flow->areas[CF_SPACE_HOST].first;
}

static inline struct cf_post *cf_flow_post_at(const struct cf_flow *flow, int local_rank,
                                              uint64_t turn)
{
    int desk = flow->shape.local_ranks == 2 ? cf_flow_traded(local_rank, turn) : local_rank;

    return &flow->segment.hall->desks[desk].post[turn % 2];
}

static inline struct cf_post *cf_flow_post(const struct cf_flow *flow, int local_rank)
{
    return cf_flow_post_at(flow, local_rank, flow->posts);
}

/* That of this rank's next post, which no other rank looks at yet. */
static inline char *cf_flow_next_note(const struct cf_flow *flow)
{
    return cf_flow_post_at(flow, flow->shape.local_rank, flow->posts + 1)->note;
}

/* Whether the call has met, with a verdict of yes, and can go on. */
static inline bool cf_flow_is_agreed(const struct cf_flow *flow)
{
    return flow->met && !flow->failed_call && !flow->withdrawn && cf_verdict_is_yes(&flow->verdict);
}

#endif
