// One collective call as a kernel sees it: the epoch, and the agreement between the ranks.
#ifndef COLLFORGE_DEVICE_CALL_CUH
#define COLLFORGE_DEVICE_CALL_CUH

#include <collforge/device/wait.cuh>

namespace cf
{

// Each thread holds one. All threads of a block call begin, listen, verdict and agree together.
class Call
{
  public:
    const cf_launch &launch;

    // Does all that needs no memory while the last kernel may still be running, and waits for that.
    CF_INLINE explicit Call(const cf_launch &parameters) : launch(parameters)
    {
        detail::BlockState &block = detail::block_state();

        if (threadIdx.x == 0) {
            block.rejected = 0;
            block.incomplete = 0;
            block.staged = 0;
            block.buffer[0][launch.rank] = const_cast<char *>(launch.send);
            block.buffer[1][launch.rank] = launch.recv;
        }
        if (is_listener())
            prepare_field();
        epoch_at_ = &scratch_of(launch, launch.rank)->epoch[blockIdx.x];
        halt_at_ = &scratch_of(launch, launch.rank)->latched;
        // Else the compiler works these out where they are used.
        asm volatile("" : "+l"(epoch_at_), "+l"(halt_at_));
        await_stream();
    }

    // A block that finds no work may leave without listening.
    CF_INLINE ~Call()
    {
        if (owes_epoch_)
            advance_epoch();
    }

    // Takes the next epoch and sends this rank's signature. On false the kernel returns at once.
    CF_INLINE bool begin()
    {
        detail::BlockState &block = detail::block_state();
        const uint64_t epoch = load_relaxed(epoch_at_);
        const Pair halt = load_pair(halt_at_);
        const uint64_t field = own_field();

        if (threadIdx.x == 0)
            block.epoch = epoch;
        if (listener() < CF_FIELDS)
            block.signature[launch.rank][listener()] = field;
        const bool is_unusual =
            (halt.low | halt.high | launch.agree_only | launch.has_aside) != 0 ||
            is_sweep_due(epoch);

        flag_ = flag_of(epoch);
        if (CF_RARELY(__syncthreads_or(is_unusual)) && !begin_unusual(launch, field))
            return false;
        announce(field);
        owes_epoch_ = true;
        return true;
    }

    // The block's last CF_LISTENERS threads wait for the signatures; the others pass through.
    CF_INLINE void listen()
    {
        owes_epoch_ = false;
        if (listener() >= CF_LISTENERS(launch.ranks))
            return;
        detail::BlockState &block = detail::block_state();
        const unsigned field = listener() % CF_FIELDS;
        const bool hears = is_listener() && speaker() != launch.rank;
        const uint64_t *at = &mailbox(launch.rank)->signature[speaker()][2ULL * field];
        const Pair seen = hears ? load_pair(at) : Pair{};

        // While that look is under way.
        advance_epoch();
        const uint64_t mine = block.signature[launch.rank][field];
        uint64_t theirs = mine;

        doubts_ =
            is_place(field) ? mine < CF_PLACE_PRIVATE : field == CF_FIELD_REFUSAL && mine != 0;
        if (hears) {
            const uint2 halves = await(at, seen, speaker(), Patience::signature);

            theirs = halves.x | static_cast<uint64_t>(halves.y) << 32;
            block.signature[speaker()][field] = theirs;
        }
        doubts_ = doubts_ || theirs != mine || failed_;
        if (CF_RARELY(doubts_) && is_listener())
            judge(at, mine, theirs);
    }

    // After listen. True if all ranks make the same call: only then may outputs be written.
    CF_INLINE bool verdict()
    {
        if (!CF_RARELY(__syncthreads_or(doubts_ || is_uneven())))
            return true;
        const bool incomplete = detail::block_state().incomplete;
        const bool rejected = detail::block_state().rejected ||
                              (is_uneven() && !incomplete && !counts_add_up(launch));

        if (rejected && !incomplete && blockIdx.x == 0 && threadIdx.x == 0)
            latch(launch);
        return !rejected && !incomplete;
    }

    CF_INLINE bool agree()
    {
        listen();
        return verdict();
    }

