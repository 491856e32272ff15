#include <string.h>

#include <collforge/op.h>

#include "base/text.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [CF_I8] = {"i8", 1},   [CF_U8] = {"u8", 1},          [CF_I32] = {"i32", 4},
    [CF_U32] = {"u32", 4}, [CF_I64] = {"i64", 8},        [CF_U64] = {"u64", 8},
    [CF_F16] = {"f16", 2}, [CF_BF16] = {"bf16", 2},      [CF_F32] = {"f32", 4},
    [CF_F64] = {"f64", 8}, [CF_F8_E4M3] = {"f8e4m3", 1}, [CF_F8_E5M2] = {"f8e5m2", 1},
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
        [CF_SUM] = "sum", [CF_PROD] = "prod", [CF_MIN] = "min",
        [CF_MAX] = "max", [CF_AVG] = "avg",   [CF_PREMUL_SUM] = "premul",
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

static const char *fault_of(const cf_factor *factor)
{
    if (!factor)
        return "the factor is NULL";
    if (factor->size < offsetof(cf_factor, memory) + sizeof factor->memory)
        return "set the factor's size to sizeof(cf_factor)";
    if (factor->memory != CF_MEMORY_HOST && factor->memory != CF_MEMORY_GPU)
        return "the factor's memory is no cf_memory";
    return factor->value ? NULL : "the factor's value is NULL";
}

void cf_call_set_factor(cf_call *call, const cf_factor *factor)
{
    const char *fault = fault_of(factor);

    call->redop = CF_PREMUL_SUM;
    call->factor = 0;
    if (fault) {
        call->refusal = call->refusal ? call->refusal : fault;
        return;
    }
    call->factor_memory = (int)factor->memory;
    if (factor->memory == CF_MEMORY_GPU)
        call->factor = (uintptr_t)factor->value;
    else
        memcpy(&call->factor, factor->value, cf_dtype_size(call->dtype));
}
