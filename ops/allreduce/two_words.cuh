// Two ranks give a thread too few loads in flight, so it takes two words of each.
#ifndef CF_ALLREDUCE_TWO_WORDS_CUH
#define CF_ALLREDUCE_TWO_WORDS_CUH

#include <collforge/device/op.cuh>

// Reduces the aligned words of ranks 0 and 1 at these addresses, and those `apart` bytes further.
// The results go to deliver(0, value) and deliver(1, value).
template <typename T, typename Deliver>
CF_INLINE void reduce_two_words(const cf_launch &launch, const char *lower, const char *upper,
                                unsigned apart, Deliver deliver)
{
    uint4 now[2] = {cf::load_streaming(lower), cf::load_streaming(upper)};
    const uint4 next[2] = {cf::load_streaming(lower + apart), cf::load_streaming(upper + apart)};

    // The words move up to one copy of the arithmetic.
#pragma unroll 1
    for (unsigned k = 0; k < 2; k++) {
        cf::Accumulator<T, uint4> total;

        total.take_batch(0, 2, launch.redop, now);
        deliver(k, total.finish(launch.redop, 2));
        now[0] = next[0];
        now[1] = next[1];
    }
}

#endif
