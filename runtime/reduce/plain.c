/* For any CPU: on x86_64 the compiler makes SSE2 of it. */
#include "runtime/reduce/flavour.h"

#define CF_VECTOR_BYTES 16
#include "runtime/reduce/loops.h"

/* The bits of floats. */
enum {
    F32_INFINITY = 0x7f800000,
    F32_HALF = 0x3f000000,
    F32_LEAST_NORMAL_F16 = 0x38800000,
    F32_ABOVE_F16 = 0x47800000,
    F16_INFINITY = 0x7c00,
    F16_LEAST_NORMAL = 0x0400,
    REBIAS = (127 - 15) << 23
};

CF_INLINE vector is_below(vector magnitude, int32_t limit)
{
    return (vector)((vector_i32)magnitude < limit);
}

/* By shifts, since compilers move single lanes through memory. */
CF_INLINE vector widen_u16(halves bits)
{
    vector_u64 pairs = {(uint32_t)(uint64_t)bits, (uint64_t)bits >> 32};

    return (vector)(pairs | pairs << 16) & 0xffff;
}

CF_INLINE halves narrow_u16(vector bits)
{
    vector_u64 pairs = (vector_u64)bits | (vector_u64)bits >> 16;

    return (halves)((uint32_t)pairs[0] | pairs[1] << 32);
}

/* The last place of 0.5 is worth 2^-24, as is that of a subnormal f16. */
CF_INLINE vector widen_f16(halves bits)
{
    vector wide = widen_u16(bits), magnitude = wide & 0x7fff;
    vector normal = (magnitude << 13) + REBIAS;
    vector subnormal = (vector)((vector_f32)(magnitude | F32_HALF) - 0.5f);

    normal |= ~is_below(magnitude, F16_INFINITY) & F32_INFINITY;
    return choose(is_below(magnitude, F16_LEAST_NORMAL), subnormal, normal) | (wide & 0x8000) << 16;
}

CF_INLINE halves narrow_f16(vector floats)
{
    vector magnitude = floats & 0x7fffffff;
    vector normal = (magnitude - REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
    vector subnormal = (vector)((vector_f32)magnitude + 0.5f) - F32_HALF;
    vector finite = choose(is_below(magnitude, F32_LEAST_NORMAL_F16), subnormal, normal);
    vector other = is_nan(CF_F32, floats) >> 17 | F16_INFINITY;

    return narrow_u16(choose(is_below(magnitude, F32_ABOVE_F16), finite, other) |
                      (floats >> 16 & 0x8000));
}

void cf_reduce_plain(const cf_combine *combine)
{
    reduce_any(combine);
}
