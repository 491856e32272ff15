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

// Where `sender` leaves its piece of a step for `owner`. It is reused two steps later. Step 0 may
// be written before the verdict: even steps lie apart from all that the previous call uses.
CF_INLINE char *stage(const Call &call, int owner, unsigned step, int sender)
{
    const unsigned stage = step % 2 == 1 ? 1 : 2 * call.parity();

    return detail::piece_at(call.launch, owner, stage * call.launch.ranks + sender);
}

// Where `owner` leaves a piece for all to read, after the verdict. It is reused two steps later.
CF_INLINE char *result(const Call &call, int owner, unsigned step)
{
    return detail::piece_at(call.launch, owner, CF_STAGES * call.launch.ranks + step % 2);
}

constexpr unsigned all_ranks = ~0U;

// Called by the whole block, with `step` rising from 0 within a call. Returns once each rank in
// the bit mask `peers` has reached that step too, and what they wrote before it is visible.
// On false the kernel returns at once.
CF_INLINE bool barrier(Call &call, unsigned step, unsigned peers = all_ranks)
{
    const cf_launch &launch = call.launch;
    const int peer = static_cast<int>(threadIdx.x);

    __syncthreads();
    if (peer < launch.ranks && peer != launch.rank && (peers >> peer & 1)) {
        const uint64_t *theirs = &call.mailbox(launch.rank)->step[blockIdx.x][peer];
        Patience patience;

        store_release(&call.mailbox(peer)->step[blockIdx.x][launch.rank], call.flagged(step));
        for (;;) {
            const uint64_t word = load_acquire(theirs);

            if (call.is_current(word) && static_cast<uint32_t>(word) >= step)
                break;
            if (!call.keep_waiting(patience, peer))
                break;
        }
    }
    return !__syncthreads_or(call.failed());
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