    // Before the verdict: false if it is already certain that the call will not be zero-copy.
    CF_INLINE bool may_be_direct() const
    {
        return launch.ranks == 1 || (own_signature()[CF_FIELD_REGISTRY] != 0 && !has_private());
    }

    // After the verdict, the same on every rank: all shared buffers are in reach of all ranks.
    // A kernel that touches them ends with a barrier, so that no owner moves on too early.
    CF_INLINE bool is_direct() const
    {
        return launch.ranks == 1 || (!detail::block_state().staged && !has_private());
    }

    CF_INLINE const char *send_of(int rank) const
    {
        return detail::block_state().buffer[0][rank];
    }

    CF_INLINE char *recv_of(int rank) const
    {
        return detail::block_state().buffer[1][rank];
    }

    CF_INLINE bool is_uneven() const
    {
        return (launch.signature[CF_FIELD_CALL] & CF_CALL_UNEVEN) != 0;
    }

    // Whether one of this thread's waits has ended without what it waited for.
    CF_INLINE bool failed() const
    {
        return failed_;
    }

    // The rank `distance` after this one. Going round by it spreads the ranks over the links.
    CF_INLINE int peer(int distance) const
    {
        const int rank = launch.rank + distance;
        return rank < launch.ranks ? rank : rank - launch.ranks;
    }

    // What follows is for the other primitives.

    CF_INLINE unsigned parity() const
    {
        return flag_ & 1;
    }

    CF_INLINE cf_mailbox *mailbox(int rank) const
    {
        return &scratch_of(launch, rank)->mailbox[parity()];
    }

    CF_INLINE uint64_t flagged(uint32_t payload) const
    {
        return static_cast<uint64_t>(flag_) << 32 | payload;
    }

    CF_INLINE bool is_current(uint64_t word) const
    {
        return static_cast<uint32_t>(word >> 32) == flag_;
    }

    CF_INLINE bool keep_waiting(Patience &patience, int peer)
    {
        failed_ = failed_ || !patience.lasts(launch, peer);
        return !failed_;
    }

    // The payload of the two flagged words at `at`, of which `seen` is a first look.
    CF_INLINE uint2 await(const uint64_t *at, Pair seen, int peer,
                          Patience::For what = Patience::data)
    {
        Patience patience(what);

        while (!(is_current(seen.low) && is_current(seen.high)) && keep_waiting(patience, peer))
            seen = load_pair(at);
        return {static_cast<uint32_t>(seen.low), static_cast<uint32_t>(seen.high)};
    }

  private:
    using Gate = detail::Gate;

    uint32_t flag_ = 0;
    bool failed_ = false;
    bool owes_epoch_ = false;
    bool doubts_ = false; // this listener has heard something that takes more than being equal
    // The rest is for begin.
    const uint64_t *epoch_at_ = nullptr;
    const uint64_t *halt_at_ = nullptr; // `latched` and `broken`
    // A listener's field as the host has it, where the GPU has more to say about it, and what a
    // registered buffer must find there.
    uint64_t field_ = 0;
    const uint64_t *lookup_ = nullptr;
    uint64_t serial_ = 0;

    // The call that the block has begun, for a function that is not inlined.
    CF_INLINE Call(const cf_launch &parameters, uint64_t epoch)
        : launch(parameters), flag_(flag_of(epoch))
    {
    }

    static CF_INLINE uint32_t flag_of(uint64_t epoch)
    {
        return static_cast<uint32_t>(epoch | CF_FLAG_PERIOD);
    }

    static CF_INLINE bool is_sweep_due(uint64_t epoch)
    {
        return (epoch + 1) % CF_SWEEP_PERIOD == 0;
    }

    static CF_INLINE bool is_place(unsigned field)
    {
        return field == CF_FIELD_SEND || field == CF_FIELD_RECV;
    }

    // Each listener handles one field of one rank, its speaker.
    static CF_INLINE unsigned listener()
    {
        return blockDim.x - 1 - threadIdx.x;
    }

    static CF_INLINE int speaker()
    {
        return static_cast<int>(listener() / CF_FIELDS);
    }

    CF_INLINE bool is_listener() const
    {
        return speaker() < launch.ranks;
    }

