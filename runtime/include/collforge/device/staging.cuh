// Pipelines through scratch. A block talks only to the blocks of the same number on other ranks,
// in steps that barriers separate. Pieces are 512-byte aligned and hold launch.piece_max bytes.
#ifndef COLLFORGE_DEVICE_STAGING_CUH
#define COLLFORGE_DEVICE_STAGING_CUH

#include <collforge/device/call.cuh>

namespace cf
{

namespace detail
{

CF_INLINE char *piece_at(const cf_launch &launch, int owner, unsigned index)
{
    const unsigned piece = blockIdx.x * CF_STAGING_PIECES(launch.ranks) + index;

    return reinterpret_cast<char *>(scratch_of(launch, owner) + 1) +
           static_cast<size_t>(piece * launch.piece_max);
}

} // namespace detail

// Where `sender` leaves its piece of a step for `owner`. It is reused `depth` steps later, 2 or 3.
// Step 0 may be written before the verdict, as it lies apart from all that the previous call may
// still use. For that, a call with a depth of 3 must not end before its peers have read their
// stages.
CF_INLINE char *stage(const Call &call, int owner, unsigned step, int sender, unsigned depth = 2)
{
    const unsigned stage = call.parity() ? CF_STAGES - 1 - step % depth : step % depth;

    return detail::piece_at(call.launch, owner, stage * call.launch.ranks + sender);
}

// Where `owner` leaves a piece for all to read, after the verdict. It is reused three steps later.
CF_INLINE char *result(const Call &call, int owner, unsigned step)
{
    return detail::piece_at(call.launch, owner, CF_STAGES * call.launch.ranks + step % CF_RESULTS);
}

constexpr unsigned all_ranks = ~0U;

namespace detail
{

// The last threads do the talking, since work is dealt from the first.
CF_INLINE bool talks_to(const cf_launch &launch, unsigned peers, int &peer)
{
    peer = static_cast<int>(blockDim.x - 1 - threadIdx.x);
    return peer < launch.ranks && peer != launch.rank && (peers >> peer & 1);
}

CF_INLINE void tell_step(const Call &call, int peer, unsigned step)
{
    store_release(&call.mailbox(peer)->step[blockIdx.x][call.launch.rank], call.flagged(step));
}

CF_INLINE void hear_step(Call &call, int peer, unsigned step)
{
    const uint64_t *theirs = &call.mailbox(call.launch.rank)->step[blockIdx.x][peer];
    Patience patience;
    uint64_t word = 0;

    // An acquire empties the multiprocessor's cache, so only the last look is one.
    do
        word = load_relaxed(theirs);
    while (!(call.is_current(word) && static_cast<uint32_t>(word) >= step) &&
           call.keep_waiting(patience, peer));
    load_acquire(theirs);
}

} // namespace detail

// The whole block calls these, with `step` rising from 0 within a call. `peers` is a bit mask.

// Tells the peers that this block has reached the step, and releases all that it did before.
CF_INLINE void arrive(const Call &call, unsigned step, unsigned peers = all_ranks)
{
    int peer = 0;

    __syncthreads();
    if (detail::talks_to(call.launch, peers, peer))
        detail::tell_step(call, peer, step);
}

// Waits until the peers have arrived at the step. On false the kernel returns at once.
CF_INLINE bool wait(Call &call, unsigned step, unsigned peers = all_ranks)
{
    int peer = 0;

    if (detail::talks_to(call.launch, peers, peer))
        detail::hear_step(call, peer, step);
    return !__syncthreads_or(call.failed());
}

CF_INLINE bool barrier(Call &call, unsigned step, unsigned peers = all_ranks)
{
    arrive(call, step, peers);
    return wait(call, step, peers);
}

// Takes a call through its agreement. A zero-copy call is then done by direct(). Any other gets
// push(), for step 0, as early as it is known to be needed, and true: its steps are still to come.
template <typename Push, typename Direct>
CF_INLINE bool begin_pipeline(Call &call, Push push, Direct direct)
{
    if (!call.begin())
        return false;
    const bool early = !call.may_be_direct();

    // Two rounds, so that there is one copy of the push.
#pragma unroll 1
    for (bool agreed = false;; agreed = true) {
        if (agreed != early)
            push();
        if (agreed)
            return true;
        if (!call.agree())
            return false;
        if (call.is_direct())
            break;
    }
    direct();
    barrier(call, 0);
    return false;
}

// Tells the cache that a 128-byte line of this rank's stages has been read for the last time, so
// that it is never written back to memory.
CF_INLINE void discard_line([[maybe_unused]] const char *line)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory");
#endif
}

} // namespace cf

#endif
