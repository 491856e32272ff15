// The pipeline for a type that is known only at run time, and for calls with a factor.
#ifndef CF_ALLREDUCE_GENERAL_CUH
#define CF_ALLREDUCE_GENERAL_CUH

#include <collforge/device/combine.cuh>

#include "pipeline.cuh"

template <> template <bool tidy> CF_INLINE void Pipeline<AnyType>::push(unsigned step)
{
    for (int distance = 1; distance < launch_.ranks; distance++) {
        const int owner = call_.peer(distance);

        cf::contribute(launch_, cf::stage(call_, owner, step, launch_.rank, depth),
                       launch_.send + offset(step, owner), length(step, owner));
    }
}

template <> template <bool tidy> CF_INLINE void Pipeline<AnyType>::reduce(unsigned step)
{
    const int me = launch_.rank;

    cf::combine_stages(call_, step, cf::result(call_, me, step), launch_.send + offset(step, me),
                       length(step, me), depth);
}

// A rank takes its own result as it does the others'.
template <> template <bool tidy> CF_INLINE void Pipeline<AnyType>::pull(unsigned step)
{
    tiles_.copy<cf::Route::from_result>(launch_.ranks, length(step, 0), [&](int distance) {
        const int owner = call_.peer(distance);

        return cf::Copy{launch_.recv + offset(step, owner), cf::result(call_, owner, step),
                        length(step, owner)};
    });
}

// No other rank touches this one's pieces, in any buffer, so in place is safe.
template <> CF_INLINE void Pipeline<AnyType>::reduce_directly()
{
    for (unsigned step = 0; length(step, launch_.rank) > 0; step++) {
        const uint64_t at = offset(step, launch_.rank);
        const unsigned bytes = length(step, launch_.rank);

        cf::combine_inputs(call_, launch_.recv + at, at, bytes);
        __syncthreads();
        tiles_.copy<cf::Route::direct>(launch_.ranks - 1, bytes, [&](int i) {
            return cf::Copy{call_.recv_of(call_.peer(i + 1)) + at, launch_.recv + at, bytes};
        });
    }
}

#endif
