// Reducing all ranks' inputs into one part for each rank, or with `rooted` into a single part for
// the root. A part has launch.bytes. The type is known at run time. Planned by cf_plan_from_all.
#ifndef COLLFORGE_DEVICE_FROM_ALL_CUH
#define COLLFORGE_DEVICE_FROM_ALL_CUH

#include <collforge/device/combine.cuh>
#include <collforge/device/op.cuh>

namespace cf
{

template <bool rooted> class FromAll
{
  public:
    CF_INLINE explicit FromAll(const cf_launch &launch) : call_(launch), launch_(launch)
    {
    }

    // Each block has one piece of every part, which the part's owner unpacks into its stages.
    CF_INLINE void one_shot()
    {
        const unsigned start = blockIdx.x * launch_.piece;
        const unsigned bytes = clip(launch_.bytes, start, launch_.piece);
        const unsigned words = (bytes + 7) / 8;
        const bool receives = !rooted || is_root();
        const unsigned all = words * (launch_.ranks - 1);
        const unsigned workers = blockDim.x - CF_LISTENERS(launch_.ranks);
        const unsigned first = threadIdx.x < workers ? threadIdx.x : UINT32_MAX;
        const unsigned sent = !rooted ? all : is_root() ? 0 : words;
        const auto peer = [&](unsigned i) { return call_.peer(static_cast<int>(i / words) + 1); };
        const auto word = [&](unsigned i) { return start / 8 + i % words; };
        const auto load = [&](unsigned i) {
            return load_word(input_for(peer(i)), launch_.bytes, word(i));
        };
        // Under way while the epoch is read.
        const uint2 early = first < sent ? load(first) : uint2{};

        if (!call_.begin())
            return;
        for (unsigned i = first; i < sent; i += workers)
            put_flagged(call_, rooted ? launch_.root : peer(i), word(i),
                        i == first ? early : load(i));
        call_.listen();
        for (unsigned i = first; receives && i < all; i += workers)
            reinterpret_cast<uint2 *>(stage(call_, launch_.rank, 0, peer(i)))[i % words] =
                get_flagged(call_, peer(i), word(i), peek_flagged(call_, peer(i), word(i)));
        if (call_.verdict() && !__syncthreads_or(call_.failed()) && receives)
            combine_stages(call_, 0, launch_.recv + start, input_for(launch_.rank) + start, bytes);
    }

    // In each step every rank reduces one piece, which the others have pushed to it a step before.
    // That is of its own part, or else one of the root's, which the root pulls a step later.
    CF_INLINE void pipeline()
    {
        constexpr unsigned lag = rooted ? 1 : 0;

        if (!begin_pipeline(
                call_, [&] { push(0); }, [&] { reduce_directly(); }))
            return;
        for (unsigned step = 0;; step++) {
            const bool last = step + 1 > lag && length(step - lag, 0) == 0;

            if (step >= 1) {
                push(step);
                reduce(step - 1);
            }
            if (!last)
                arrive(call_, step);
            if (rooted && step >= 2 && is_root())
                pull(step - 2);
            if (last || !wait(call_, step))
                return;
        }
    }

  private:
    Call call_;
    const cf_launch &launch_;
    Tiles tiles_;

    CF_INLINE bool is_root() const
    {
        return launch_.rank == launch_.root;
    }

    // Where the part starts, in any rank's input, of which `rank` reduces pieces.
    CF_INLINE uint64_t part_of(int rank) const
    {
        return rooted ? 0 : rank * launch_.bytes;
    }

    CF_INLINE const char *input_for(int rank) const
    {
        return launch_.send + part_of(rank);
    }

    // Of the piece that `rank` reduces, within its part.
    CF_INLINE uint64_t offset(unsigned step, int rank) const
    {
        const uint64_t run = static_cast<uint64_t>(step) * gridDim.x + blockIdx.x;

        return (rooted ? run * launch_.ranks + rank : run) * launch_.piece;
    }

    CF_INLINE unsigned length(unsigned step, int rank) const
    {
        return clip(launch_.bytes, offset(step, rank), launch_.piece);
    }

    CF_INLINE Copy pushed(unsigned step, int distance) const
    {
        const int rank = call_.peer(distance);

        return {stage(call_, rank, step, launch_.rank), input_for(rank) + offset(step, rank),
                length(step, rank)};
    }

    CF_INLINE void push(unsigned step)
    {
        if (launch_.redop != CF_PREMUL_SUM)
            return tiles_.copy<Route::to_stage>(launch_.ranks - 1, length(step, 0),
                                                [&](int i) { return pushed(step, i + 1); });
        for (int distance = 1; distance < launch_.ranks; distance++) {
            const Copy piece = pushed(step, distance);

            contribute(launch_, piece.to, piece.from, piece.bytes);
        }
    }

    CF_INLINE void reduce(unsigned step)
    {
        const int me = launch_.rank;
        const uint64_t at = offset(step, me);
        const unsigned bytes = length(step, me);
        const unsigned lines = (bytes + 127) / 128;
        char *to = rooted && !is_root() ? result(call_, me, step) : launch_.recv + at;

        combine_stages(call_, step, to, input_for(me) + at, bytes);
        __syncthreads();
        for (unsigned i = threadIdx.x; i < lines * (launch_.ranks - 1); i += blockDim.x)
            discard_line(stage(call_, me, step, call_.peer(static_cast<int>(i / lines) + 1)) +
                         i % lines * 128ULL);
    }

    CF_INLINE void pull(unsigned step)
    {
        tiles_.copy<Route::from_result>(launch_.ranks - 1, length(step, 0), [&](int i) {
            const int rank = call_.peer(i + 1);

            return Copy{launch_.recv + offset(step, rank), result(call_, rank, step),
                        length(step, rank)};
        });
    }

    // Zero-copy. One thread reads an element everywhere and then writes it, so in place is safe.
    CF_INLINE void reduce_directly()
    {
        char *recv = rooted ? call_.recv_of(launch_.root) : launch_.recv;

        for (unsigned step = 0; length(step, launch_.rank) > 0; step++) {
            const uint64_t at = offset(step, launch_.rank);

            combine_inputs(call_, recv + at, part_of(launch_.rank) + at,
                           length(step, launch_.rank));
        }
    }
};

} // namespace cf

#endif
