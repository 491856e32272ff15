/* The vocabulary of collective calls. Values are fixed for good; later releases may add more. */
#ifndef COLLFORGE_TYPES_H
#define COLLFORGE_TYPES_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum cf_dtype {
    CF_I8 = 0,
    CF_U8 = 1,
    CF_I32 = 2,
    CF_U32 = 3,
    CF_I64 = 4,
    CF_U64 = 5,
    CF_F16 = 6,
    CF_BF16 = 7,
    CF_F32 = 8,
    CF_F64 = 9
} cf_dtype;

/*
 * Ranks are combined in rank order within a node, and nodes in one fixed tree. Integers wrap.
 * 16-bit floats are combined as 32-bit floats and rounded once. CF_MIN and CF_MAX give NaN if any
 * rank has one. CF_AVG divides the sum by the number of ranks, for integers toward zero.
 */
typedef enum cf_redop {
    CF_SUM = 0,
    CF_PROD = 1,
    CF_MIN = 2,
    CF_MAX = 3,
    CF_AVG = 4
} cf_redop;

typedef enum cf_memory {
    CF_MEMORY_HOST = 1,
    CF_MEMORY_GPU = 2
} cf_memory;

/*
 * A buffer as blocks of `block` elements, each `stride` elements after the last. Counts and
 * displacements run through the blocks as if they lay end to end, and the gaps are not touched.
 * Each rank chooses its own. Later releases add fields at the end, with 0 as the default.
 */
typedef struct cf_strides {
    size_t size; /* sizeof(cf_strides) */
    size_t block;
    size_t stride; /* at least `block` */
} cf_strides;

/* clang-format off */
#define CF_STRIDES(block, stride) {sizeof(cf_strides), block, stride}
/* clang-format on */

/* The same type as CUstream and cudaStream_t. */
typedef struct CUstream_st *cf_stream;

/* Bytes per element, or 0 for an unknown type. */
size_t cf_dtype_size(cf_dtype dtype);

/* "f32", "sum" and so on, or NULL for an unknown value. */
const char *cf_dtype_name(cf_dtype dtype);
const char *cf_redop_name(cf_redop redop);

#ifdef __cplusplus
}
#endif

#endif
