// Large messages: each rank reduces its share of the data, and the others take the result from it.
// Every byte crosses between two ranks once in each direction, which is the minimum.
#ifndef CF_ALLREDUCE_PIPELINE_CUH
#define CF_ALLREDUCE_PIPELINE_CUH

#include <collforge/device/op.cuh>

template <typename T> class Pipeline
{
  public:
    CF_INLINE explicit Pipeline(const cf_launch &launch) : call_(launch), launch_(launch)
    {
    }

    CF_INLINE void run()
    {
        if (!call_.begin())
            return;
        const bool early = !call_.may_be_direct();

        if (early)
            push(0);
        if (!call_.agree())
            return;
        if (call_.is_direct()) {
            reduce_directly();
            cf::barrier(call_, 0);
            return;
        }
        if (!early)
            push(0);
        // One barrier per step serves the push, the reduction and the pull. Only the reduction
        // comes before it, so the other two hide the time that the release and the flags take.
        for (unsigned step = 0;; step++) {
            const bool last = step >= 1 && length(step - 1, 0) == 0;

            if (last)
                cf::admit_next_kernel();
            else if (step >= 1)
                reduce(step - 1);
            if (!last)
                cf::arrive(call_, step);
            if (step >= 2)
                pull(step - 2);
            push(step + 1);
            if (last || !cf::wait(call_, step))
                return;
        }
    }

  private:
    static constexpr unsigned depth = 3; // of the stages

    cf::Call call_;
    const cf_launch &launch_;
    cf::Tiles tiles_;

    // In each step a block takes one run of the buffer, cut into a piece for each rank.
    CF_INLINE uint64_t offset(unsigned step, int owner) const
    {
        const uint64_t run = static_cast<uint64_t>(step) * gridDim.x + blockIdx.x;

        return (run * launch_.ranks + owner) * launch_.piece;
    }

    CF_INLINE unsigned length(unsigned step, int owner) const
    {
        return cf::clip(launch_.bytes, offset(step, owner), launch_.piece);
    }

    CF_INLINE void push(unsigned step)
    {
        tiles_.copy<cf::Route::to_stage>(launch_.ranks - 1, length(step, 0), [&](int i) {
            const int owner = call_.peer(i + 1);

            return cf::Copy{cf::stage(call_, owner, step, launch_.rank, depth),
                            launch_.send + offset(step, owner), length(step, owner)};
        });
    }

    // Two ranks give a thread too few loads in flight, so it takes two words of each. Returns
    // how many of the piece's bytes that has served.
    CF_INLINE unsigned reduce_pair(unsigned step)
    {
        constexpr unsigned words = 2;
        constexpr unsigned row = cf::warp_size * 16;
        const int me = launch_.rank;
        const unsigned tiles = length(step, me) / (words * row);

        if (launch_.ranks != 2 || !cf::is_aligned(launch_.send, 16) ||
            !cf::is_aligned(launch_.recv, 16))
            return 0;
        tiles_.each(tiles, [&](unsigned i) {
            const unsigned start = i * words * row;
            const unsigned first = start + cf::lane() * 16;
            const char *staged = cf::stage(call_, me, step, 1 - me, depth);
            const char *own = launch_.send + offset(step, me);
            uint4 input[2][words];

#pragma unroll
            for (unsigned k = 0, at = first; k < words; k++, at += row) {
                input[0][k] = __ldcs(reinterpret_cast<const uint4 *>((me ? staged : own) + at));
                input[1][k] = __ldcs(reinterpret_cast<const uint4 *>((me ? own : staged) + at));
            }
            // The words move up to one copy of the arithmetic.
#pragma unroll 1
            for (unsigned at = first; at < start + words * row; at += row) {
                cf::Accumulator<T, uint4> total;

                total.take(0, launch_.redop, input[0][0]);
                total.take(1, launch_.redop, input[1][0]);
                const uint4 value = total.finish(launch_.redop, launch_.ranks);

                cf::store_cached(reinterpret_cast<uint4 *>(cf::result(call_, me, step) + at),
                                 value);
                cf::store_streaming(reinterpret_cast<uint4 *>(launch_.recv + offset(step, me) + at),
                                    value);
#pragma unroll
                for (unsigned k = 1; k < words; k++) {
                    input[0][k - 1] = input[0][k];
                    input[1][k - 1] = input[1][k];
                }
            }
            __syncwarp();
            if (const unsigned line = cf::lane() * 128; line < words * row)
                cf::discard_line(staged + start + line);
        });
        return tiles * words * row;
    }

    CF_INLINE void reduce(unsigned step)
    {
        constexpr unsigned tile = cf::warp_size * 16;
        const int me = launch_.rank;
        const unsigned bytes = length(step, me);
        const unsigned done = reduce_pair(step);

        tiles_.each((bytes - done + tile - 1) / tile, [&](unsigned i) {
            const unsigned at = done + i * tile + cf::lane() * 16;
            const unsigned valid = cf::clip(bytes, at, 16);
            const uint64_t place = offset(step, me) + at;
            const char *staged = cf::stage(call_, me, step, 0, depth) + at;
            const auto staged_by = [&](int rank) {
                return staged + static_cast<size_t>(rank * launch_.piece_max);
            };

            if (valid > 0) {
                // Stages are aligned and padded, so only the own input needs care.
                const uint4 own = cf::load16(launch_.send + place, valid);
                const uint4 value =
                    cf::reduce_ranks<T, uint4, 4>(
                        launch_.ranks, launch_.redop,
                        [&](int rank) {
                            return rank == me
                                       ? uint4{}
                                       : __ldcs(reinterpret_cast<const uint4 *>(staged_by(rank)));
                        },
                        [&](int rank, uint4 loaded) { return rank == me ? own : loaded; })
                        .finish(launch_.redop, launch_.ranks);

                cf::store_cached(reinterpret_cast<uint4 *>(cf::result(call_, me, step) + at),
                                 value);
                cf::store16(launch_.recv + place, value, valid);
            }
            // Eight lanes have read a line from each rank, and share the discarding.
            __syncwarp();
            for (int rank = static_cast<int>(cf::lane() % 8); rank < launch_.ranks; rank += 8)
                if (rank != me)
                    cf::discard_line(staged_by(rank) - cf::lane() % 8 * 16ULL);
        });
    }

    CF_INLINE void pull(unsigned step)
    {
        tiles_.copy<cf::Route::from_result>(launch_.ranks - 1, length(step, 0), [&](int i) {
            const int owner = call_.peer(i + 1);

            return cf::Copy{launch_.recv + offset(step, owner), cf::result(call_, owner, step),
                            length(step, owner)};
        });
    }

    // Zero-copy. One thread reads an element everywhere and then writes it, so in place is safe.
    CF_INLINE void reduce_directly()
    {
        const uint64_t run = min(blockDim.x * 16, launch_.piece);
        const uint64_t first = (blockIdx.x * launch_.ranks + launch_.rank) * run;

        if (threadIdx.x * 16ULL >= run)
            return;
        for (uint64_t at = first + threadIdx.x * 16ULL; at < launch_.bytes;
             at += run * gridDim.x * launch_.ranks) {
            const unsigned valid = cf::clip(launch_.bytes, at, 16);
            const uint4 value = cf::reduce16<T>(launch_.ranks, launch_.redop, valid, [&](int rank) {
                                    return call_.send_of(rank) + at;
                                }).finish(launch_.redop, launch_.ranks);

            for (int distance = 0; distance < launch_.ranks; distance++)
                cf::store16(call_.recv_of(call_.peer(distance)) + at, value, valid);
        }
    }
};

#endif
