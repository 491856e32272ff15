// Moving one part per rank between a root and the ranks, in either direction. The root's buffer
// is the whole, launch.bytes per rank; each rank's own is its part. Planned by cf_plan_rooted.
#ifndef COLLFORGE_DEVICE_ROOTED_CUH
#define COLLFORGE_DEVICE_ROOTED_CUH

#include <collforge/device/op.cuh>

namespace cf
{

enum class Flow {
    from_root,
    to_root
};

template <Flow flow> class Rooted
{
  public:
    CF_INLINE explicit Rooted(const cf_launch &launch) : call_(launch), launch_(launch)
    {
    }

    CF_INLINE void one_shot()
    {
        const Words words(launch_);
        const unsigned per_rank = (launch_.bytes + 7) / 8;
        const unsigned count = is_root() ? per_rank * launch_.ranks : per_rank;
        // The root counts through all parts. `rank` is whose part word i belongs to.
        const auto rank_of = [&](unsigned i) {
            return is_root() ? static_cast<int>(i / per_rank) : launch_.rank;
        };
        const auto load = [&](unsigned i) {
            return load_word(source(rank_of(i)), launch_.bytes, i % per_rank);
        };
        const uint2 first = is_sender() && words.first < count ? load(words.first) : uint2{};

        if (!call_.begin())
            return;
        for (unsigned i = words.first; is_sender() && i < count; i += words.stride)
            if (rank_of(i) != launch_.root)
                put_flagged(call_, partner(rank_of(i)), i % per_rank,
                            i == words.first ? first : load(i));
        agree_and_receive(
            call_, is_root() || !is_sender() ? count : 0,
            [&](unsigned i) {
                const int peer = partner(rank_of(i));

                if (rank_of(i) == launch_.root)
                    return load(i);
                if (is_sender())
                    return uint2{};
                return get_flagged(call_, peer, i % per_rank,
                                   peek_flagged(call_, peer, i % per_rank));
            },
            [&](unsigned i, uint2 value) {
                if (rank_of(i) == launch_.root || !is_sender())
                    store_word(target(rank_of(i)), launch_.bytes, i % per_rank, value);
            });
    }

    CF_INLINE void pipeline()
    {
        if (!call_.begin())
            return;
        const bool early = !call_.may_be_direct();

        if (early)
            push(0);
        if (!call_.agree())
            return;
        if (call_.is_direct()) {
            copy_directly();
            barrier(call_, 0, partners());
            return;
        }
        for (unsigned step = 0; length(step) > 0; step++) {
            if (step > 0 || !early)
                push(step);
            if (!barrier(call_, step, partners()))
                return;
            pull(step);
            if (is_root() && source(launch_.root) != target(launch_.root))
                tiles_.copy<Route::direct>(target(launch_.root) + offset(step),
                                           source(launch_.root) + offset(step), length(step));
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

    CF_INLINE bool is_sender() const
    {
        return is_root() == (flow == Flow::from_root);
    }

    // The rank at the other end of `rank`'s part.
    CF_INLINE int partner(int rank) const
    {
        return is_root() ? rank : launch_.root;
    }

    CF_INLINE unsigned partners() const
    {
        return is_root() ? all_ranks : 1U << launch_.root;
    }

    // Where `rank`'s part lies in this rank's buffers.
    CF_INLINE const char *source(int rank) const
    {
        return launch_.send + (flow == Flow::from_root ? rank * launch_.bytes : 0);
    }

    CF_INLINE char *target(int rank) const
    {
        return launch_.recv + (flow == Flow::to_root ? rank * launch_.bytes : 0);
    }

    // The piece of every part that this block moves in a step.
    CF_INLINE uint64_t offset(unsigned step) const
    {
        return (static_cast<uint64_t>(step) * gridDim.x + blockIdx.x) * launch_.piece;
    }

    CF_INLINE unsigned length(unsigned step) const
    {
        return clip(launch_.bytes, offset(step), launch_.piece);
    }

    // Calls work(rank) for each part that crosses between this rank and another.
    template <typename Work> CF_INLINE void each_crossing(Work work) const
    {
        const int end = is_root() ? launch_.ranks : 1;

        for (int distance = is_root() ? 1 : 0; distance < end; distance++)
            work(call_.peer(distance));
    }

    CF_INLINE void push(unsigned step)
    {
        if (is_sender())
            each_crossing([&](int rank) {
                tiles_.copy<Route::to_stage>(stage(call_, partner(rank), step, launch_.rank),
                                             source(rank) + offset(step), length(step));
            });
    }

    CF_INLINE void pull(unsigned step)
    {
        if (!is_sender())
            each_crossing([&](int rank) {
                tiles_.copy<Route::from_stage>(target(rank) + offset(step),
                                               stage(call_, launch_.rank, step, partner(rank)),
                                               length(step));
            });
    }

    // Each rank moves its own part, straight from or to the root's buffer.
    CF_INLINE void copy_directly()
    {
        const uint64_t part = launch_.rank * launch_.bytes;
        const char *from =
            flow == Flow::from_root ? call_.send_of(launch_.root) + part : launch_.send;
        char *to = flow == Flow::to_root ? call_.recv_of(launch_.root) + part : launch_.recv;

        for (unsigned step = 0; from != to && length(step) > 0; step++)
            tiles_.copy<Route::direct>(to + offset(step), from + offset(step), length(step));
    }
};

} // namespace cf

#endif
