// Bounded waiting. Every spin in every kernel goes through Patience.
#ifndef COLLFORGE_DEVICE_WAIT_CUH
#define COLLFORGE_DEVICE_WAIT_CUH

#include <collforge/channel.h>
#include <collforge/device/memory.cuh>
#include <collforge/status.h>

namespace cf
{

CF_INLINE cf_scratch *scratch_of(const cf_launch &launch, int rank)
{
    const uint64_t stride = launch.scratch_stride;

    return reinterpret_cast<cf_scratch *>(launch.scratch + static_cast<unsigned>(rank) * stride);
}

namespace detail
{

// Behind a latched error a call moves no data, but is still counted, and refused to the peers. So
// the n-th calls of all ranks always meet, wherever each rank clears its error.
enum class Gate {
    open,
    latched,
    broken
};

// What a block knows of its call.
struct BlockState {
    uint64_t epoch;
    uint64_t signature[CF_MAX_RANKS][CF_FIELDS];
    char *buffer[2][CF_MAX_RANKS]; // each rank's send and recv, where they are shared
    Gate gate;
    int disputed;            // a leg of this pairwise call has been latched
    volatile int rejected;   // the signatures differ, or a rank refuses
    volatile int incomplete; // a signature never came
    volatile int staged;     // some buffer is out of some rank's reach
};

CF_INLINE BlockState &block_state()
{
    __shared__ BlockState state;
    return state;
}

CF_INLINE uint64_t now_ns()
{
    uint64_t now = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

CF_COLD Gate find_gate(const cf_launch &launch, uint64_t call)
{
    const Pair halt = load_pair(&scratch_of(launch, launch.rank)->latched); // and `broken`
    const uint64_t latched_call = halt.low;

    if (halt.high != 0) {
        store_relaxed(&launch.report->broken, halt.high);
        return Gate::broken;
    }
    // Block 0 of this very call may have latched already.
    if (latched_call == 0 || latched_call == call)
        return Gate::open;
    if (load_relaxed(&launch.report->cleared) != latched_call)
        return Gate::latched;
    if (blockIdx.x == 0)
        store_relaxed(&scratch_of(launch, launch.rank)->latched, 0);
    return Gate::open;
}

// Returns when the wait began, to be passed in again, or 0 if it must end.
CF_COLD uint64_t review_wait(const cf_launch &launch, uint64_t since, int peer, bool for_signature)
{
    constexpr uint64_t peer_has_left = 2;
    const uint64_t now = now_ns() | 3;
    uint64_t broken = load_relaxed(&scratch_of(launch, launch.rank)->broken);

    if (broken == 0)
        broken = load_relaxed(&launch.report->abort);
    if (broken == 0) {
        // The timer is wall-clock time, and may step back.
        if (since == 0 || now < since)
            return now;
        // A peer leaves after its last write, so one more round of looks must have seen that.
        bool left = load_acquire(&launch.report->gone[peer]) != 0;
        // No rank finishes a call without every signature, so that one did not finish this.
        const uint64_t long_gone = for_signature ? load_acquire(&launch.report->long_gone) : 0;

        if (long_gone != 0) {
            left = true;
            peer = static_cast<int>(long_gone - 1);
        }
        if (left && since != peer_has_left)
            return peer_has_left;
        if (!left && now - since < launch.timeout_ns)
            return since;
        broken = CF_BROKEN(left ? CF_ERROR_PEER : CF_ERROR_TIMEOUT, launch.rank, peer,
                           block_state().epoch);
    }
    launch.report->awaited[peer] = 1;
    store_release(&launch.report->broken, broken);
    for (int rank = 0; rank < launch.ranks; rank++)
        store_relaxed(&scratch_of(launch, rank)->broken, broken);
    return 0;
}

} // namespace detail

// One thread's wait for one peer: `while (!ready()) if (!patience.lasts(launch, peer)) give up`.
class Patience
{
  public:
    // A peer that makes another call never sends this one's data, but always sends its signature.
    enum For {
        data,
        signature
    };

    CF_INLINE explicit Patience(For what = data) : what_(what)
    {
    }

    // False once the communicator is aborted or broken, time is up, or the data will not come.
    CF_INLINE bool lasts(const cf_launch &launch, int peer)
    {
        if (!CF_RARELY(++tries_ % tries_per_review == 0))
            return true;
        if (what_ == data && detail::block_state().rejected)
            return false;
        since_ = detail::review_wait(launch, since_, peer, what_ == signature);
        return since_ != 0;
    }

  private:
    // About a millisecond. A review reads host memory, which no ordinary wait should pay for.
    static constexpr unsigned tries_per_review = 2048;
    For what_;
    unsigned tries_ = 0;
    uint64_t since_ = 0;
};

} // namespace cf

#endif
