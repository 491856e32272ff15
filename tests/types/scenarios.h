/* Scenarios that hold for host memory, for relayed GPU memory and for the ops' own kernels. */
#ifndef CF_TESTS_TYPES_SCENARIOS_H
#define CF_TESTS_TYPES_SCENARIOS_H

#include "tests/gpu/rig.h"

void f8_pairs(struct rig *rig);
void f8_factors(struct rig *rig);
void f8_known(struct rig *rig);
void f8_sizes(struct rig *rig);

void factors(struct rig *rig);
void gpu_factors(struct rig *rig);
void factors_in_graphs(struct rig *rig);
void bad_factors(struct rig *rig);

/* The same data in one of the three reducing collectives, by `which` modulo 3. */
struct cf_workload reducing(const struct rig *rig, struct cf_workload allreduce, size_t which);

/* Collective. Runs it, and where the ops' own kernels do the work, again on registered buffers. */
void also_registered(struct rig *rig, void (*run)(struct rig *rig));

#endif
