#ifndef CF_TESTS_STRESS_STRESS_H
#define CF_TESTS_STRESS_STRESS_H

#include "tests/gpu/rig.h"

/* Room for a large step, an altered one, and the rest of a burst, all at the widest strides. */
#define STRESS_ARENA ((size_t)64 << 20)

/* Set before the ranks start. */
extern struct stress_plan {
    uint64_t seed;
    long calls;
    bool real_gpu;
} stress_plan;

void stress(struct rig *rig);

#endif
