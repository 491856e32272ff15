// The reduction is a run-time argument: the kernels wait on memory, not on a uniform branch, and a
// kernel for each reduction would multiply the build time and the package's size by five.
#include "one_shot.cuh"
#include "two_shot.cuh"
#include "types.h"

#define DEFINE_KERNELS(name, T)                                                                    \
    CF_KERNEL(allreduce_one_shot_##name)(CF_LAUNCH launch)                                         \
    {                                                                                              \
        one_shot<T>(launch);                                                                       \
    }                                                                                              \
    CF_KERNEL(allreduce_two_shot_##name)(CF_LAUNCH launch)                                         \
    {                                                                                              \
        TwoShot<T>(launch).run();                                                                  \
    }

ALLREDUCE_TYPES(DEFINE_KERNELS)
