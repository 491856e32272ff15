/* The types that have three kernels each, in the order of cf_dtype: X(name, device type). */
#ifndef CF_ALLREDUCE_TYPES_H
#define CF_ALLREDUCE_TYPES_H

#define ALLREDUCE_TYPES(X)                                                                         \
    X(i8, int8_t)                                                                                  \
    X(u8, uint8_t)                                                                                 \
    X(i32, int32_t)                                                                                \
    X(u32, uint32_t)                                                                               \
    X(i64, int64_t)                                                                                \
    X(u64, uint64_t)                                                                               \
    X(f16, __half)                                                                                 \
    X(bf16, __nv_bfloat16)                                                                         \
    X(f32, float)                                                                                  \
    X(f64, double)

#endif
