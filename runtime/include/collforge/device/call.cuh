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

    CF_INLINE explicit Call(const cf_launch &parameters) : launch(parameters)
    {
        await_stream();
    }

    // Takes the next epoch and sends this rank's signature. On false the kernel returns at once.
    CF_INLINE bool begin()
    {
        detail::BlockState &block = detail::block_state();
        cf_scratch *own = scratch_of(launch, launch.rank);
        const uint64_t epoch = load_relaxed(&own->epoch[blockIdx.x]);
        const Pair halt = load_pair(&own->latched);
        uint64_t field = is_listener() ? own_field() : 0;

        if (threadIdx.x == 0) {
            block.epoch = epoch;
            block.rejected = 0;
            block.incomplete = 0;
            block.staged = 0;
            block.gate =
                (halt.low | halt.high) == 0 ? Gate::open : detail::find_gate(launch, halt, epoch);
        }
        if (listener() < CF_FIELDS)
            block.signature[launch.rank][listener()] = field;
        __syncthreads();
        const Gate gate = block.gate;

        if (gate == Gate::broken)
            return false;
        if (gate == Gate::latched && listener() % CF_FIELDS == CF_FIELD_REFUSAL)
            field = CF_REFUSAL_LATCHED;
        flag_ = flag_of(epoch);
        if (blockIdx.x == 0 && is_listener() && speaker() != launch.rank)
            send_field(field);
        if (blockIdx.x == 0 && launch.has_aside)
            send_aside(launch, flag_);
        for (unsigned i = blockIdx.x + threadIdx.x * gridDim.x; i < CF_MAX_BLOCKS;
             i += blockDim.x * gridDim.x)
            own->epoch[i] = epoch + 1;
        if ((epoch + 1) % CF_SWEEP_PERIOD == 0)
            sweep(own, epoch);
        if (gate == Gate::open && !launch.agree_only)
            return true;
        listen();
        if (gate == Gate::open)
            verdict();
        return false;
    }

    // The block's last CF_LISTENERS threads wait for the signatures; the others pass through.
    CF_INLINE void listen()
    {
        if (!is_listener())
            return;
        detail::BlockState &block = detail::block_state();
        const unsigned field = listener() % CF_FIELDS;
        const uint64_t mine = block.signature[launch.rank][field];
        uint64_t theirs = mine;

        if (speaker() != launch.rank) {
            const uint64_t *at = &mailbox(launch.rank)->signature[speaker()][2ULL * field];
            const uint2 halves = await(at, load_pair(at), speaker(), Patience::signature);

            if (failed_) {
                block.incomplete = 1;
                return;
            }
            theirs = halves.x | static_cast<uint64_t>(halves.y) << 32;
            block.signature[speaker()][field] = theirs;
            if (is_place(field) && theirs < CF_PLACE_PRIVATE)
                load_acquire(at);
        }
        judge(field, mine, theirs);
    }

    // After listen. True if all ranks make the same call: only then may outputs be written.
    CF_INLINE bool verdict()
    {
        __syncthreads();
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
        const uint64_t *own = detail::block_state().signature[launch.rank];

        return launch.ranks == 1 ||
               (own[CF_FIELD_REGISTRY] != 0 && own[CF_FIELD_SEND] != CF_PLACE_PRIVATE &&
                own[CF_FIELD_RECV] != CF_PLACE_PRIVATE);
    }

    // After the verdict, the same on every rank: all shared buffers are in reach of all ranks.
    // A kernel that touches them ends with a barrier, so that no owner moves on too early.
    CF_INLINE bool is_direct() const
    {
        return !detail::block_state().staged;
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

    static CF_INLINE uint32_t flag_of(uint64_t epoch)
    {
        return static_cast<uint32_t>(epoch | CF_FLAG_PERIOD);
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

    // Registrations are looked up here and not on the host: a graph may outlive them.
    CF_INLINE uint64_t own_field() const
    {
        const cf_scratch *own = scratch_of(launch, launch.rank);
        const unsigned field = listener() % CF_FIELDS;
        const uint64_t value = launch.signature[field];
        const bool registered = is_place(field) && value < CF_PLACE_PRIVATE;

        if (!registered && field != CF_FIELD_REGISTRY)
            return value;
        const uint64_t found = load_relaxed(
            registered ? &own->region[value >> CF_PLACE_SLOT_SHIFT].serial : &own->registry);
        if (!registered)
            return found;
        return found == launch.serial[field - CF_FIELD_SEND] ? value : CF_PLACE_PRIVATE;
    }

    CF_INLINE void send_field(uint64_t value) const
    {
        const unsigned field = listener() % CF_FIELDS;

        // A place hands the buffer over to the peer, so it is a release.
        if (is_place(field) && value < CF_PLACE_PRIVATE)
            fence();
        store_pair(&mailbox(speaker())->signature[launch.rank][2ULL * field],
                   {flagged(static_cast<uint32_t>(value)), flagged(value >> 32)});
    }

    CF_INLINE void judge(unsigned field, uint64_t mine, uint64_t theirs) const
    {
        detail::BlockState &block = detail::block_state();

        if (field < CF_FIELD_SEND) {
            const bool is_own =
                is_uneven() && (field == CF_FIELD_COUNT || field == CF_FIELD_DETAIL);

            if ((theirs != mine && !is_own) || (field == CF_FIELD_REFUSAL && theirs != 0))
                block.rejected = 1;
            return;
        }
        if (field == CF_FIELD_REGISTRY) {
            if (theirs != mine)
                block.staged = 1;
            return;
        }
        char **buffer = &block.buffer[field - CF_FIELD_SEND][speaker()];
        if (theirs == CF_PLACE_PRIVATE && launch.ranks > 1)
            block.staged = 1;
        else if (speaker() == launch.rank)
            *buffer = field == CF_FIELD_SEND ? const_cast<char *>(launch.send) : launch.recv;
        else if (theirs != CF_PLACE_UNUSED)
            *buffer = locate(theirs);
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
        Call call(launch);

        call.flag_ = flag_of(detail::block_state().epoch);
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
