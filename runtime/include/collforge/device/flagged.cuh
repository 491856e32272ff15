// Small messages: 8-byte words that carry their own flag, so a message needs no fence.
#ifndef COLLFORGE_DEVICE_FLAGGED_CUH
#define COLLFORGE_DEVICE_FLAGGED_CUH

#include <collforge/device/call.cuh>

namespace cf
{

namespace detail
{

CF_INLINE uint64_t *flagged_at(const Call &call, int owner, int sender, unsigned index)
{
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the plan keeps a message in its mailbox
    return &call.mailbox(owner)->data[2ULL * (sender * call.launch.mailbox_words + index)];
}

// A load_pair with no branch, split into payload and flags. Otherwise the flags are 0.
CF_INLINE void peek_if(unsigned wanted, const uint64_t *at, uint2 &payload, uint2 &flags)
{
    asm volatile("{ .reg .pred p; .reg .b64 a, b; setp.ne.u32 p, %5, 0;"
                 " mov.b64 a, {%0, 0}; mov.b64 b, {%1, 0};"
                 " @p ld.relaxed.sys.global.v2.u64 {a, b}, [%4];"
                 " mov.b64 {%0, %2}, a; mov.b64 {%1, %3}, b; }"
                 : "+r"(payload.x), "+r"(payload.y), "=r"(flags.x), "=r"(flags.y)
                 : "l"(at), "r"(wanted)
                 : "memory");
}

} // namespace detail

// Sends word `index`, which is below launch.mailbox_words. Allowed before the verdict.
CF_INLINE void put_flagged(const Call &call, int peer, unsigned index, uint2 value)
{
    store_pair(detail::flagged_at(call, peer, call.launch.rank, index),
               {call.flagged(value.x), call.flagged(value.y)});
}

// A first look at a peer's word. Take several before get_flagged, and the loads overlap.
CF_INLINE Pair peek_flagged(const Call &call, int peer, unsigned index)
{
    return load_pair(detail::flagged_at(call, call.launch.rank, peer, index));
}

// Waits for the word. It is worthless if call.failed() afterwards.
CF_INLINE uint2 get_flagged(Call &call, int peer, unsigned index, Pair peeked)
{
    return call.await(detail::flagged_at(call, call.launch.rank, peer, index), peeked, peer);
}

// The same for up to `batch` ranks from `first`; this rank's own value stays. All that are missing
// are looked at together, so the last to come costs one look, and not one for each rank after it.
template <int batch>
CF_INLINE void get_flagged_from(Call &call, int first, unsigned index, uint2 (&value)[batch])
{
    const unsigned peers = ((1U << call.launch.ranks) - 1) ^ 1U << call.launch.rank;
    const uint64_t *at = detail::flagged_at(call, call.launch.rank, first, index);
    unsigned missing = peers >> first & ((1U << batch) - 1);
    Patience patience;

    do {
        const uint64_t *next = at;
        uint2 flags[batch] = {};

        // Else the compiler keeps every address in registers, and runs out of them.
        asm volatile("" : "+l"(next));
#pragma unroll
        for (int k = 0; k < batch; k++, next += 2ULL * call.launch.mailbox_words)
            detail::peek_if(missing & 1U << k, next, value[k], flags[k]);
#pragma unroll
        for (int k = 0; k < batch; k++)
            if (call.is_current(uint64_t{flags[k].x} << 32) &&
                call.is_current(uint64_t{flags[k].y} << 32))
                missing &= ~(1U << k);
    } while (missing != 0 &&
             call.keep_waiting(patience, first + __ffs(static_cast<int>(missing)) - 1));
}

// The words of a grid from cf_plan_flagged that fall to this thread: first, first + stride, ...
// Listeners get none, so that signatures and data are awaited side by side, unless the block is
// full: a second word for some would take longer.
struct Words {
    unsigned first;
    unsigned stride;

    CF_INLINE explicit Words(const cf_launch &launch)
    {
        const unsigned workers =
            blockDim.x == CF_MAX_THREADS ? blockDim.x : blockDim.x - CF_LISTENERS(launch.ranks);

        first = threadIdx.x < workers ? blockIdx.x * workers + threadIdx.x : UINT32_MAX;
        stride = gridDim.x * workers;
    }
};

// Runs the agreement, and write(i, fetch(i)) for this thread's words below `count`. The first
// fetch overlaps the agreement, and no write comes before the verdict. On false the kernel returns.
// `is_last` says that it does so in any case.
template <bool is_last = false, typename Fetch, typename Write>
CF_INLINE bool agree_and_receive(Call &call, unsigned count, Fetch fetch, Write write)
{
    const Words words(call.launch);

    call.listen();
    for (unsigned i = words.first, round = 0;; i += words.stride, round++) {
        const uint2 value = i < count ? fetch(i) : uint2{};

        if (round == 0 && !call.verdict())
            return false;
        if (is_last && count <= words.stride)
            admit_next_kernel();
        if (i >= count || call.failed())
            return !call.failed();
        write(i, value);
    }
}

} // namespace cf

#endif
