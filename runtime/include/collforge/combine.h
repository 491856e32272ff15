/* One step of a reduction, as the CPU and the relay kernel both take it. */
#ifndef COLLFORGE_COMBINE_H
#define COLLFORGE_COMBINE_H

#include <stdint.h>

#include <collforge/types.h>

#define CF_STRIDED_FROM 1
#define CF_STRIDED_TO 2

/*
 * Combines `sources` arrays of `count` elements, from first to last, by the rules of cf_redop.
 * Source i is at first + i * stride, except that source `own_index` is at `own`.
 *
 * The two types are equal, or one is an 8- or 16-bit float and the other CF_F32, in which such
 * floats travel until they are rounded. `to` may be one of the sources if their types are equal.
 * Every NaN is written with all bits set but the sign, so that all processors give the same bits.
 *
 * CF_PREMUL_SUM multiplies `own` by `factor`, rounding to from_type, and takes the other sources as
 * they are.
 *
 * With no sources, it copies `count` bytes from `first`. One end may then be whole blocks, `stride`
 * bytes apart.
 */
typedef struct cf_combine {
    void *to;
    const void *first;
    int64_t stride;
    const void *own;
    uint64_t count;
    int32_t sources;
    int32_t own_index; /* -1 for none */
    int32_t divisor;   /* CF_AVG divides by it: the number of ranks in the last step, else 1 */
    uint8_t to_type;   /* a cf_dtype */
    uint8_t from_type;
    uint8_t redop;
    uint8_t strided; /* which end of a copy is, or 0 */
    union {
        uint64_t block;
        uint64_t factor; /* an element of from_type, in the low bytes */
    };
} cf_combine;

#endif
