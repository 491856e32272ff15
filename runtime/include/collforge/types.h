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
    CF_F64 = 9,
    CF_F8_E4M3 = 10, /* as __nv_fp8_e4m3: up to 448, and no infinity */
    CF_F8_E5M2 = 11  /* as __nv_fp8_e5m2: up to 57344 */
} cf_dtype;

/*
 * Ranks are combined in rank order within a node, and nodes in one fixed tree. Integers wrap.
 * 8- and 16-bit floats are combined as 32-bit floats and rounded once. An 8-bit result saturates:
 * what is beyond the greatest finite value, infinity too, becomes that value. CF_MIN and CF_MAX
 * give NaN if any rank has one. CF_AVG divides the sum by the number of ranks, for integers toward
 * zero.
 */
typedef enum cf_redop {
    CF_SUM = 0,
    CF_PROD = 1,
    CF_MIN = 2,
    CF_MAX = 3,
    CF_AVG = 4,
    CF_PREMUL_SUM = 5 /* what the functions that take a cf_factor do; the others refuse it */
} cf_redop;

typedef enum cf_memory {
    CF_MEMORY_HOST = 1,
    CF_MEMORY_GPU = 2
} cf_memory;

/*
 * For a pre-multiplied sum: each rank multiplies its input by a factor of its own, rounding to the
 * call's type, and the products are summed. A value in host memory is read before the function
 * returns. One in GPU memory, for calls on GPU memory, is read when the call runs, so a graph sees
 * changes; it must not lie in the output. Later releases add fields at the end, with 0 as the
 * default.
 */
typedef struct cf_factor {
    size_t size;       /* sizeof(cf_factor) */
    const void *value; /* one element of the call's type */
    cf_memory memory;
} cf_factor;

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
#define CF_FACTOR(value, memory) {sizeof(cf_factor), value, memory}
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
