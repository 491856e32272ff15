// Reductions, with the rules that <collforge/types.h> states.
#ifndef COLLFORGE_DEVICE_REDUCE_CUH
#define COLLFORGE_DEVICE_REDUCE_CUH

#include <string.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <collforge/device/memory.cuh>
#include <collforge/types.h>

namespace cf
{

namespace detail
{

// Value: what an element is held as between ranks. Ring: the same bits, in a type whose sums and
// products are defined on overflow.
template <typename V, typename R = V> struct HeldAs {
    using Value = V;
    using Ring = R;
};
template <typename T> struct Element : HeldAs<T> {
};
template <> struct Element<int8_t> : HeldAs<int32_t, uint32_t> {
};
template <> struct Element<uint8_t> : HeldAs<uint32_t> {
};
template <> struct Element<int32_t> : HeldAs<int32_t, uint32_t> {
};
template <> struct Element<int64_t> : HeldAs<int64_t, uint64_t> {
};
template <> struct Element<__half> : HeldAs<float> {
};
template <> struct Element<__nv_bfloat16> : HeldAs<float> {
};

template <typename V> CF_INLINE bool is_nan(V value)
{
    return value != value; // NOLINT(misc-redundant-expression): true of NaN alone
}

} // namespace detail

// The running result for the elements of type T in one Packed (uint2 or uint4).
template <typename T, typename Packed> class Accumulator
{
  public:
    using Value = typename detail::Element<T>::Value;
    static constexpr unsigned count = sizeof(Packed) / sizeof(T);

    Value value[count] = {};

    // Takes the ranks' elements in rank order.
    CF_INLINE void take(int rank, int redop, Packed packed)
    {
        using Ring = typename detail::Element<T>::Ring;

        if (rank == 0)
            combine(packed, [](Value, Value b) { return b; });
        else if (redop == CF_SUM || redop == CF_AVG)
            combine(packed, [](Value a, Value b) { return Value(Ring(a) + Ring(b)); });
        else if (redop == CF_PROD)
            combine(packed, [](Value a, Value b) { return Value(Ring(a) * Ring(b)); });
        else if (redop == CF_MIN)
            combine(packed, [](Value a, Value b) { return b < a || detail::is_nan(b) ? b : a; });
        else
            combine(packed, [](Value a, Value b) { return b > a || detail::is_nan(b) ? b : a; });
    }

    CF_INLINE void divide(int ranks)
    {
#pragma unroll
        for (Value &sum : value) {
            if constexpr (sizeof(T) == 1)
                sum = Value(T(sum)); // NOLINT(bugprone-signed-char-misuse): it is a number
            sum /= Value(ranks);
        }
    }

    CF_INLINE Packed finish(int redop, int ranks)
    {
        T element[count];
        Packed packed;

        if (redop == CF_AVG)
            divide(ranks);
#pragma unroll
        for (unsigned i = 0; i < count; i++)
            element[i] = T(value[i]);
        memcpy(&packed, static_cast<const void *>(element), sizeof packed);
        return packed;
    }

  private:
    template <typename Function> CF_INLINE void combine(Packed packed, Function function)
    {
        T element[count];

        memcpy(static_cast<void *>(element), &packed, sizeof packed);
#pragma unroll
        for (unsigned i = 0; i < count; i++)
            value[i] = function(value[i], Value(element[i]));
    }
};

// Combines finish(rank, start(rank)), a Packed, over the ranks. See in_batches.
template <typename T, typename Packed, int batch, typename Start, typename Finish>
CF_INLINE Accumulator<T, Packed> reduce_ranks(int ranks, int redop, Start start, Finish finish)
{
    Accumulator<T, Packed> total;

    in_batches<batch>(0, ranks, start, [&](int rank, auto started) {
        total.take(rank, redop, finish(rank, started));
    });
    return total;
}

// Combines the `valid` (up to 16) bytes at address(rank) over all ranks.
template <typename T, typename Address>
CF_INLINE Accumulator<T, uint4> reduce16(int ranks, int redop, unsigned valid, Address address)
{
    return reduce_ranks<T, uint4, 4>(
        ranks, redop, [&](int rank) { return load16(address(rank), valid); },
        [](int, uint4 loaded) { return loaded; });
}

} // namespace cf

#endif
