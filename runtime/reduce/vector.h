/*
 * Arithmetic on vectors of CF_VECTOR_BYTES, in the vector extensions of GCC and Clang, which need
 * no vectoriser. Types and reductions are constants wherever these functions are inlined.
 */
#ifndef CF_RUNTIME_REDUCE_VECTOR_H
#define CF_RUNTIME_REDUCE_VECTOR_H

#include <stdbool.h>
#include <stdint.h>

#include <collforge/types.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "reductions need exact arithmetic: add -fno-fast-math"
#endif

#define CF_INLINE static inline __attribute__((always_inline))

/* Any lanes, as bits. Casts between these types keep the bits. */
typedef uint32_t vector __attribute__((vector_size(CF_VECTOR_BYTES)));
typedef int8_t vector_i8 __attribute__((vector_size(CF_VECTOR_BYTES)));
typedef uint8_t vector_u8 __attribute__((vector_size(CF_VECTOR_BYTES)));
typedef int32_t vector_i32 __attribute__((vector_size(CF_VECTOR_BYTES)));
typedef int64_t vector_i64 __attribute__((vector_size(CF_VECTOR_BYTES)));
typedef uint64_t vector_u64 __attribute__((vector_size(CF_VECTOR_BYTES)));
typedef float vector_f32 __attribute__((vector_size(CF_VECTOR_BYTES)));
typedef double vector_f64 __attribute__((vector_size(CF_VECTOR_BYTES)));

/* The 16-bit elements that widen to one vector. */
typedef uint16_t halves __attribute__((vector_size(CF_VECTOR_BYTES / 2)));

/* Each flavour defines these. narrow_u16 is given nothing above 0xffff. */
CF_INLINE vector widen_u16(halves bits);
CF_INLINE halves narrow_u16(vector bits);
CF_INLINE vector widen_f16(halves bits);
CF_INLINE halves narrow_f16(vector floats);

CF_INLINE vector choose(vector mask, vector if_set, vector if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

CF_INLINE vector add(cf_dtype type, vector a, vector b)
{
    switch (type) {
    case CF_I8:
    case CF_U8:
        return (vector)((vector_u8)a + (vector_u8)b);
    case CF_I32:
    case CF_U32:
        return a + b;
    case CF_I64:
    case CF_U64:
        return (vector)((vector_u64)a + (vector_u64)b);
    case CF_F64:
        return (vector)((vector_f64)a + (vector_f64)b);
    default:
        return (vector)((vector_f32)a + (vector_f32)b);
    }
}

CF_INLINE vector multiply(cf_dtype type, vector a, vector b)
{
    switch (type) {
    case CF_I8:
    case CF_U8:
        return (vector)((vector_u8)a * (vector_u8)b);
    case CF_I32:
    case CF_U32:
        return a * b;
    case CF_I64:
    case CF_U64:
        return (vector)((vector_u64)a * (vector_u64)b);
    case CF_F64:
        return (vector)((vector_f64)a * (vector_f64)b);
    default:
        return (vector)((vector_f32)a * (vector_f32)b);
    }
}

CF_INLINE vector is_less(cf_dtype type, vector a, vector b)
{
    switch (type) {
    case CF_I8:
        return (vector)((vector_i8)a < (vector_i8)b);
    case CF_U8:
        return (vector)((vector_u8)a < (vector_u8)b);
    case CF_I32:
        return (vector)((vector_i32)a < (vector_i32)b);
    case CF_U32:
        return (vector)(a < b);
    case CF_I64:
        return (vector)((vector_i64)a < (vector_i64)b);
    case CF_U64:
        return (vector)((vector_u64)a < (vector_u64)b);
    case CF_F64:
        return (vector)((vector_f64)a < (vector_f64)b);
    default:
        return (vector)((vector_f32)a < (vector_f32)b);
    }
}

CF_INLINE vector is_nan(cf_dtype type, vector a)
{
    /* NOLINTBEGIN(misc-redundant-expression): true of NaN alone */
    if (type == CF_F64)
        return (vector)((vector_f64)a != (vector_f64)a);
    if (type == CF_F32 || type == CF_F16 || type == CF_BF16)
        return (vector)((vector_f32)a != (vector_f32)a);
    /* NOLINTEND(misc-redundant-expression) */
    return (vector){0};
}

/* A lane with all bits set is a NaN, and no later lane is less or greater than it. */
CF_INLINE vector apply(cf_dtype type, cf_redop redop, vector total, vector next)
{
    switch (redop) {
    case CF_PROD:
        return multiply(type, total, next);
    case CF_MIN:
        return choose(is_less(type, next, total), next, total) | is_nan(type, next);
    case CF_MAX:
        return choose(is_less(type, total, next), next, total) | is_nan(type, next);
    default:
        return add(type, total, next);
    }
}

/* No CPU divides vectors of integers. For bytes, a reciprocal of 16 bits is exact. */
CF_INLINE vector divide_bytes(vector bytes, uint32_t divisor)
{
    uint32_t reciprocal = divisor > UINT8_MAX ? 0 : 0xffff / divisor + 1;
    vector quotients = {0};

#pragma GCC unroll 4
    for (int shift = 0; shift < 32; shift += 8)
        quotients |= (bytes >> shift & 0xff) * reciprocal >> 16 << shift;
    return quotients;
}

CF_INLINE vector negate_bytes(vector mask, vector bytes)
{
    return (vector)((vector_u8)(bytes ^ mask) - (vector_u8)mask);
}

/* Not inlined: it comes to one instruction for each lane. */
static __attribute__((noinline)) vector divide_integers(cf_dtype type, vector a, int32_t divisor)
{
    vector negative = is_less(CF_I8, a, (vector){0});

    switch (type) {
    case CF_I8:
        return negate_bytes(negative, divide_bytes(negate_bytes(negative, a), (uint32_t)divisor));
    case CF_U8:
        return divide_bytes(a, (uint32_t)divisor);
    case CF_I32:
        return (vector)((vector_i32)a / divisor);
    case CF_U32:
        return a / (uint32_t)divisor;
    case CF_I64:
        return (vector)((vector_i64)a / (int64_t)divisor);
    default:
        return (vector)((vector_u64)a / (uint64_t)divisor);
    }
}

CF_INLINE vector divide(cf_dtype type, vector a, int32_t divisor)
{
    if (type == CF_F64)
        return (vector)((vector_f64)a / (double)divisor);
    if (type == CF_F32 || type == CF_F16 || type == CF_BF16)
        return (vector)((vector_f32)a / (float)divisor);
    return divide_integers(type, a, divisor);
}

/* Gives every NaN all bits but the sign. */
CF_INLINE vector canonical(cf_dtype type, vector a)
{
    vector nan = is_nan(type, a);

    return (a | nan) ^ (type == CF_F64 ? (vector)((vector_u64)nan << 63) : nan << 31);
}

CF_INLINE halves narrow_bf16(vector floats)
{
    vector nan = is_nan(CF_F32, floats);
    vector rounded = floats + 0x7fff + (floats >> 16 & 1);

    return narrow_u16(choose(nan, nan >> 1, rounded) >> 16);
}

#endif
