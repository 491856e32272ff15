// The kernel that stands in a stream for a call that <collforge/flow.h> runs. It tells the proxy
// thread that the stream has got this far, and then copies and reduces as it is told. Its blocks
// know nothing of each other: the proxy keeps commands that touch the same memory apart.
#ifndef COLLFORGE_DEVICE_RELAY_CUH
#define COLLFORGE_DEVICE_RELAY_CUH

#include <collforge/device/combine.cuh>
#include <collforge/device/spread.cuh>
#include <collforge/relay.h>

namespace cf
{

namespace detail
{

CF_INLINE void copy_strided(const cf_combine &command)
{
    Place to = contiguous(command.to);
    Place from = contiguous(command.first);

    (command.strided == CF_STRIDED_TO ? to : from).spread = {command.block,
                                                             static_cast<uint64_t>(command.stride)};
    copy_spread(to, from, command.count);
}

// The first warp waits for a command, and leaves it in `words`. False if it will never come.
CF_INLINE bool await_command(const cf_relay_launch &launch, uint64_t number, uint32_t *words)
{
    constexpr unsigned tries_per_review = 256;
    cf_relay *relay = launch.relay;
    const uint64_t *at =
        &relay->queue[blockIdx.x].command[number % CF_RELAY_DEPTH][lane() % CF_COMMAND_WORDS];
    uint64_t pulse = 0;
    uint64_t since = 0;

    for (unsigned tries = 1;; tries++) {
        const uint64_t word = load_relaxed(at);

        if (__all_sync(~0U, static_cast<uint32_t>(word >> 32) == static_cast<uint32_t>(number))) {
            if (lane() < CF_COMMAND_WORDS)
                words[lane()] = static_cast<uint32_t>(word);
            fence();
            return true;
        }
        if (tries % tries_per_review != 0)
            continue;
        const Pair life = load_pair(&relay->pulse);
        const uint64_t now = now_ns();

        // The timer is wall-clock time, and may step back.
        if (since == 0 || now < since || life.low != pulse)
            since = now;
        pulse = life.low;
        if (__any_sync(~0U, life.high != 0 || now - since >= launch.timeout_ns))
            return false;
    }
}

} // namespace detail

template <bool reduces> CF_INLINE void relay(const cf_relay_launch &launch)
{
    __shared__ cf_combine command;
    cf_relay *relay = launch.relay;
    uint64_t *done = &relay->queue[blockIdx.x].done;
    const bool listens = threadIdx.x < warp_size;
    uint64_t number = listens ? load_relaxed(done) + 1 : 0;
    Tiles tiles;

    if (listens && blockIdx.x == 0) {
        for (unsigned i = lane(); i < CF_REQUEST_WORDS; i += warp_size)
            store_relaxed(&relay->request[i], launch.request[i]);
        __syncwarp();
        if (lane() == 0)
            store_release(&relay->doorbell, number);
    }
    for (;; number++) {
        const bool lost = listens && !detail::await_command(launch, number,
                                                            reinterpret_cast<uint32_t *>(&command));

        if (__syncthreads_or(lost) || (!reduces && command.sources > 0))
            return store_relaxed(&relay->stop, 1);
        const bool last = command.count == 0;

        if (command.strided)
            detail::copy_strided(command);
        else if (command.sources == 0)
            tiles.copy<Route::direct>({static_cast<char *>(command.to),
                                       static_cast<const char *>(command.first),
                                       static_cast<unsigned>(command.count)});
        else if constexpr (reduces)
            combine<true>(command);
        __syncthreads();
        if (threadIdx.x == 0)
            store_release(done, number);
        if (last)
            return;
    }
}

} // namespace cf

// Defines the kernels for cf_op.relay. `reduces` says whether the op's algorithm ever does.
#define CF_RELAY_KERNEL(name, reduces)                                                             \
    CF_KERNEL(name)(const __grid_constant__ cf_relay_launch launch)                                \
    {                                                                                              \
        cf::relay<reduces>(launch);                                                                \
    }                                                                                              \
    CF_KERNEL(name##_deposit)(const __grid_constant__ cf_deposit deposit)                          \
    {                                                                                              \
        for (unsigned i = threadIdx.x; i < deposit.count; i += blockDim.x)                         \
            deposit.to[i] = deposit.words[i];                                                      \
    }

#endif