    CF_INLINE const uint64_t *own_signature() const
    {
        return detail::block_state().signature[launch.rank];
    }

    CF_INLINE bool has_private() const
    {
        return own_signature()[CF_FIELD_SEND] == CF_PLACE_PRIVATE ||
               own_signature()[CF_FIELD_RECV] == CF_PLACE_PRIVATE;
    }

    // Registrations are looked up here and not on the host: a graph may outlive them.
    CF_INLINE void prepare_field()
    {
        const cf_scratch *own = scratch_of(launch, launch.rank);
        const unsigned field = listener() % CF_FIELDS;

        field_ = launch.signature[field];
        if (field == CF_FIELD_REGISTRY) {
            lookup_ = &own->registry;
        } else if (is_place(field) && field_ < CF_PLACE_PRIVATE) {
            lookup_ = &own->region[field_ >> CF_PLACE_SLOT_SHIFT].serial;
            serial_ = launch.serial[field - CF_FIELD_SEND];
        }
    }

    CF_INLINE uint64_t own_field() const
    {
        const uint64_t found = lookup_ ? load_relaxed(lookup_) : serial_;

        if (listener() % CF_FIELDS == CF_FIELD_REGISTRY)
            return found;
        return found == serial_ ? field_ : CF_PLACE_PRIVATE;
    }

    CF_INLINE void announce(uint64_t value) const
    {
        const unsigned field = listener() % CF_FIELDS;

        if (blockIdx.x != 0 || !is_listener() || speaker() == launch.rank)
            return;
        // A place hands the buffer over to the peer, so it is a release.
        if (CF_RARELY(is_place(field) && value < CF_PLACE_PRIVATE))
            fence();
        store_pair(&mailbox(speaker())->signature[launch.rank][2ULL * field],
                   {flagged(static_cast<uint32_t>(value)), flagged(value >> 32)});
    }

    CF_INLINE void advance_epoch() const
    {
        const uint64_t next = detail::block_state().epoch + 1;

        if (listener() >= warp_size)
            return;
#pragma unroll
        for (unsigned k = 0; k < CF_MAX_BLOCKS; k += warp_size)
            if (const unsigned i = blockIdx.x + (listener() + k) * gridDim.x; i < CF_MAX_BLOCKS)
                scratch_of(launch, launch.rank)->epoch[i] = next;
    }

    // What few calls have to do before they announce themselves. On false the call is over.
    static CF_COLD bool begin_unusual(const cf_launch &launch, uint64_t field)
    {
        detail::BlockState &block = detail::block_state();
        cf_scratch *own = scratch_of(launch, launch.rank);
        Call call(launch, block.epoch);

        if (threadIdx.x == 0)
            block.gate = detail::find_gate(launch, block.epoch);
        __syncthreads();
        if (block.gate == Gate::broken)
            return false;
        if (blockIdx.x == 0 && launch.has_aside)
            send_aside(launch, call.flag_);
        if (is_sweep_due(block.epoch))
            sweep(own, block.epoch);
        if (block.gate == Gate::open && !launch.agree_only)
            return true;
        if (block.gate == Gate::latched && listener() % CF_FIELDS == CF_FIELD_REFUSAL)
            field = CF_REFUSAL_LATCHED;
        call.announce(field);
        call.listen();
        if (block.gate == Gate::open)
            call.verdict();
        return false;
    }

    // `theirs` came from `at`, unless it is this rank's own.
    CF_INLINE void judge(const uint64_t *at, uint64_t mine, uint64_t theirs) const
    {
        detail::BlockState &block = detail::block_state();
        const unsigned field = listener() % CF_FIELDS;

        if (failed_) {
            block.incomplete = 1;
            return;
        }
        if (field < CF_FIELD_SEND) {
            const bool is_own =
                is_uneven() && (field == CF_FIELD_COUNT || field == CF_FIELD_DETAIL);

            if ((theirs != mine && !is_own) || (field == CF_FIELD_REFUSAL && theirs != 0))
                block.rejected = 1;
            return;
        }
        if (field == CF_FIELD_REGISTRY || theirs == CF_PLACE_PRIVATE) {
            block.staged = 1;
        } else if (theirs != CF_PLACE_UNUSED && speaker() != launch.rank) {
            load_acquire(at);
            block.buffer[field - CF_FIELD_SEND][speaker()] = locate(theirs);
        }
    }

