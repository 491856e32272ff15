#include "runtime/reduce/flavour.h"

#if defined(__aarch64__)

#include <arm_neon.h>

#define CF_VECTOR_BYTES 16
#include "runtime/reduce/loops.h"

CF_INLINE vector widen_u16(halves bits)
{
    return (vector)vmovl_u16((uint16x4_t)bits);
}

CF_INLINE halves narrow_u16(vector bits)
{
    return (halves)vmovn_u32((uint32x4_t)bits);
}

CF_INLINE vector widen_f16(halves bits)
{
    return (vector)vcvt_f32_f16(vreinterpret_f16_u16((uint16x4_t)bits));
}

CF_INLINE halves narrow_f16(vector floats)
{
    return (halves)vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)floats));
}

void cf_reduce_neon(const cf_combine *combine)
{
    reduce_any(combine);
}

#endif
