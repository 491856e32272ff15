// The steps of <collforge/device/staging.cuh>, without ever holding up a whole block. Two warps do
// the talking: one tells the peers of each step that the block has reached, and one hears theirs.
// The other warps are workers, which wait neither for each other nor for the release. That pays
// where a rank's own blocks set the pace, as a root's do, and not the memory that all ranks share.
#ifndef COLLFORGE_DEVICE_HERALDS_CUH
#define COLLFORGE_DEVICE_HERALDS_CUH

#include <collforge/device/copy.cuh>

namespace cf
{

class Heralds
{
  public:
    // The whole block makes one, before call.begin(). It has at least three warps.
    CF_INLINE explicit Heralds(Call &call) : call_(call)
    {
        if (threadIdx.x == 0)
            state() = {0, 0};
    }

    // Deals to the workers alone.
    static CF_INLINE Tiles tiles()
    {
        return Tiles(workers());
    }

    static CF_INLINE bool is_worker()
    {
        return threadIdx.x / warp_size < workers();
    }

    // For the heralds: all their work. `peers(step)` is a bit mask, and `more(step)` tells whether
    // the workers will arrive at that step.
    template <typename More, typename Peers> CF_INLINE void serve(More more, Peers peers)
    {
        const bool speaks = threadIdx.x / warp_size == workers();

        for (unsigned step = 0; more(step); step++)
            if (!(speaks ? speak(step, peers(step)) : listen(step, peers(step))))
                return;
    }

    // Each worker calls these two in turn, with `step` rising from 0.

    // Once all have, the peers learn of it, and of all that the workers did before.
    static CF_INLINE void arrive(unsigned step)
    {
        if (step % 2 == 0) // NOLINT(bugprone-branch-clone): the barriers differ
            asm volatile("barrier.arrive 1, %0;" ::"r"(blockDim.x - warp_size) : "memory");
        else
            asm volatile("barrier.arrive 2, %0;" ::"r"(blockDim.x - warp_size) : "memory");
    }

    // Until the peers have arrived at the step. On false the kernel returns at once.
    static CF_INLINE bool wait(unsigned step)
    {
        if (!is_heard(step))
            return false;
        // The next step's barrier is that of the last.
        while (load_shared(&state().spoken) < step)
            __nanosleep(nap_ns);
        return true;
    }

  private:
    struct State {
        unsigned heard; // steps, with `lost` set if no more will be
        unsigned spoken;
    };

    static constexpr unsigned nap_ns = 20;
    static constexpr unsigned lost = 1U << 31;

    Call &call_;

    static CF_INLINE State &state()
    {
        __shared__ State shared;
        return shared;
    }

    static CF_INLINE unsigned workers()
    {
        return blockDim.x / warp_size - 2;
    }

    static CF_INLINE unsigned load_shared(const unsigned *at)
    {
        unsigned value = 0;
        asm volatile("ld.acquire.cta.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
        return value;
    }

    static CF_INLINE void store_shared(unsigned *at, unsigned value)
    {
        __syncwarp();
        if (lane() == 0)
            asm volatile("st.release.cta.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
    }

    // The listener's waits end, and with them this. All warps give up at the same step.
    static CF_INLINE bool is_heard(unsigned step)
    {
        unsigned heard = 0;

        while ((heard = load_shared(&state().heard)) <= step)
            __nanosleep(nap_ns);
        return (heard & ~lost) > step;
    }

    CF_INLINE bool talks_to(unsigned peers) const
    {
        const auto peer = static_cast<int>(lane());

        return peer < call_.launch.ranks && peer != call_.launch.rank && (peers >> peer & 1);
    }

    CF_INLINE bool speak(unsigned step, unsigned peers)
    {
        if (step % 2 == 0) // NOLINT(bugprone-branch-clone): the barriers differ
            asm volatile("barrier.sync 1, %0;" ::"r"(blockDim.x - warp_size) : "memory");
        else
            asm volatile("barrier.sync 2, %0;" ::"r"(blockDim.x - warp_size) : "memory");
        store_shared(&state().spoken, step + 1);
        if (talks_to(peers))
            detail::tell_step(call_, static_cast<int>(lane()), step);
        return is_heard(step);
    }

    CF_INLINE bool listen(unsigned step, unsigned peers)
    {
        if (talks_to(peers))
            detail::hear_step(call_, static_cast<int>(lane()), step);
        const bool failed = __any_sync(~0U, call_.failed());

        store_shared(&state().heard, failed ? lost | step : step + 1);
        return !failed;
    }
};

} // namespace cf

#endif
