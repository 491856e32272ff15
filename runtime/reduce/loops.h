/* The loops of every flavour. Define CF_VECTOR_BYTES first, and what vector.h asks for after. */
#ifndef CF_RUNTIME_REDUCE_LOOPS_H
#define CF_RUNTIME_REDUCE_LOOPS_H

#include <string.h>

#include <collforge/combine.h>

#include "runtime/reduce/vector.h"

/*
 * A block is the totals that stay in registers while the sources go by. Prefetchers follow only so
 * many streams, so many sources are taken a group at a time over one tile, whose totals wait in the
 * first-level cache.
 */
enum {
    BLOCK_VECTORS = 4,
    TILE_VECTORS = 8192 / CF_VECTOR_BYTES,
    GROUP_SOURCES = 8
};

/* How much one step takes. */
typedef enum width {
    ONE_ELEMENT,
    ONE_VECTOR,
    ONE_BLOCK
} width;

CF_INLINE size_t size_of(cf_dtype type)
{
    if (type == CF_I8 || type == CF_U8)
        return 1;
    if (type == CF_F16 || type == CF_BF16)
        return 2;
    return type == CF_I64 || type == CF_U64 || type == CF_F64 ? 8 : 4;
}

CF_INLINE size_t lanes_of(cf_dtype type)
{
    return CF_VECTOR_BYTES / (size_of(type) == 2 ? sizeof(float) : size_of(type));
}

CF_INLINE vector load(cf_dtype type, width width, uintptr_t array, size_t at)
{
    const void *from = (const void *)(array + at * size_of(type));
    uint64_t element = 0;
    vector whole;
    halves half;

    if (width == ONE_ELEMENT) {
        memcpy(&element, from, size_of(type));
        whole = (vector)(vector_u64){element};
        if (type == CF_F16)
            return widen_f16((halves){(uint16_t)element});
        return type == CF_BF16 ? whole << 16 : whole;
    }
    if (size_of(type) == 2) {
        memcpy(&half, from, sizeof half);
        return type == CF_F16 ? widen_f16(half) : widen_u16(half) << 16;
    }
    memcpy(&whole, from, sizeof whole);
    return whole;
}

CF_INLINE void store(cf_dtype type, width width, void *array, size_t at, vector total)
{
    char *to = (char *)array + at * size_of(type);

    if (size_of(type) == 2) {
        halves half = type == CF_F16 ? narrow_f16(canonical(type, total)) : narrow_bf16(total);
        uint16_t element = half[0];

        if (width == ONE_ELEMENT)
            memcpy(to, &element, sizeof element);
        else
            memcpy(to, &half, sizeof half);
    } else {
        vector whole = canonical(type, total);
        uint64_t element = ((vector_u64)whole)[0];

        if (width == ONE_ELEMENT)
            memcpy(to, &element, size_of(type));
        else
            memcpy(to, &whole, sizeof whole);
    }
}

/* An integer, since `first` need not point at anything if `own` stands in for it. */
CF_INLINE uintptr_t source_of(const cf_combine *job, int source)
{
    uintptr_t strided = (uintptr_t)job->first + (uintptr_t)source * (uintptr_t)job->stride;

    return source == job->own_index ? (uintptr_t)job->own : strided;
}

CF_INLINE size_t vectors_in(width width)
{
    return width == ONE_BLOCK ? BLOCK_VECTORS : 1;
}

/* Repeats the statement for each vector of a step, with its number in `k`. */
#define FOR_VECTORS(k, width)                                                                      \
    _Pragma("GCC unroll 4") for (size_t k = 0, end_ = vectors_in(width); (k) < end_; (k)++)

CF_INLINE void finish(const cf_combine *job, cf_dtype type, cf_redop redop, width width, size_t at,
                      vector *total)
{
    size_t lanes = lanes_of(type);

    if (redop == CF_SUM && job->redop == CF_AVG && job->divisor > 1) {
        FOR_VECTORS (k, width)
            total[k] = divide(type, total[k], job->divisor);
    }
    if (type == CF_F32 && job->to_type == CF_F16) {
        FOR_VECTORS (k, width)
            store(CF_F16, width, job->to, at + k * lanes, total[k]);
    } else if (type == CF_F32 && job->to_type == CF_BF16) {
        FOR_VECTORS (k, width)
            store(CF_BF16, width, job->to, at + k * lanes, total[k]);
    } else if (size_of(type) == 2 && job->to_type == CF_F32) {
        FOR_VECTORS (k, width)
            store(CF_F32, width, job->to, at + k * lanes, total[k]);
    } else {
        FOR_VECTORS (k, width)
            store(type, width, job->to, at + k * lanes, total[k]);
    }
}

CF_INLINE void start(const cf_combine *job, cf_dtype type, width width, size_t at, vector *total)
{
    uintptr_t array = source_of(job, 0);

    FOR_VECTORS (k, width)
        total[k] = load(type, width, array, at + k * lanes_of(type));
}

