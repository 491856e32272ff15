/* These hold on every path. Those of faults need three ranks or more. */
#ifndef CF_TESTS_PAIRWISE_SCENARIOS_H
#define CF_TESTS_PAIRWISE_SCENARIOS_H

#include "tests/pairwise/script.h"

/* Bytes that take one piece, several blocks, and many pieces on every path. */
enum {
    PIECE = 1001,
    BLOCKS = 100003,
    PIECES = 5000011
};

void ring(struct rig *rig);
void all_to_all(struct rig *rig);
void full_group(struct rig *rig);
void together(struct rig *rig);
void random_program(struct rig *rig);
void behind_broadcast(struct rig *rig);
void in_graphs(struct rig *rig);

void mismatch(struct rig *rig);
void other_memory(struct rig *rig);
void refusal(struct rig *rig);
void bad_groups(struct rig *rig);
void absent_peer(struct rig *rig);
void abort_ends_waits(struct rig *rig);
void third_rank_leaves(struct rig *rig);
void peer_dies(struct rig *rig);
void stranger_dies(struct rig *rig);

#endif
