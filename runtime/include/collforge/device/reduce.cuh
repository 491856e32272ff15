// Reductions, with the rules that <collforge/types.h> states.
#ifndef COLLFORGE_DEVICE_REDUCE_CUH
#define COLLFORGE_DEVICE_REDUCE_CUH

#include <string.h>

#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <collforge/device/memory.cuh>
#include <collforge/types.h>

namespace cf
{

// An 8-bit float. Where the GPU has no instructions for them, those of <cuda_fp8.h> convert in so
// much code that it must not be inlined for each element.
template <__nv_fp8_interpretation_t format> struct Float8 {
    uint8_t bits;

    Float8() = default;

#if __CUDA_ARCH__ >= 890
    static CF_INLINE uint8_t narrow(float value)
#else
    static CF_COLD uint8_t narrow(float value)
#endif
    {
        return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, format);
    }

    CF_INLINE explicit Float8(float value) : bits(narrow(value))
    {
    }

    // e5m2 is the upper half of an f16. e4m3, moved into the same fields, is 256 times too small.
    CF_INLINE explicit operator float() const
    {
        if constexpr (format == __NV_E5M2)
            return __half2float(__ushort_as_half(bits << 8));
        else
            return (bits & 0x7f) == 0x7f ? __int_as_float(INT32_MAX)
                                         : 256 * __half2float(__ushort_as_half((bits & 0x80) << 8 |
                                                                               (bits & 0x7f) << 7));
    }
};

using E4M3 = Float8<__NV_E4M3>;
using E5M2 = Float8<__NV_E5M2>;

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
template <__nv_fp8_interpretation_t format> struct Element<Float8<format>> : HeldAs<float> {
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

    // Takes the ranks' elements in rank order. CF_PREMUL_SUM is not for here: see combine.cuh.
    CF_INLINE void take(int rank, int redop, Packed packed)
    {
        if (rank == 0)
            combine(packed, [](Value, Value b) { return b; });
        else
            with_function(redop, [&](auto function) { combine(packed, function); });
    }

    // The same for the ranks from `first` on, as far as there are any.
    template <int batch>
    CF_INLINE void take_batch(int first, int ranks, int redop, const Packed (&packed)[batch])
    {
        take(first, redop, packed[0]);
        with_function(redop, [&](auto function) {
#pragma unroll
            for (int k = 1; k < batch && first + k < ranks; k++)
                combine(packed[k], function);
        });
    }

    CF_INLINE void divide(int ranks)
    {
#pragma unroll
        for (Value &sum : value) {
            if constexpr (sizeof(T) == 1 && std::is_integral_v<T>)
                sum = Value(T(sum)); // NOLINT(bugprone-signed-char-misuse): it is a number
            sum /= Value(ranks);
        }
    }

    CF_INLINE Packed finish(int redop, int ranks)
    {
        T element[count];
        Packed packed;

        if (CF_RARELY(redop == CF_AVG))
            *this = divided(*this, ranks);
#pragma unroll
        for (unsigned i = 0; i < count; i++)
            element[i] = T(value[i]);
        memcpy(&packed, static_cast<const void *>(element), sizeof packed);
        return packed;
    }

  private:
    template <typename Use> static CF_INLINE void with_function(int redop, Use use)
    {
        using Ring = typename detail::Element<T>::Ring;

        if (redop == CF_SUM || redop == CF_AVG)
            use([](Value a, Value b) { return Value(Ring(a) + Ring(b)); });
        else if (redop == CF_PROD)
            use([](Value a, Value b) { return Value(Ring(a) * Ring(b)); });
        else if (redop == CF_MIN)
            use([](Value a, Value b) { return b < a || detail::is_nan(b) ? b : a; });
        else
            use([](Value a, Value b) { return b > a || detail::is_nan(b) ? b : a; });
    }

    template <typename Function> CF_INLINE void combine(Packed packed, Function function)
    {
#pragma unroll
        for (unsigned i = 0; i < count; i++)
            value[i] = function(value[i], value_in(packed, i));
    }

    static CF_INLINE Value value_in(Packed packed, unsigned i)
    {
        if constexpr (std::is_same_v<T, __nv_bfloat16>) {
            // One instruction for either half of a word, where the conversion has two for the
            // upper.
            uint32_t word[count / 2];

            memcpy(word, &packed, sizeof packed);
            return __uint_as_float(i % 2 ? word[i / 2] & 0xffff0000 : word[i / 2] << 16);
        } else {
            T element[count];

            memcpy(static_cast<void *>(element), &packed, sizeof packed);
            return Value(element[i]);
        }
    }

    // Dividing takes more code than all else.
    static CF_COLD Accumulator divided(Accumulator total, int ranks)
    {
        total.divide(ranks);
        return total;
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
