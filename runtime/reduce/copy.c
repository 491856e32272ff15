#include <string.h>

#include "runtime/reduce/reduce.h"

/* Inlined with each common size, so that a block is one load and one store. */
static inline void copy_blocks(const cf_combine *copy, size_t block)
{
    size_t to_step = copy->strided == CF_STRIDED_TO ? (size_t)copy->stride : block;
    size_t from_step = copy->strided == CF_STRIDED_TO ? block : (size_t)copy->stride;
    size_t blocks = copy->count / block;
    char *to = copy->to;
    const char *from = copy->first;

    for (size_t i = 0; i < blocks; i++)
        memcpy(to + i * to_step, from + i * from_step, block);
}

void cf_copy(const cf_combine *copy)
{
    if (!copy->strided)
        memcpy(copy->to, copy->first, copy->count);
    else if (copy->block == 2)
        copy_blocks(copy, 2);
    else if (copy->block == 4)
        copy_blocks(copy, 4);
    else if (copy->block == 8)
        copy_blocks(copy, 8);
    else
        copy_blocks(copy, copy->block);
}

#if defined(__x86_64__)

#include <emmintrin.h>

enum {
    LINE = 64,
    /* Below this, waiting for the stores to drain costs more than they save. */
    STREAM_MIN = 4096,
    AHEAD = 2048
};

void cf_copy_streaming(void *to, const void *from, size_t bytes)
{
    size_t at = -(uintptr_t)to % LINE;
    const char *source = from;
    char *target = to;

    if (bytes < STREAM_MIN) {
        memcpy(to, from, bytes);
        return;
    }
    memcpy(to, from, at);
    for (; bytes - at >= LINE; at += LINE) {
        if (bytes - at > AHEAD)
            __builtin_prefetch(source + at + AHEAD, 0, 2);
#pragma GCC unroll 4
        for (size_t i = 0; i < LINE; i += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(target + at + i),
                             _mm_loadu_si128((const __m128i *)(source + at + i)));
    }
    memcpy(target + at, source + at, bytes - at);
    _mm_sfence();
}

#else

void cf_copy_streaming(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

#endif
