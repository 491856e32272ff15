/* Scenarios that hold for host memory and for relayed GPU memory alike, on any placement. */
#ifndef CF_TESTS_HOST_SCENARIOS_H
#define CF_TESTS_HOST_SCENARIOS_H

#include "tests/gpu/rig.h"

/* Counts of floats that ride whole, ride halved, take one chunk, and take several on any node. */
enum {
    NOTE = 301,
    HALVED = 5003,
    CHUNK = 20011,
    CHUNKS = 1700003
};

void each_op(struct rig *rig);
void types(struct rig *rig);
void roots(struct rig *rig);
void edges(struct rig *rig);
void pipelines(struct rig *rig);
void same_bits_at_any_size(struct rig *rig);
void burst(struct rig *rig);
void both_memories(struct rig *rig);

void cramped(struct rig *rig);
void traffic(struct rig *rig);
void halving(struct rig *rig);

void parts(struct rig *rig);
void parts_in_graphs(struct rig *rig);
void bad_parts(struct rig *rig);
void own_reason(struct rig *rig);

void mismatch(struct rig *rig);
void refusal(struct rig *rig);
void other_memory(struct rig *rig);
void absent_rank(struct rig *rig);
void abort_ends_waits(struct rig *rig);
void leave_early(struct rig *rig);
void progress(struct rig *rig);

#endif
