/*
 * An op's algorithm as host code. The one function serves host memory, on the caller's thread, and
 * GPU memory that has to leave its node or pass through the host. For the latter it runs on a proxy
 * thread, and the op's relay kernel does the copying: see <collforge/device/relay.cuh>.
 *
 * So the function never reads or writes memory itself. It hands these functions the call's two
 * buffers and the stages, and returns at once when one of them gives false.
 */
#ifndef COLLFORGE_FLOW_H
#define COLLFORGE_FLOW_H

#include <stdbool.h>

#include <collforge/op.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases add fields at the end. */
typedef struct cf_shape {
    int rank;
    int ranks;
    int nodes;
    int local_rank; /* within the node, in rank order */
    int local_ranks;
    /*
     * A lane is one rank of each node, and reduces a share of the data. There are equally many on
     * all nodes. On each, lane i is local rank i * local_ranks / lanes.
     */
    int lanes;
    int lane; /* this rank's, or -1 */
    /* These two depend on the call's type. */
    size_t stage_bytes; /* equal on all ranks, and at least 256 for each lane */
    size_t note_bytes;  /* the most that cf_flow_meet_reducing takes */
    size_t switch_points[CF_SWITCH_POINTS];
    /* The most that cf_flow_meet_halving takes of this type: 0 on one node, and on GPU memory. */
    size_t halving_bytes;
    int most_local_ranks; /* of any node */
} cf_shape;

const cf_shape *cf_flow_shape(const cf_flow *flow);

/*
 * The first meeting of a call is the agreement of all ranks, and no output may be written before
 * it. Each later one is a barrier for the node's ranks.
 */
bool cf_flow_meet(cf_flow *flow);

/*
 * A first meeting that also reduces `count` elements of input over all ranks, in the same round. A
 * rank that has no use for the result gives NULL for `to`.
 */
bool cf_flow_meet_reducing(cf_flow *flow, void *to, const void *from, size_t count);

/*
 * The same for a longer input, of which all ranks want the result. Nodes halve it in the rounds of
 * the agreement, and then double the result. It uses the stages, and may take a second meeting.
 */
bool cf_flow_meet_halving(cf_flow *flow, void *to, const void *from, size_t count);

/* What a rank puts in its outgoing stage before a meeting is incoming until the next one. */
char *cf_flow_outgoing(const cf_flow *flow);
const char *cf_flow_incoming(const cf_flow *flow, int local_rank);

/* The two must not overlap, unless they are equal. Copies and reductions take effect in order. */
void cf_flow_copy(cf_flow *flow, void *to, const void *from, size_t bytes);

/* The copy by which the input of a reduction goes into a stage. For CF_PREMUL_SUM it multiplies. */
void cf_flow_contribute(cf_flow *flow, void *to, const void *from, size_t bytes);

/*
 * Reduces `count` elements over all ranks of the job: those that the other ranks have contributed
 * at `offset` in their incoming stages, and this one's input at `own`. All ranks of a lane call it
 * together, for no more than stage_bytes / lanes.
 */
bool cf_flow_reduce(cf_flow *flow, void *to, size_t offset, const void *own, size_t count);

/* Whole algorithms, for cf_op.run. Each moves one part per rank, of the call's count. */
void cf_flow_from_root(const cf_call *call, cf_flow *flow);
void cf_flow_to_root(const cf_call *call, cf_flow *flow);

/*
 * Two more, for one part of the call's count that is `owner`'s, or for CF_EACH_RANK a part for
 * each. The first copies the owners' `send` into every `recv`. The second reduces every `send` into
 * the owners' `recv`. A buffer with several parts has them in rank order.
 */
void cf_flow_to_all(const cf_call *call, cf_flow *flow, int owner);
void cf_flow_from_all(const cf_call *call, cf_flow *flow, int owner);

/* The whole algorithm of a call from cf_pairwise_submit. */
void cf_flow_pairwise(const cf_call *call, cf_flow *flow);

#ifdef __cplusplus
}
#endif

#endif
