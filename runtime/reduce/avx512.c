#include "runtime/reduce/flavour.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define CF_VECTOR_BYTES 64
#include "runtime/reduce/loops.h"

CF_INLINE vector widen_u16(halves bits)
{
    return (vector)_mm512_cvtepu16_epi32((__m256i)bits);
}

CF_INLINE halves narrow_u16(vector bits)
{
    return (halves)_mm512_cvtepi32_epi16((__m512i)bits);
}

CF_INLINE vector widen_f16(halves bits)
{
    return (vector)_mm512_cvtph_ps((__m256i)bits);
}

CF_INLINE halves narrow_f16(vector floats)
{
    return (halves)_mm512_maskz_cvtps_ph(0xffff, (__m512)floats, _MM_FROUND_TO_NEAREST_INT);
}

void cf_reduce_avx512(const cf_combine *combine)
{
    reduce_any(combine);
}

#endif
