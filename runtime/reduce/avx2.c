#include "runtime/reduce/flavour.h"

#if defined(__x86_64__)

#include <immintrin.h>

#define CF_VECTOR_BYTES 32
#include "runtime/reduce/loops.h"

CF_INLINE vector widen_u16(halves bits)
{
    return (vector)_mm256_cvtepu16_epi32((__m128i)bits);
}

CF_INLINE halves narrow_u16(vector bits)
{
    return (halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)bits),
                                    _mm256_extracti128_si256((__m256i)bits, 1));
}

CF_INLINE vector widen_f16(halves bits)
{
    return (vector)_mm256_cvtph_ps((__m128i)bits);
}

CF_INLINE halves narrow_f16(vector floats)
{
    return (halves)_mm256_cvtps_ph((__m256)floats, _MM_FROUND_TO_NEAREST_INT);
}

void cf_reduce_avx2(const cf_combine *combine)
{
    reduce_any(combine);
}

#endif
