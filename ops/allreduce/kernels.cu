// The reduction is a run-time argument: the kernels wait on memory, not on a uniform branch, and a
// kernel for each reduction would multiply the build time and the package's size by five.
#include <collforge/device/relay.cuh>

#include "flagged.cuh"
#include "general.cuh"
#include "pipeline.cuh"
#include "types.h"

#define DEFINE_KERNELS(name, T)                                                                    \
    CF_KERNEL(allreduce_one_shot_##name)(CF_LAUNCH launch)                                         \
    {                                                                                              \
        one_shot<T>(launch);                                                                       \
    }                                                                                              \
    CF_KERNEL(allreduce_two_shot_##name)(CF_LAUNCH launch)                                         \
    {                                                                                              \
        flagged_two_shot<T>(launch);                                                               \
    }                                                                                              \
    CF_KERNEL(allreduce_pipeline_##name)(CF_LAUNCH launch)                                         \
    {                                                                                              \
        Pipeline<T>(launch).run();                                                                 \
    }

// The static analyzer takes seconds for each kernel, and the types differ only in their arithmetic.
#ifdef CF_ANALYZE_ONE_TYPE
DEFINE_KERNELS(bf16, __nv_bfloat16)
#else
ALLREDUCE_TYPES(DEFINE_KERNELS)
#endif

CF_KERNEL(allreduce_general)(CF_LAUNCH launch)
{
    Pipeline<AnyType>(launch).run();
}

CF_RELAY_KERNEL(allreduce_relay, true)
