// Large messages: each rank reduces its share of the data, and the others take the result from it.
// Every byte crosses between two ranks once in each direction, which is the minimum.
#ifndef CF_ALLREDUCE_TWO_SHOT_CUH
#define CF_ALLREDUCE_TWO_SHOT_CUH

#include <collforge/device/op.cuh>

template <typename T> class TwoShot
{
  public:
    CF_INLINE explicit TwoShot(const cf_launch &launch) : call_(launch), launch_(launch)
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
        // Push, reduce and pull run one step apart, so one barrier per step serves all three.
        for (unsigned step = 0;; step++) {
            if (step > 0 || !early)
                push(step);
            if (step >= 1)
                reduce(step - 1);
            if (step >= 2)
                pull(step - 2);
            if (step >= 1 && length(step - 1, 0) == 0)
                return;
            if (!cf::barrier(call_, step))
                return;
        }
    }

  private:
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
        for (int distance = 1; distance < launch_.ranks; distance++) {
            const int owner = call_.peer(distance);

            tiles_.copy<cf::Route::to_stage>(cf::stage(call_, owner, step, launch_.rank),
                                             launch_.send + offset(step, owner),
                                             length(step, owner));
        }
    }

    CF_INLINE void reduce(unsigned step)
    {
        const int me = launch_.rank;
        const uint64_t start = offset(step, me);

        tiles_.each<cf::warp_size * 16>(length(step, me), [&](unsigned tile, unsigned bytes) {
            const unsigned at = tile + cf::lane() * 16;
            const unsigned valid = cf::clip(tile + bytes, at, 16);
            const auto address = [&](int rank) {
                return (rank == me ? launch_.send + start : cf::stage(call_, me, step, rank)) + at;
            };

            if (valid > 0) {
                const uint4 value = reduce16(valid, address);

                __stcg(reinterpret_cast<uint4 *>(cf::result(call_, me, step) + at), value);
                cf::store16(launch_.recv + start + at, value, valid);
            }
            // The tile is four lines from each rank.
            __syncwarp();
            for (int rank = static_cast<int>(cf::lane() / 4); rank < launch_.ranks; rank += 8)
                if (rank != me)
                    cf::discard_line(cf::stage(call_, me, step, rank) + tile +
                                     cf::lane() % 4 * 128ULL);
        });
    }

    CF_INLINE void pull(unsigned step)
    {
        for (int distance = 1; distance < launch_.ranks; distance++) {
            const int owner = call_.peer(distance);

            tiles_.copy<cf::Route::from_result>(launch_.recv + offset(step, owner),
                                                cf::result(call_, owner, step),
                                                length(step, owner));
        }
    }

    // Zero-copy. One thread reads an element everywhere and then writes it, so in place is safe.
    CF_INLINE void reduce_directly()
    {
        const uint64_t run = blockDim.x * 16ULL;
        const uint64_t first = (blockIdx.x * launch_.ranks + launch_.rank) * run;

        for (uint64_t at = first + threadIdx.x * 16ULL; at < launch_.bytes;
             at += run * gridDim.x * launch_.ranks) {
            const unsigned valid = cf::clip(launch_.bytes, at, 16);
            const uint4 value = reduce16(valid, [&](int rank) { return call_.send_of(rank) + at; });

            for (int distance = 0; distance < launch_.ranks; distance++)
                cf::store16(call_.recv_of(call_.peer(distance)) + at, value, valid);
        }
    }

    template <typename Address> CF_INLINE uint4 reduce16(unsigned valid, Address address) const
    {
        return cf::reduce16<T>(launch_.ranks, launch_.redop, valid, address)
            .finish(launch_.redop, launch_.ranks);
    }
};

#endif
