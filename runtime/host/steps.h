/* What the parts of the engine ask of each other during a call. False means that it has failed. */
#ifndef CF_RUNTIME_HOST_STEPS_H
#define CF_RUNTIME_HOST_STEPS_H

#include "runtime/host/flow.h"

/* In a meeting between nodes, the verdict takes this much in front of the data. */
#define CF_MEETING_BYTES 128

/*
 * A rank that waits for another may only be waiting for the one that this waits for. Those further
 * from the cause wait a little longer, so that the first to give up names the right rank.
 */
enum cf_remove {
    CF_REMOVE_NONE = 0,
    CF_REMOVE_LINK = 5, /* plus the round */
    CF_REMOVE_FAR = 20
};

#define CF_OWN_GPU (-1)

/* One wait: `while (!ready) if (!cf_flow_stall(flow, &stall)) give up`. */
struct cf_stall {
    int peer; /* or CF_OWN_GPU */
    unsigned remove;
    struct cf_signal *signal; /* if it is for this to reach `value` */
    uint64_t value;
    const struct cf_link *link; /* if it is for this */
    bool is_for_post;           /* so the lookout is asked */
    uint64_t next_look;         /* in nanoseconds into the wait */
    unsigned tries;
    struct cf_wait wait;
};

bool cf_flow_stall(struct cf_flow *flow, struct cf_stall *stall);

/* A whole wait for the stall's signal. */
bool cf_flow_await(struct cf_flow *flow, struct cf_stall stall);

/* Takes back the post of a call that has not met. */
void cf_flow_withdraw(struct cf_flow *flow);

/* Fails the call, and raises the alarm with `cause` unless that is 0. Returns false. */
bool cf_flow_fail(struct cf_flow *flow, uint64_t cause);

/* The same for an op that breaks a rule of <collforge/flow.h>. */
bool cf_flow_fail_op(struct cf_flow *flow, const char *rule);

/* Waits until the links need no more attention, as they get none between calls. */
bool cf_flow_flush(struct cf_flow *flow);

/* Work on memory, which a relay kernel may finish later. */

void cf_flow_combine(struct cf_flow *flow, const cf_combine *combine);

/* Between contiguous bytes and those from `position` in a buffer of blocks, to or from the latter.
 */
void cf_flow_copy_spread(struct cf_flow *flow, char *packed, char *buffer, const cf_spread *spread,
                         size_t position, size_t bytes, bool to_buffer);

/* Does the chore once all work so far is finished. */
void cf_flow_then(struct cf_flow *flow, struct cf_pipe *pipe, size_t bytes);
void cf_flow_do_chores(struct cf_flow *flow);

/* Waits for all work and chores. */
bool cf_flow_settle(struct cf_flow *flow);

/*
 * Steps of the call's reduction. A partial result is wide: its 16-bit floats are CF_F32. The last
 * step narrows it, and divides an average.
 */
cf_combine cf_flow_fold(const struct cf_flow *flow, void *to, const void *first, size_t stride,
                        size_t count);
cf_combine cf_flow_pair(const struct cf_flow *flow, void *to, const void *own, const void *theirs,
                        size_t count, int link);
size_t cf_flow_wide_size(const struct cf_flow *flow);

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

struct cf_stall cf_pipe_stall(const struct cf_flow *flow, const struct cf_pipe *pipe);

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

static inline struct cf_post *cf_flow_post(const struct cf_flow *flow, int local_rank)
{
    return &flow->segment.hall->desks[local_rank].post[flow->posts % 2];
}

/* Whether the call has met, with a verdict of yes, and can go on. */
static inline bool cf_flow_is_agreed(const struct cf_flow *flow)
{
    return flow->met && !flow->failed_call && !flow->withdrawn && cf_verdict_is_yes(&flow->verdict);
}

#endif
