// Everything that an op's kernels build on. A kernel has this shape:
//
//     CF_KERNEL(my_kernel)(CF_LAUNCH launch)
//     {
//         cf::Call call(launch);
//         if (!call.begin())
//             return;
//         ...                 // may send: put_flagged, or stage(peer, 0, rank)
//         if (!call.agree())
//             return;
//         ...                 // may write its output
//     }
#ifndef COLLFORGE_DEVICE_OP_CUH
#define COLLFORGE_DEVICE_OP_CUH

#include <collforge/device/call.cuh>
#include <collforge/device/copy.cuh>
#include <collforge/device/flagged.cuh>
#include <collforge/device/memory.cuh>
#include <collforge/device/reduce.cuh>
#include <collforge/device/staging.cuh>

// Holds a kernel to as few registers as the largest block that a plan may ask for can have.
#define CF_KERNEL(name) extern "C" __global__ void __launch_bounds__(CF_MAX_THREADS, 1) name
#define CF_LAUNCH const __grid_constant__ cf_launch

#endif
