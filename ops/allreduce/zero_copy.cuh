// Large messages in registered buffers: each rank reduces its share from all inputs into all
// outputs. One thread reads an element everywhere and then writes it, so in place is safe.
#ifndef CF_ALLREDUCE_ZERO_COPY_CUH
#define CF_ALLREDUCE_ZERO_COPY_CUH

#include <collforge/device/op.cuh>

#include "two_words.cuh"

template <typename T> class ZeroCopy
{
  public:
    CF_INLINE ZeroCopy(const cf::Call &call, const cf_launch &launch) : call_(call), launch_(launch)
    {
    }

    // The words are those of rank 0's output, as the ranks' buffers are mostly misaligned alike.
    // Every mapping of that buffer has the same offset in its page.
    CF_INLINE void run() const
    {
        const unsigned run = min(blockDim.x * 16, launch_.piece);
        const unsigned stride = run * gridDim.x * launch_.ranks;
        const unsigned word = (blockIdx.x * launch_.ranks + launch_.rank) * run + threadIdx.x * 16;
        const unsigned skew = reinterpret_cast<uintptr_t>(call_.recv_of(0)) % 128;
        const unsigned first = (word < skew ? word + stride : word) - skew;
        const unsigned head = cf::clip(launch_.bytes, 0, -skew % 16);
        const uint64_t end = launch_.bytes - (launch_.bytes - head) % 16;
        const bool tidy = are_all_aligned(head);

        if (launch_.rank == launch_.ranks - 1 && blockIdx.x == gridDim.x - 1 &&
            threadIdx.x >= blockDim.x - cf::warp_size && (head > 0 || end < launch_.bytes))
            reduce_ends(head, end);
        if (threadIdx.x * 16 >= run)
            return;
        uint64_t at = first;

        for (; tidy && launch_.ranks == 2 && at + stride < end; at += 2ULL * stride)
            reduce_two_everywhere(at, stride);
        for (; tidy && at < end; at += stride)
            reduce_everywhere<true>(at);
        for (; at < end; at += stride)
            reduce_everywhere<false>(at);
    }

  private:
    const cf::Call &call_;
    const cf_launch &launch_;

    // For a whole warp: whether a word starts at this offset in both buffers of every rank.
    CF_INLINE bool are_all_aligned(unsigned at) const
    {
        const int rank = static_cast<int>(cf::lane());

        return __all_sync(~0U,
                          rank >= launch_.ranks || (cf::is_aligned(call_.send_of(rank) + at, 16) &&
                                                    cf::is_aligned(call_.recv_of(rank) + at, 16)));
    }

    template <bool tidy> CF_INLINE void reduce_everywhere(uint64_t at) const
    {
        constexpr int stores = tidy ? 4 : 1;
        const auto input = [&](int rank) {
            return tidy ? cf::load_streaming(call_.send_of(rank) + at)
                        : cf::load16(call_.send_of(rank) + at, 16);
        };
        const uint4 value = cf::reduce_ranks<T, uint4, 4>(launch_.ranks, launch_.redop, input,
                                                          [](int, uint4 loaded) { return loaded; })
                                .finish(launch_.redop, launch_.ranks);

#pragma unroll stores
        for (int distance = 0; distance < launch_.ranks; distance++) {
            char *output = call_.recv_of(call_.peer(distance)) + at;

            if (tidy)
                cf::store_streaming(reinterpret_cast<uint4 *>(output), value);
            else
                cf::store16(output, value, 16);
        }
    }

    CF_INLINE void reduce_two_everywhere(uint64_t at, unsigned stride) const
    {
        reduce_two_words<T>(
            launch_, call_.send_of(0) + at, call_.send_of(1) + at, stride,
            [&](unsigned, uint4 value) {
                cf::store_streaming(reinterpret_cast<uint4 *>(call_.recv_of(0) + at), value);
                cf::store_streaming(reinterpret_cast<uint4 *>(call_.recv_of(1) + at), value);
                at += stride;
            });
    }

    // The bytes before the first whole word and behind the last. Each half of one warp takes an
    // end, with a lane for each rank, since such accesses do not overlap within a thread.
    CF_INLINE void reduce_ends(unsigned head, uint64_t end) const
    {
        static_assert(2 * CF_MAX_RANKS == cf::warp_size);
        const int rank = static_cast<int>(cf::lane() % CF_MAX_RANKS);
        const uint64_t at = cf::lane() < CF_MAX_RANKS ? 0 : end;
        const unsigned valid = cf::lane() < CF_MAX_RANKS ? head : launch_.bytes - end;
        const uint4 own =
            rank < launch_.ranks ? cf::load16(call_.send_of(rank) + at, valid) : uint4{};
        cf::Accumulator<T, uint4> total;

#pragma unroll 1
        for (int from = 0; from < launch_.ranks; from++) {
            const auto word = [&](uint32_t each) {
                return __shfl_sync(~0U, each, from, CF_MAX_RANKS);
            };

            total.take(from, launch_.redop, {word(own.x), word(own.y), word(own.z), word(own.w)});
        }
        if (rank < launch_.ranks)
            cf::store16(call_.recv_of(rank) + at, total.finish(launch_.redop, launch_.ranks),
                        valid);
    }
};

#endif
