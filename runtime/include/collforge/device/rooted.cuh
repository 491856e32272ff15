// Moving one part per rank between a root and the ranks, in either direction. The root's buffer
// is the whole, launch.bytes per rank; each rank's own is its part. Planned by cf_plan_rooted.
//
// The general form also takes strided buffers and uneven parts. For even parts it talks just as the
// plain form does, so each rank launches the one that it needs.
#ifndef COLLFORGE_DEVICE_ROOTED_CUH
#define COLLFORGE_DEVICE_ROOTED_CUH

#include <collforge/device/heralds.cuh>
#include <collforge/device/op.cuh>
#include <collforge/device/spread.cuh>

namespace cf
{

enum class Flow {
    from_root,
    to_root
};

template <Flow flow, bool general = false> class Rooted
{
  public:
    CF_INLINE explicit Rooted(const cf_launch &launch, const cf_parts *parts = nullptr)
        : call_(launch), launch_(launch), parts_(parts)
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
        agree_and_receive<true>(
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
        Heralds heralds(call_);

        if (!call_.begin())
            return;
        const bool early = is_sender() && !(allows_direct() && call_.may_be_direct());

        if (early && is_worker())
            push(0);
        if (!call_.agree())
            return;
        if (allows_direct() && call_.is_direct()) {
            tiles_ = Tiles();
            copy_directly();
            barrier(call_, 0, partners(0));
        } else if (is_worker()) {
            work(early);
        } else {
            heralds.serve([&](unsigned step) { return longest(step) > 0; },
                          [&](unsigned step) { return partners(step); });
        }
    }

  private:
    Call call_;
    const cf_launch &launch_;
    const cf_parts *parts_;
    Tiles tiles_ = general ? Tiles() : Heralds::tiles();

    // Strided copies take the whole block, so the general form has no heralds.
    static CF_INLINE bool is_worker()
    {
        return general || Heralds::is_worker();
    }

    CF_INLINE void work(bool has_pushed)
    {
        for (unsigned step = 0; longest(step) > 0; step++) {
            if (is_sender() && (step > 0 || !has_pushed))
                push(step);
            if constexpr (general)
                arrive(call_, step, partners(step));
            else
                Heralds::arrive(step);
            if (is_root())
                copy_piece(target(launch_.root), source(launch_.root), step);
            if (!(general ? wait(call_, step, partners(step)) : Heralds::wait(step)))
                return;
            if (!is_sender())
                pull(step);
        }
    }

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

    // Only the root of an uneven call knows the other parts.
    CF_INLINE bool has_table() const
    {
        return general && is_root() && call_.is_uneven();
    }

    CF_INLINE bool allows_direct() const
    {
        return !general || (!call_.is_uneven() && launch_.ranks > 1);
    }

    // Those with whom this block has a piece to move in a step.
    CF_INLINE unsigned partners(unsigned step) const
    {
        unsigned ranks = 0;

        if (!has_table())
            return is_root() ? all_ranks : 1U << launch_.root;
        for (int rank = 0; rank < launch_.ranks; rank++)
            ranks |= static_cast<unsigned>(length(step, rank) > 0) << rank;
        return ranks;
    }

    CF_INLINE uint64_t start(int rank) const
    {
        return has_table() ? parts_->part[rank].start : rank * launch_.bytes;
    }

    // Where `rank`'s part lies in this rank's buffers.
    CF_INLINE Place source(int rank) const
    {
        return {const_cast<char *>(launch_.send), general ? parts_->send : cf_spread{},
                flow == Flow::from_root ? start(rank) : 0};
    }

    CF_INLINE Place target(int rank) const
    {
        return {launch_.recv, general ? parts_->recv : cf_spread{},
                flow == Flow::to_root ? start(rank) : 0};
    }

    // The piece of every part that this block moves in a step.
    CF_INLINE uint64_t offset(unsigned step) const
    {
        return (static_cast<uint64_t>(step) * gridDim.x + blockIdx.x) * launch_.piece;
    }

    CF_INLINE unsigned length(unsigned step, int rank) const
    {
        return clip(has_table() ? parts_->part[rank].bytes : launch_.bytes, offset(step),
                    launch_.piece);
    }

    CF_INLINE unsigned longest(unsigned step) const
    {
        return clip(general ? parts_->longest : launch_.bytes, offset(step), launch_.piece);
    }

    CF_INLINE Place piece_of(Place part, unsigned step) const
    {
        part.position += offset(step);
        return part;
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

    struct Move {
        Place to;
        Place from;
        unsigned bytes;
    };

    // Makes the moves describe(0) to describe(count - 1), whose ends are spread alike.
    template <Route route, typename Describe>
    CF_INLINE void move(unsigned count, unsigned step, Describe describe)
    {
        if (general && count > 0 && (describe(0).to.spread.block | describe(0).from.spread.block)) {
            for (int i = 0; i < static_cast<int>(count); i++) {
                const Move next = describe(i);

                copy_spread(next.to, next.from, next.bytes);
            }
            return;
        }
        tiles_.copy<route>(count, longest(step), [&](int i) {
            const Move next = describe(i);

            return Copy{next.to.base + next.to.position, next.from.base + next.from.position,
                        next.bytes};
        });
    }

    CF_INLINE void push(unsigned step)
    {
        move<Route::to_stage>(crossings(), step, [&](int i) {
            return Move{contiguous(stage(call_, partner(crossing(i)), step, launch_.rank)),
                        piece_of(source(crossing(i)), step), length(step, crossing(i))};
        });
    }

    CF_INLINE void pull(unsigned step)
    {
        move<Route::from_stage>(crossings(), step, [&](int i) {
            return Move{piece_of(target(crossing(i)), step),
                        contiguous(stage(call_, launch_.rank, step, partner(crossing(i)))),
                        length(step, crossing(i))};
        });
    }

    // Of this rank's own part. Buffers that start alike are in place.
    CF_INLINE void copy_piece(const Place &to, const Place &from, unsigned step)
    {
        if (to.at(0) != from.at(0))
            move<Route::direct>(1, step, [&](int) {
                return Move{piece_of(to, step), piece_of(from, step), length(step, launch_.rank)};
            });
    }

    // Each rank moves its own part, straight from or to the root's buffer, which is contiguous.
    CF_INLINE void copy_directly()
    {
        const uint64_t part = launch_.rank * launch_.bytes;
        const Place from =
            flow == Flow::from_root ? contiguous(call_.send_of(launch_.root) + part) : source(0);
        const Place to =
            flow == Flow::to_root ? contiguous(call_.recv_of(launch_.root) + part) : target(0);

        for (unsigned step = 0; longest(step) > 0; step++)
            copy_piece(to, from, step);
    }
};

} // namespace cf

#endif
