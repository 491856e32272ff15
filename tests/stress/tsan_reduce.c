/* Tells ThreadSanitizer what the vector loops touch, which spares compiling them a second time. */
#include "runtime/reduce/reduce.h"

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
void __tsan_read_range(void *address, long size);
void __tsan_write_range(void *address, long size);
void __real_cf_reduce_arrays(const cf_combine *combine);

void __wrap_cf_reduce_arrays(const cf_combine *combine)
{
    for (int i = 0; i < combine->sources; i++)
        __tsan_read_range(i == combine->own_index ? (char *)combine->own
                                                  : (char *)combine->first + i * combine->stride,
                          (long)(combine->count * cf_element_size(combine->from_type)));
    __tsan_write_range(combine->to, (long)(combine->count * cf_element_size(combine->to_type)));
    __real_cf_reduce_arrays(combine);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
