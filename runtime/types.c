#include <collforge/op.h>

#include "base/text.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [CF_I8] = {"i8", 1},   [CF_U8] = {"u8", 1},   [CF_I32] = {"i32", 4}, [CF_U32] = {"u32", 4},
    [CF_I64] = {"i64", 8}, [CF_U64] = {"u64", 8}, [CF_F16] = {"f16", 2}, [CF_BF16] = {"bf16", 2},
    [CF_F32] = {"f32", 4}, [CF_F64] = {"f64", 8},
};

size_t cf_dtype_size(cf_dtype dtype)
{
    return (size_t)dtype < CF_COUNT_OF(dtypes) ? dtypes[dtype].size : 0;
}

const char *cf_dtype_name(cf_dtype dtype)
{
    return (size_t)dtype < CF_COUNT_OF(dtypes) ? dtypes[dtype].name : NULL;
}

const char *cf_redop_name(cf_redop redop)
{
    static const char *const names[] = {
        [CF_SUM] = "sum", [CF_PROD] = "prod", [CF_MIN] = "min", [CF_MAX] = "max", [CF_AVG] = "avg",
    };

    return (size_t)redop < CF_COUNT_OF(names) ? names[redop] : NULL;
}

size_t cf_bytes(size_t parts, size_t count, cf_dtype dtype)
{
    size_t bytes;

    if (__builtin_mul_overflow(parts, count, &bytes) ||
        __builtin_mul_overflow(bytes, cf_dtype_size(dtype), &bytes))
        return SIZE_MAX;
    return bytes;
}
