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
        const bool early = is_sender() && !call_.may_be_direct();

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
            if (is_sender() && (step > 0 || !early))
                push(step);
            arrive(call_, step, partners());
            if (is_root())
                copy_piece(target(launch_.root), source(launch_.root), step);
            if (!wait(call_, step, partners()))
                return;
            if (!is_sender())
                pull(step);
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

    // The parts that cross between this rank and another, and whose the i-th is.
    CF_INLINE unsigned crossings() const
    {
        return is_root() ? launch_.ranks - 1 : 1;
    }

    CF_INLINE int crossing(int i) const
    {
        return is_root() ? call_.peer(i + 1) : launch_.rank;
    }

    CF_INLINE void push(unsigned step)
    {
        tiles_.copy<Route::to_stage>(crossings(), length(step), [&](int i) {
            return Copy{stage(call_, partner(crossing(i)), step, launch_.rank),
                        source(crossing(i)) + offset(step), length(step)};
        });
    }

    CF_INLINE void pull(unsigned step)
    {
        tiles_.copy<Route::from_stage>(crossings(), length(step), [&](int i) {
            return Copy{target(crossing(i)) + offset(step),
                        stage(call_, launch_.rank, step, partner(crossing(i))), length(step)};
        });
    }

    CF_INLINE void copy_piece(char *to, const char *from, unsigned step)
    {
        if (to != from)
            tiles_.copy<Route::direct>({to + offset(step), from + offset(step), length(step)});
    }

    // Each rank moves its own part, straight from or to the root's buffer.
    CF_INLINE void copy_directly()
    {
        const uint64_t part = launch_.rank * launch_.bytes;
        const char *from =
            flow == Flow::from_root ? call_.send_of(launch_.root) + part : launch_.send;
        char *to = flow == Flow::to_root ? call_.recv_of(launch_.root) + part : launch_.recv;

        for (unsigned step = 0; length(step) > 0; step++)
            copy_piece(to, from, step);
    }
};

} // namespace cf

#endif
