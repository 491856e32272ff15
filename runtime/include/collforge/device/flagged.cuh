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
    return &call.mailbox(owner)->data[2ULL * (sender * call.launch.mailbox_words + index)];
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

// The words of a grid from cf_plan_flagged that fall to this thread: first, first + stride, ...
// Listeners get none, so that signatures and data are awaited side by side.
struct Words {
    unsigned first;
    unsigned stride;

    CF_INLINE explicit Words(const cf_launch &launch)
    {
        const unsigned workers = blockDim.x - CF_LISTENERS(launch.ranks);

        first = threadIdx.x < workers ? blockIdx.x * workers + threadIdx.x : UINT32_MAX;
        stride = gridDim.x * workers;
    }
};

// Runs the agreement, and write(i, fetch(i)) for this thread's words below `count`. The first
// fetch overlaps the agreement, and no write comes before the verdict. On false the kernel returns.
template <typename Fetch, typename Write>
CF_INLINE bool agree_and_receive(Call &call, unsigned count, Fetch fetch, Write write)
{
    const Words words(call.launch);

    call.listen();
    for (unsigned i = words.first, round = 0;; i += words.stride, round++) {
        const uint2 value = i < count ? fetch(i) : uint2{};

        if (round == 0 && !call.verdict())
            return false;
        if (i >= count || call.failed())
            return !call.failed();
        write(i, value);
    }
}

} // namespace cf

#endif
