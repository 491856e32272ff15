// Reductions of a type that is known only at run time. The whole block calls these functions, with
// the same arguments in each thread, and none of them synchronises it. A kernel that uses them has
// its own copy of their code for every type, so keep such kernels few.
#ifndef COLLFORGE_DEVICE_COMBINE_CUH
#define COLLFORGE_DEVICE_COMBINE_CUH

#include <collforge/combine.h>
#include <collforge/device/op.cuh>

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

// The compiler must not fuse these with the sum that follows, since the CPU rounds in between.
template <typename V> CF_INLINE V product(V a, V b)
{
    if constexpr (std::is_same_v<V, float>)
        return __fmul_rn(a, b);
    else if constexpr (std::is_same_v<V, double>)
        return __dmul_rn(a, b);
    else
        return V(std::make_unsigned_t<V>(a) * std::make_unsigned_t<V>(b));
}

template <typename T> CF_INLINE uint4 multiplied(uint4 packed, uint64_t factor)
{
    using Value = typename Element<T>::Value;
    T element[16 / sizeof(T)];
    T by;

    memcpy(static_cast<void *>(element), &packed, sizeof packed);
    memcpy(static_cast<void *>(&by), &factor, sizeof by);
#pragma unroll
    for (T &each : element)
        each = T(product(Value(each), Value(by)));
    memcpy(&packed, static_cast<const void *>(element), sizeof packed);
    return packed;
}

// Writes the first `valid` values as elements of type To, from element `at` of `array`.
template <typename To, typename Value, unsigned count>
CF_INLINE void store_as(void *array, uint64_t at, const Value (&value)[count], unsigned valid)
{
    constexpr unsigned stores = (count * sizeof(To) + 15) / 16;
    char *to = static_cast<char *>(array) + at * sizeof(To);
    To element[count];
    uint4 packed[stores] = {};

#pragma unroll
    for (unsigned i = 0; i < count; i++)
        element[i] = To(canonical(value[i]));
    memcpy(packed, static_cast<const void *>(element), sizeof element);
    if constexpr (sizeof element == 4) {
        if (valid == count && is_aligned(to, 4))
            *reinterpret_cast<uint32_t *>(to) = packed[0].x;
        else
            store_bytes(to, packed[0], valid * sizeof(To));
    } else if constexpr (sizeof element == 8) {
        store_word(to, valid * sizeof(To), 0, {packed[0].x, packed[0].y});
    } else {
#pragma unroll
        for (unsigned i = 0; i < stores; i++)
            store16(to + i * 16ULL, packed[i], clip(valid * sizeof(To), i * 16ULL, 16));
    }
}

template <typename From, bool converts>
CF_INLINE void store_total(const cf_combine &command, uint64_t at,
                           const Accumulator<From, uint4> &total, unsigned valid)
{
    if constexpr (converts && std::is_same_v<From, float>) {
        if (command.to_type == CF_F16)
            return store_as<__half>(command.to, at, total.value, valid);
        if (command.to_type == CF_BF16)
            return store_as<__nv_bfloat16>(command.to, at, total.value, valid);
        if (command.to_type == CF_F8_E4M3)
            return store_as<E4M3>(command.to, at, total.value, valid);
        if (command.to_type == CF_F8_E5M2)
            return store_as<E5M2>(command.to, at, total.value, valid);
    } else if constexpr (converts && std::is_same_v<typename Element<From>::Value, float>) {
        if (command.to_type == CF_F32)
            return store_as<float>(command.to, at, total.value, valid);
    }
    store_as<From>(command.to, at, total.value, valid);
}

// With `bases`, source i is at bases[i] + stride.
template <typename From, bool converts>
CF_COLD void combine_as(const cf_combine &command, const char *const *bases)
{
    constexpr unsigned count = 16 / sizeof(From);
    constexpr int batch = 4;
    const int sources = command.sources;
    const int own_index = command.own_index;
    const bool multiplies = command.redop == CF_PREMUL_SUM;
    const int redop = multiplies ? CF_SUM : command.redop;

    for (uint64_t at = threadIdx.x * uint64_t{count}; at < command.count;
         at += blockDim.x * uint64_t{count}) {
        const unsigned valid = clip(command.count, at, count);
        const auto load = [&](int source) {
            const char *array = static_cast<const char *>(command.own);

            if (source != own_index)
                array = bases ? bases[source] + command.stride
                              : static_cast<const char *>(command.first) + source * command.stride;
            return load16(array + at * sizeof(From), valid * sizeof(From));
        };
        Accumulator<From, uint4> total;

        // The loads of a batch overlap. They then move up to one copy of the arithmetic.
#pragma unroll 1
        for (int first = 0; first < sources; first += batch) {
            uint4 loaded[batch] = {};
#pragma unroll
            for (int k = 0; k < batch; k++)
                if (first + k < sources)
                    loaded[k] = load(first + k);
#pragma unroll 1
            for (int source = first; source < min(first + batch, sources); source++) {
                if (multiplies && source == own_index)
                    loaded[0] = multiplied<From>(loaded[0], command.factor);
                total.take(source, redop, loaded[0]);
#pragma unroll
                for (int k = 1; k < batch; k++)
                    loaded[k - 1] = loaded[k];
            }
        }
        if (redop == CF_AVG)
            total.divide(command.divisor);
        store_total<From, converts>(command, at, total, valid);
    }
}