    CF_INLINE char *locate(uint64_t place) const
    {
        const cf_region_entry &region =
            scratch_of(launch, launch.rank)->region[place >> CF_PLACE_SLOT_SHIFT];

        return reinterpret_cast<char *>(region.base[speaker()] +
                                        place % (UINT64_C(1) << CF_PLACE_SLOT_SHIFT));
    }

    static CF_COLD bool counts_add_up(const cf_launch &launch)
    {
        uint64_t balance = 0;

        for (int rank = 0; rank < launch.ranks; rank++) {
            const uint64_t *signature = detail::block_state().signature[rank];

            balance += CF_COUNT_HASH(rank, signature[CF_FIELD_COUNT]) - signature[CF_FIELD_DETAIL];
        }
        return balance == 0;
    }

    static CF_COLD void send_aside(const cf_launch &launch, uint64_t flag)
    {
        const auto words = static_cast<unsigned>(launch.ranks * CF_ASIDE_WORDS);

        for (unsigned i = threadIdx.x; i < words; i += blockDim.x) {
            const size_t index = i % CF_ASIDE_WORDS;
            const uint64_t word = launch.aside[index];
            cf_scratch *peer = scratch_of(launch, static_cast<int>(i / CF_ASIDE_WORDS));

            store_pair(&peer->mailbox[flag & 1].aside[launch.rank][2 * index],
                       {flag << 32 | static_cast<uint32_t>(word), flag << 32 | word >> 32});
        }
    }

    // The rank whose aside explains a verdict of no, or -1.
    static CF_INLINE int find_witness(const cf_launch &launch)
    {
        const detail::BlockState &block = detail::block_state();
        const uint64_t call = launch.signature[CF_FIELD_CALL];
        bool only_counts = (call & CF_CALL_UNEVEN) != 0;

        for (int rank = 0; rank < launch.ranks; rank++) {
            const uint64_t refusal = block.signature[rank][CF_FIELD_REFUSAL];

            if (refusal != 0)
                return refusal == CF_REFUSAL_LATCHED ? -1 : rank;
            only_counts = only_counts && block.signature[rank][CF_FIELD_CALL] == call;
        }
        return only_counts ? launch.root : -1;
    }

    static CF_INLINE void report_aside(const cf_launch &launch)
    {
        const int witness = find_witness(launch);
        Call call(launch, detail::block_state().epoch);

        for (size_t i = 0; witness >= 0 && i < CF_ASIDE_WORDS; i++) {
            const uint64_t *at = &call.mailbox(launch.rank)->aside[witness][2 * i];
            const uint2 halves = call.await(at, load_pair(at), witness, Patience::signature);

            launch.report->aside[i] = halves.x | static_cast<uint64_t>(halves.y) << 32;
        }
    }

    static CF_COLD void latch(const cf_launch &launch)
    {
        const detail::BlockState &block = detail::block_state();

        for (int rank = 0; rank < launch.ranks; rank++)
            for (unsigned field = 0; field < CF_FIELDS; field++)
                launch.report->signature[rank][field] = block.signature[rank][field];
        report_aside(launch);
        store_relaxed(&scratch_of(launch, launch.rank)->latched, block.epoch);
        store_release(&launch.report->latched, block.epoch);
    }

    // Peers may be writing for this call or the next; the compare-and-swap loses none of that.
    static CF_COLD void sweep(cf_scratch *own, uint64_t epoch)
    {
        auto *words = reinterpret_cast<uint64_t *>(own->mailbox);

        for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < sizeof own->mailbox / 8;
             i += gridDim.x * blockDim.x) {
            const uint64_t word = load_relaxed(&words[i]);
            const auto flag = static_cast<uint32_t>(word >> 32);

            if (word != 0 && flag != flag_of(epoch) && flag != flag_of(epoch + 1))
                atomicCAS_system(reinterpret_cast<unsigned long long *>(&words[i]), word, 0);
        }
    }
};

} // namespace cf

#endif
