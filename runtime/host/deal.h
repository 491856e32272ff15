/*
 * How parts pass between their owners and all ranks, in either direction.
 *
 * The parts that a node's ranks own, end to end, are cut into a section for each lane. A chunk of a
 * lane has one run of its section from every node. The runs lie end to end in the lane's room of a
 * stage, in the order of the tree's leaves, so that each round between nodes moves one range.
 */
#ifndef CF_RUNTIME_HOST_DEAL_H
#define CF_RUNTIME_HOST_DEAL_H

#include "runtime/host/steps.h"

struct cf_deal {
    struct cf_flow *flow;
    const char *send;
    char *recv;
    int owner; /* of the only part, or CF_EACH_RANK */
    int owners_local_rank;
    int first_leaf; /* the leaves that may have parts */
    int end_leaf;
    int lanes;
    size_t part_bytes;
    size_t room_bytes;
    size_t run_bytes;
    size_t turns; /* where a room is too small for a run from every node, they take turns */
    size_t chunks;
};

/* Fails the call unless it has only just begun, and has such an owner. */
bool cf_deal_is_possible(struct cf_flow *flow, int owner);

struct cf_deal cf_deal_of(const cf_call *call, struct cf_flow *flow, int owner, int lanes);

/* What a run has of one rank's part. Set the first two fields, and call cf_deal_next. */
struct cf_piece {
    size_t chunk;
    int lane;

    int node;
    int rank;
    int local_rank;
    size_t bytes;
    size_t in_part;
    size_t in_whole; /* the buffer that holds all parts */
    size_t in_stage;

    int leaves_seen;
    size_t at; /* these two are within the node's parts */
    size_t end;
};

/* False after the last piece. A chunk past the end has none. */
bool cf_deal_next(const struct cf_deal *deal, struct cf_piece *piece);

/*
 * A chunk of this rank's lane, halved once for each round and then between a folded node and its
 * partner. The kept half is the one that holds this node's run.
 */
struct cf_halves {
    size_t count;
    int fold; /* the index of that last halving */
    struct cf_range kept[CF_MAX_LINKS + 1];
    struct cf_range given[CF_MAX_LINKS + 1];
};

void cf_deal_halve(const struct cf_deal *deal, size_t chunk, struct cf_halves *halves);

/* Where a lane of this node has left a chunk before the last meeting. */
const char *cf_deal_lane_stage(const struct cf_deal *deal, int lane);

#endif