template <bool converts>
CF_COLD void combine_any(const cf_combine &command, const char *const *bases)
{
    switch (command.from_type) {
    case CF_I8:
        return combine_as<int8_t, converts>(command, bases);
    case CF_U8:
        return combine_as<uint8_t, converts>(command, bases);
    case CF_I32:
        return combine_as<int32_t, converts>(command, bases);
    case CF_U32:
        return combine_as<uint32_t, converts>(command, bases);
    case CF_I64:
        return combine_as<int64_t, converts>(command, bases);
    case CF_U64:
        return combine_as<uint64_t, converts>(command, bases);
    case CF_F16:
        return combine_as<__half, converts>(command, bases);
    case CF_BF16:
        return combine_as<__nv_bfloat16, converts>(command, bases);
    case CF_F32:
        return combine_as<float, converts>(command, bases);
    case CF_F64:
        return combine_as<double, converts>(command, bases);
    case CF_F8_E4M3:
        return combine_as<E4M3, converts>(command, bases);
    default:
        return combine_as<E5M2, converts>(command, bases);
    }
}

} // namespace detail

// The command's two types must be equal, unless `converts`. It has at least one source.
template <bool converts = false> CF_INLINE void combine(const cf_combine &command)
{
    detail::combine_any<converts>(command, nullptr);
}

CF_INLINE unsigned element_size(const cf_launch &launch)
{
    const int dtype = launch.dtype;

    if (dtype == CF_I64 || dtype == CF_U64 || dtype == CF_F64)
        return 8;
    if (dtype == CF_I32 || dtype == CF_U32 || dtype == CF_F32)
        return 4;
    return dtype == CF_F16 || dtype == CF_BF16 ? 2 : 1;
}

// The bits of this rank's factor, or 0 if the call has none.
CF_INLINE uint64_t factor_of(const cf_launch &launch)
{
    if (launch.factor_memory != CF_MEMORY_GPU)
        return launch.factor;
    const uint4 value =
        detail::load_bytes(reinterpret_cast<const char *>(launch.factor), element_size(launch));

    return value.x | static_cast<uint64_t>(value.y) << 32;
}

// The call's reduction of `bytes` from every rank, with this rank's input at `own`. The caller adds
// `first` and `stride`, for what the others have contributed.
CF_INLINE cf_combine reduction_of(const cf_launch &launch, char *to, const char *own,
                                  uint64_t bytes)
{
    cf_combine command{};

    command.to = to;
    command.own = own;
    command.count = bytes >> (__ffs(static_cast<int>(element_size(launch))) - 1);
    command.sources = launch.ranks;
    command.own_index = launch.rank;
    command.divisor = launch.ranks;
    command.to_type = command.from_type = static_cast<uint8_t>(launch.dtype);
    command.redop = static_cast<uint8_t>(launch.redop);
    command.factor = factor_of(launch);
    return command;
}

// The copy by which the input of a reduction goes into a stage. For CF_PREMUL_SUM it multiplies.
CF_INLINE void contribute(const cf_launch &launch, char *to, const char *from, unsigned bytes)
{
    if (launch.redop != CF_PREMUL_SUM)
        return Tiles().copy<Route::to_stage>({to, from, bytes});
    cf_combine command = reduction_of(launch, to, from, bytes);

    command.sources = 1;
    command.own_index = 0;
    combine(command);
}

// Reduces this rank's input at `own` with what the others have contributed to its stages of a step.
CF_INLINE void combine_stages(const Call &call, unsigned step, char *to, const char *own,
                              unsigned bytes, unsigned depth = 2)
{
    cf_combine command = reduction_of(call.launch, to, own, bytes);

    command.first = stage(call, call.launch.rank, step, 0, depth);
    command.stride = call.launch.piece_max;
    combine(command);
}

// If call.is_direct(): reduces the bytes from `offset` in every rank's send.
CF_INLINE void combine_inputs(const Call &call, char *to, uint64_t offset, uint64_t bytes)
{
    cf_combine command = reduction_of(call.launch, to, call.launch.send + offset, bytes);

    command.stride = static_cast<int64_t>(offset);
    detail::combine_any<false>(command, detail::block_state().buffer[0]);
}

} // namespace cf

#endif
