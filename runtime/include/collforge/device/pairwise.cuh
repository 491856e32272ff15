// Sends and receives between the GPUs of one node. Planned by cf_plan_pairwise.
//
// Each end of the call, a peer and a direction, has a team of warps in every block, so no end waits
// for another. Block 0's team agrees on each leg with the peer. The teams of the first few blocks
// then each move a share, through the stages that the receiver keeps for the sender.
#ifndef COLLFORGE_DEVICE_PAIRWISE_CUH
#define COLLFORGE_DEVICE_PAIRWISE_CUH

#include <collforge/device/op.cuh>

namespace cf
{

class Pairwise
{
  public:
    CF_INLINE Pairwise(const cf_launch &launch, const cf_legs &legs)
        : launch_(launch), legs_(legs), own_(scratch_of(launch, launch.rank)->pairs),
          warps_(legs.ends > 0 && legs.ends < barriers ? blockDim.x / warp_size / legs.ends : 1),
          team_(threadIdx.x / warp_size / warps_)
    {
    }

    CF_INLINE void run()
    {
        await_stream();
        if (!begin() || team_ >= legs_.ends)
            return;
        const cf_leg &first = leg(legs_.first[team_]);

        peer_ = first.peer;
        receives_ = first.receives != 0;
        if (peer_ != launch_.rank)
            run_end();
        else if (receives_)
            copy_to_self();
    }

  private:
    // A block has this many, of which __syncthreads takes the first. A lone warp needs none.
    static constexpr unsigned barriers = 16;

    const cf_launch &launch_;
    const cf_legs &legs_;
    cf_pairs &own_;
    unsigned warps_; // of a team
    unsigned team_;
    uint64_t group_ = 0;
    unsigned refusal_ = 0; // known to block 0
    int peer_ = 0;
    bool receives_ = false;
    bool failed_ = false;

    CF_INLINE const cf_leg &leg(unsigned index) const
    {
        return legs_.first[legs_.ends] > CF_NEAR_LEGS ? own_.leg[index] : legs_.leg[index];
    }

    CF_INLINE bool leads() const
    {
        return threadIdx.x == team_ * warps_ * warp_size;
    }

    // The team's barrier. True if any of its threads says so.
    CF_INLINE bool any(bool says) const
    {
        unsigned found = 0;

        if (warps_ == 1) {
            __syncwarp();
            return __any_sync(~0U, says) != 0;
        }
        asm volatile("{ .reg .pred p, q; setp.ne.u32 p, %3, 0; barrier.red.or.pred q, %1, %2, p;"
                     " selp.u32 %0, 1, 0, q; }"
                     : "=r"(found)
                     : "r"(team_ + 1), "r"(warps_ * warp_size), "r"(static_cast<unsigned>(says))
                     : "memory");
        return found != 0;
    }

    // For the leader: acquires the counter once it has reached `least`, and returns it.
    CF_INLINE uint64_t await(const uint64_t *counter, uint64_t least)
    {
        Patience patience;

        while (!failed_ && static_cast<int64_t>(load_relaxed(counter) - least) < 0)
            failed_ = !patience.lasts(launch_, peer_);
        return load_acquire(counter);
    }

    // For the team. On false it returns at once.
    CF_INLINE bool all_await(const uint64_t *counter, uint64_t least)
    {
        if (leads())
            await(counter, least);
        return !any(failed_);
    }

    CF_INLINE bool begin()
    {
        detail::BlockState &block = detail::block_state();
        const Pair halt = load_pair(&scratch_of(launch_, launch_.rank)->latched);

        group_ = load_relaxed(&own_.groups[blockIdx.x]) + 1;
        if (threadIdx.x == 0) {
            block.epoch = 0;
            block.rejected = 0;
            block.disputed = 0;
            block.gate = (halt.low | halt.high) == 0
                             ? detail::Gate::open
                             : detail::find_gate(launch_, CF_PAIRWISE | group_);
        }
        __syncthreads();
        if (block.gate == detail::Gate::broken)
            return false;
        for (unsigned i = blockIdx.x + threadIdx.x * gridDim.x; i < CF_MAX_BLOCKS;
             i += blockDim.x * gridDim.x)
            own_.groups[i] = group_;
        refusal_ = block.gate == detail::Gate::latched ? CF_REFUSAL_LATCHED
                                                       : launch_.signature[CF_FIELD_REFUSAL];
        if (refusal_ != 0 && block.gate == detail::Gate::open && blockIdx.x + threadIdx.x == 0)
            latch(launch_, group_, {launch_.rank, 0, terms_of({}), {}}, launch_.aside);
        return true;
    }

    static CF_COLD void latch(const cf_launch &launch, uint64_t group, cf_dispute dispute,
                              const uint64_t *reason)
    {
        if (atomicExch(&detail::block_state().disputed, 1) != 0)
            return;
        launch.report->dispute = dispute;
        for (unsigned i = 0; i < CF_ASIDE_WORDS; i++)
            launch.report->aside[i] = reason[i];
        store_relaxed(&scratch_of(launch, launch.rank)->latched, CF_PAIRWISE | group);
        store_release(&launch.report->latched, CF_PAIRWISE | group);
    }

    CF_INLINE cf_terms terms_of(const cf_leg &leg) const
    {
        return {leg.bytes, leg.dtype, static_cast<uint16_t>(legs_.memory), refusal_};
    }

