// The kernel that stands in a stream for a call that <collforge/flow.h> runs. It tells the proxy
// thread that the stream has got this far, and then copies and reduces as it is told. Its blocks
// know nothing of each other: the proxy keeps commands that touch the same memory apart.
#ifndef COLLFORGE_DEVICE_RELAY_CUH
#define COLLFORGE_DEVICE_RELAY_CUH

#include <collforge/device/op.cuh>
#include <collforge/device/spread.cuh>
#include <collforge/relay.h>

namespace cf
{

namespace detail
{

template <typename V> CF_INLINE V canonical(V value)
{
    return value;
}

CF_INLINE float canonical(float value)
{
    return is_nan(value) ? __int_as_float(INT32_MAX) : value;
}

CF_INLINE double canonical(double value)
{
    return is_nan(value) ? __longlong_as_double(INT64_MAX) : value;
}

template <typename From, typename To> CF_COLD void combine(const cf_combine &command)
{
    constexpr unsigned count = 16 / sizeof(From);
    constexpr unsigned stores = (count * sizeof(To) + 15) / 16;
    constexpr uint64_t step = count;

    for (uint64_t at = threadIdx.x * step; at < command.count; at += blockDim.x * step) {
        const unsigned valid = clip(command.count, at, count);
        auto total =
            reduce16<From>(command.sources, command.redop, valid * sizeof(From), [&](int source) {
                return (source == command.own_index
                            ? static_cast<const char *>(command.own)
                            : static_cast<const char *>(command.first) + source * command.stride) +
                       at * sizeof(From);
            });
        To element[count];
        uint4 packed[stores] = {};

        if (command.redop == CF_AVG)
            total.divide(command.divisor);
#pragma unroll
        for (unsigned i = 0; i < count; i++)
            element[i] = To(canonical(total.value[i]));
        memcpy(packed, static_cast<const void *>(element), sizeof element);
        char *to = static_cast<char *>(command.to) + at * sizeof(To);

        if constexpr (sizeof element == 8) {
            store_word(to, valid * sizeof(To), 0, {packed[0].x, packed[0].y});
        } else {
#pragma unroll
            for (unsigned i = 0; i < stores; i++)
                store16(to + i * 16ULL, packed[i], clip(valid * sizeof(To), i * 16ULL, 16));
        }
    }
}

template <typename Half> CF_INLINE void combine_halves(const cf_combine &command)
{
    if (command.from_type == CF_F32)
        combine<float, Half>(command);
    else if (command.to_type == CF_F32)
        combine<Half, float>(command);
    else
        combine<Half, Half>(command);
}

CF_INLINE void combine_any(const cf_combine &command)
{
    switch (command.from_type == CF_F32 ? command.to_type : command.from_type) {
    case CF_I8:
        return combine<int8_t, int8_t>(command);
    case CF_U8:
        return combine<uint8_t, uint8_t>(command);
    case CF_I32:
        return combine<int32_t, int32_t>(command);
    case CF_U32:
        return combine<uint32_t, uint32_t>(command);
    case CF_I64:
        return combine<int64_t, int64_t>(command);
    case CF_U64:
        return combine<uint64_t, uint64_t>(command);
    case CF_F16:
        return combine_halves<__half>(command);
    case CF_BF16:
        return combine_halves<__nv_bfloat16>(command);
    case CF_F32:
        return combine<float, float>(command);
    default:
        return combine<double, double>(command);
    }
}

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
            detail::combine_any(command);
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