CF_INLINE void take(const cf_combine *job, cf_dtype type, cf_redop redop, width width, size_t at,
                    int begin, int end, vector *total)
{
    for (int source = begin; source < end; source++) {
        uintptr_t array = source_of(job, source);

        FOR_VECTORS (k, width)
            total[k] =
                apply(type, redop, total[k], load(type, width, array, at + k * lanes_of(type)));
    }
}

/* One element or one vector, from all sources. */
CF_INLINE void reduce_narrow(const cf_combine *job, cf_dtype type, cf_redop redop, width width,
                             size_t at)
{
    vector total;

    start(job, type, width, at, &total);
    take(job, type, redop, width, at, 1, job->sources, &total);
    finish(job, type, redop, width, at, &total);
}

/* The group of sources from `begin`, over the whole blocks from `at` to `stop`. */
CF_INLINE void reduce_group(const cf_combine *job, cf_dtype type, cf_redop redop, size_t at,
                            size_t stop, int begin, vector *waiting)
{
    bool is_last = job->sources - begin <= GROUP_SOURCES;
    int end = is_last ? job->sources : begin + GROUP_SOURCES;

    for (; at < stop; at += BLOCK_VECTORS * lanes_of(type), waiting += BLOCK_VECTORS) {
        vector total[BLOCK_VECTORS];

        if (begin == 0) {
            start(job, type, ONE_BLOCK, at, total);
        } else {
            FOR_VECTORS (k, ONE_BLOCK)
                total[k] = waiting[k];
        }
        take(job, type, redop, ONE_BLOCK, at, begin == 0 ? 1 : begin, end, total);
        if (is_last) {
            finish(job, type, redop, ONE_BLOCK, at, total);
        } else {
            FOR_VECTORS (k, ONE_BLOCK)
                waiting[k] = total[k];
        }
    }
}

/*
 * A copy for each type and reduction is slow to compile and takes minutes to instrument, so
 * sanitizers and the tests of the build get one for all.
 */
#if defined(__SANITIZE_ADDRESS__) || defined(CF_ONE_REDUCTION_LOOP)
#define SPECIALISED static __attribute__((noinline))
#else
#define SPECIALISED CF_INLINE
#endif

SPECIALISED void reduce_array(const cf_combine *job, cf_dtype type, cf_redop redop, vector *waiting)
{
    size_t lanes = lanes_of(type), tile = TILE_VECTORS * lanes, at = 0;
    size_t in_blocks = job->count - job->count % (BLOCK_VECTORS * lanes);

    while (at < in_blocks) {
        size_t stop = in_blocks - at < tile ? in_blocks : at + tile;

        for (int begin = 0; begin < job->sources; begin += GROUP_SOURCES)
            reduce_group(job, type, redop, at, stop, begin, waiting);
        at = stop;
    }
    for (; job->count - at >= lanes; at += lanes)
        reduce_narrow(job, type, redop, ONE_VECTOR, at);
    for (; at < job->count; at++)
        reduce_narrow(job, type, redop, ONE_ELEMENT, at);
}

CF_INLINE void reduce_type(const cf_combine *combine, cf_dtype type)
{
    cf_combine job = *combine; /* a copy, which the compiler knows that no store changes */
    vector waiting[TILE_VECTORS];

    if (job.redop == CF_PROD)
        reduce_array(&job, type, CF_PROD, waiting);
    else if (job.redop == CF_MIN)
        reduce_array(&job, type, CF_MIN, waiting);
    else if (job.redop == CF_MAX)
        reduce_array(&job, type, CF_MAX, waiting);
    else
        reduce_array(&job, type, CF_SUM, waiting);
}

#define DEFINE_LOOP(type)                                                                          \
    static void reduce_##type(const cf_combine *combine)                                           \
    {                                                                                              \
        reduce_type(combine, CF_##type);                                                           \
    }

DEFINE_LOOP(I8)
DEFINE_LOOP(U8)
DEFINE_LOOP(I32)
DEFINE_LOOP(U32)
DEFINE_LOOP(I64)
DEFINE_LOOP(U64)
DEFINE_LOOP(F16)
DEFINE_LOOP(BF16)
DEFINE_LOOP(F32)
DEFINE_LOOP(F64)

CF_INLINE void reduce_any(const cf_combine *combine)
{
    static void (*const loops[])(const cf_combine *) = {
        [CF_I8] = reduce_I8,   [CF_U8] = reduce_U8,     [CF_I32] = reduce_I32,
        [CF_U32] = reduce_U32, [CF_I64] = reduce_I64,   [CF_U64] = reduce_U64,
        [CF_F16] = reduce_F16, [CF_BF16] = reduce_BF16, [CF_F32] = reduce_F32,
        [CF_F64] = reduce_F64,
    };

    loops[combine->from_type](combine);
}

#endif