    CF_INLINE cf_pair_end &here() const
    {
        return own_.end[peer_][receives_];
    }

    CF_INLINE cf_pair_end &there() const
    {
        return scratch_of(launch_, peer_)->pairs.end[launch_.rank][!receives_];
    }

    // For block 0's leader. True if the peer's next leg is the counterpart of this one.
    CF_INLINE bool negotiate(const cf_leg &leg)
    {
        const uint64_t number = ++here().made;
        const cf_terms own = terms_of(leg);
        cf_offer &offer = there().heard.latest[number % 2];
        const cf_offer &answer = here().heard.latest[number % 2];

        offer.terms = own;
        for (unsigned i = 0; refusal_ != 0 && i < CF_ASIDE_WORDS; i++)
            offer.reason[i] = launch_.aside[i];
        store_release(&there().heard.count, number);
        await(&here().heard.count, number);
        if (failed_ || refusal_ != 0)
            return false;
        const cf_terms theirs = answer.terms;

        if (CF_TERMS_AGREE(own, theirs))
            return true;
        latch(launch_, group_, {peer_, receives_, own, theirs}, answer.reason);
        return false;
    }

    CF_INLINE unsigned blocks_of(const cf_leg &leg) const
    {
        return static_cast<unsigned>(CF_LEG_BLOCKS(leg.bytes, legs_.max_blocks));
    }

    // For the team, in a block that has a share of the leg.
    CF_INLINE bool is_agreed(unsigned index)
    {
        uint64_t *verdict = &own_.verdict[index];
        bool yes = false;

        if (leads() && blockIdx.x == 0) {
            yes = peer_ == launch_.rank ? refusal_ == 0 : negotiate(leg(index));
            if (blocks_of(leg(index)) > 1)
                store_release(verdict, 2 * group_ + yes);
        } else if (leads()) {
            yes = await(verdict, 2 * group_) == 2 * group_ + 1;
        }
        return any(yes);
    }

    template <Route route> CF_INLINE void copy(char *to, const char *from, unsigned bytes) const
    {
        for (unsigned at = threadIdx.x / warp_size % warps_ * detail::copy_tile; at < bytes;
             at += warps_ * detail::copy_tile)
            copy_by_warp<route>(to + at, from + at, clip(bytes, at, detail::copy_tile));
    }

    // Calls move(offset, bytes) for this block's pieces of the leg, for as long as it gives true.
    template <typename Move> CF_INLINE bool each_piece(const cf_leg &leg, Move move) const
    {
        const unsigned blocks = blocks_of(leg);
        const uint64_t share = (leg.bytes / blocks / CF_PIECE_ALIGN + 1) * CF_PIECE_ALIGN;
        const uint64_t piece = clip(share, 0, launch_.piece_max);

        for (uint64_t at = blockIdx.x * piece; at < leg.bytes; at += blocks * piece)
            if (!move(at, clip(leg.bytes, at, piece)))
                return false;
        return true;
    }

    // The sends to this rank itself stand just before their receives. They are as many only in a
    // group that is not refused.
    CF_INLINE void copy_to_self()
    {
        const unsigned count = legs_.first[team_ + 1] - legs_.first[team_];

        for (unsigned i = legs_.first[team_]; i < legs_.first[team_ + 1]; i++) {
            if (blockIdx.x >= blocks_of(leg(i)) || !is_agreed(i))
                continue;
            char *to = leg(i).buffer;
            const char *from = leg(i - count).buffer;

            if (to != from)
                each_piece(leg(i), [&](uint64_t at, unsigned bytes) {
                    copy<Route::direct>(to + at, from + at, bytes);
                    return true;
                });
        }
    }

    CF_INLINE bool move_piece(char *buffer, unsigned bytes, uint64_t number)
    {
        const int sender = receives_ ? peer_ : launch_.rank;
        char *stage = detail::piece_at(launch_, receives_ ? launch_.rank : peer_,
                                       number % CF_STAGES * launch_.ranks + sender);

        if (!all_await(&here().their_pieces[blockIdx.x], receives_ ? number : number - CF_STAGES))
            return false;
        if (receives_)
            copy<Route::from_stage>(buffer, stage, bytes);
        else
            copy<Route::to_stage>(stage, buffer, bytes);
        any(false);
        if (leads())
            store_release(&there().their_pieces[blockIdx.x], number);
        return true;
    }

    CF_INLINE void run_end()
    {
        uint64_t pieces = load_relaxed(&here().pieces[blockIdx.x]);

        for (unsigned i = legs_.first[team_]; i < legs_.first[team_ + 1]; i++) {
            char *buffer = leg(i).buffer;
            const auto move = [&](uint64_t at, unsigned bytes) {
                return move_piece(buffer + at, bytes, ++pieces);
            };

            if (blockIdx.x < blocks_of(leg(i)) &&
                (is_agreed(i) ? !each_piece(leg(i), move) : any(failed_)))
                return;
        }
        // The next collective may write to the same stages at once, so a sender sees them emptied.
        if (all_await(&here().their_pieces[blockIdx.x], pieces) && leads())
            store_relaxed(&here().pieces[blockIdx.x], pieces);
    }
};

} // namespace cf

#endif
