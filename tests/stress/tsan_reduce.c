/* Tells ThreadSanitizer what the vector loops touch, which spares compiling them a second time. */
#include "runtime/reduce/reduce.h"

static size_t size_of(uint8_t type)
{
    static const uint8_t sizes[] = {
        [CF_I8] = 1,  [CF_U8] = 1,  [CF_I32] = 4,  [CF_U32] = 4, [CF_I64] = 8,
        [CF_U64] = 8, [CF_F16] = 2, [CF_BF16] = 2, [CF_F32] = 4, [CF_F64] = 8};

    return sizes[type];
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
void __tsan_read_range(void *address, long size);
void __tsan_write_range(void *address, long size);
void __real_cf_reduce(const cf_combine *combine);

void __wrap_cf_reduce(const cf_combine *combine)
{
    for (int i = 0; i < combine->sources; i++)
        __tsan_read_range(i == combine->own_index ? (char *)combine->own
                                                  : (char *)combine->first + i * combine->stride,
                          (long)(combine->count * size_of(combine->from_type)));
    __tsan_write_range(combine->to, (long)(combine->count * size_of(combine->to_type)));
    __real_cf_reduce(combine);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
