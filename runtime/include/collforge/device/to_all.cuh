// Giving all ranks what each has, or with `rooted` what the root has: launch.bytes for each such
// part. Planned by cf_plan_to_all.
#ifndef COLLFORGE_DEVICE_TO_ALL_CUH
#define COLLFORGE_DEVICE_TO_ALL_CUH

#include <collforge/device/op.cuh>

namespace cf
{

template <bool rooted> class ToAll
{
  public:
    CF_INLINE explicit ToAll(const cf_launch &launch) : call_(launch), launch_(launch)
    {
    }

    CF_INLINE void one_shot()
    {
        const Words words(launch_);
        const unsigned per_rank = (launch_.bytes + 7) / 8;
        const unsigned all = per_rank * launch_.ranks;
        const unsigned sent = is_sender() ? all : 0;
        const auto load = [&](unsigned i) {
            return load_word(launch_.send, launch_.bytes, i % per_rank);
        };
        // Under way while the epoch is read.
        const uint2 first = words.first < sent ? load(words.first) : uint2{};
        const auto input = [&](unsigned i) { return i == words.first ? first : load(i); };

        if (!call_.begin())
            return;
        for (unsigned i = words.first; i < sent; i += words.stride)
            if (static_cast<int>(i / per_rank) != launch_.rank)
                put_flagged(call_, static_cast<int>(i / per_rank), i % per_rank, input(i));
        agree_and_receive<true>(
            call_, rooted ? per_rank : all,
            [&](unsigned i) {
                const int sender = rooted ? launch_.root : static_cast<int>(i / per_rank);

                if (sender == launch_.rank)
                    return input(i);
                return get_flagged(call_, sender, i % per_rank,
                                   peek_flagged(call_, sender, i % per_rank));
            },
            [&](unsigned i, uint2 value) {
                store_word(launch_.recv + i / per_rank * launch_.bytes, launch_.bytes, i % per_rank,
                           value);
            });
    }

    // In each step every holder has one piece in its scratch, and all pull it from there. A rank
    // holds its own part. A root deals its part out to the others, and so sends each byte once.
    CF_INLINE void pipeline()
    {
        const unsigned peers = is_sender() ? all_ranks : 1U << launch_.root;
        const auto copy_all_directly = [&] {
            for (unsigned step = 0; length(step, 0) > 0; step++)
                copy_directly(step);
        };

        if (!begin_pipeline(
                call_, [&] { push(0); }, copy_all_directly))
            return;
        for (unsigned step = 0; length(step, 0) > 0; step++) {
            if (step > 0)
                push(step);
            arrive(call_, step, peers);
            if (is_sender())
                copy_own(step);
            if (!wait(call_, step, peers))
                return;
            if (!rooted || !is_sender())
                pull(step);
        }
    }

  private:
    Call call_;
    const cf_launch &launch_;
    Tiles tiles_;

    CF_INLINE bool is_sender() const
    {
        return !rooted || launch_.rank == launch_.root;
    }

    CF_INLINE int holders() const
    {
        return rooted ? max(launch_.ranks - 1, 1) : launch_.ranks;
    }

    // Holders are numbered in rank order, leaving out a root.
    CF_INLINE int rank_of(int holder) const
    {
        return holder + (rooted && holder >= launch_.root);
    }

    // The holder `distance` after this rank, which is one.
    CF_INLINE int holder_at(int distance) const
    {
        return (launch_.rank - (rooted && launch_.rank > launch_.root) + distance) % holders();
    }

    // Of a holder's piece, within its part.
    CF_INLINE uint64_t offset(unsigned step, int holder) const
    {
        const uint64_t run = static_cast<uint64_t>(step) * gridDim.x + blockIdx.x;

        return (rooted ? run * holders() + holder : run) * launch_.piece;
    }

    CF_INLINE unsigned length(unsigned step, int holder) const
    {
        return clip(launch_.bytes, offset(step, holder), launch_.piece);
    }

    CF_INLINE uint64_t in_recv(unsigned step, int holder) const
    {
        return (rooted ? 0 : holder * launch_.bytes) + offset(step, holder);
    }

    // Not in the stage that the holder keeps for the root: a send between those two may reuse that
    // while a third rank is still pulling.
    CF_INLINE char *held(unsigned step, int holder) const
    {
        return stage(call_, rank_of(holder), step, rank_of(holder));
    }

    CF_INLINE void push(unsigned step)
    {
        if (!is_sender())
            return;
        tiles_.copy<Route::to_stage>(rooted ? holders() : 1, length(step, 0), [&](int i) {
            const int holder = rooted ? i : launch_.rank;

            return Copy{held(step, holder), launch_.send + offset(step, holder),
                        length(step, holder)};
        });
    }

    CF_INLINE void pull(unsigned step)
    {
        tiles_.copy<Route::from_result>(launch_.ranks - 1, length(step, 0), [&](int i) {
            const int holder = holder_at(i + 1);

            return Copy{launch_.recv + in_recv(step, holder), held(step, holder),
                        length(step, holder)};
        });
    }

    // From a sender's input to its own output, unless it is in place.
    CF_INLINE void copy_own(unsigned step)
    {
        const int holder = rooted ? 0 : launch_.rank;
        const Copy own = {
            launch_.recv + in_recv(step, holder), launch_.send + offset(step, holder),
            clip(launch_.bytes, offset(step, holder), launch_.piece * (rooted ? holders() : 1))};

        if (own.to != own.from)
            tiles_.copy<Route::direct>(own);
    }

    // Zero-copy. A holder puts its piece in its own output, and then in the other holders'.
    CF_INLINE void copy_directly(unsigned step)
    {
        if (is_sender())
            copy_own(step);
        if (rooted && is_sender())
            return;
        const uint64_t at = in_recv(step, holder_at(0));
        const unsigned bytes = length(step, holder_at(0));
        const char *from = rooted ? launch_.recv + at : launch_.send + offset(step, 0);

        if (rooted) {
            tiles_.copy<Route::direct>(
                {launch_.recv + at, call_.send_of(launch_.root) + at, bytes});
            __syncthreads();
        }
        tiles_.copy<Route::direct>(holders() - 1, bytes, [&](int i) {
            return Copy{call_.recv_of(rank_of(holder_at(i + 1))) + at, from, bytes};
        });
    }
};

} // namespace cf

#endif
