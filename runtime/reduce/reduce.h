/* Reductions on the CPU, with the widest vectors that it has. All give the same bits. */
#ifndef CF_RUNTIME_REDUCE_REDUCE_H
#define CF_RUNTIME_REDUCE_REDUCE_H

#include <stdbool.h>
#include <stddef.h>

#include <collforge/combine.h>

static inline bool cf_is_f8(cf_dtype dtype)
{
    return dtype == CF_F8_E4M3 || dtype == CF_F8_E5M2;
}

/* cf_dtype_size of a valid type, for code that is also linked without the rest of the runtime. */
static inline size_t cf_element_size(cf_dtype dtype)
{
    if (dtype == CF_I8 || dtype == CF_U8 || cf_is_f8(dtype))
        return 1;
    if (dtype == CF_F16 || dtype == CF_BF16)
        return 2;
    return dtype == CF_I64 || dtype == CF_U64 || dtype == CF_F64 ? 8 : 4;
}

/* Arrays need only be aligned to their elements. Any thread may call it at any time. */
void cf_reduce_arrays(const cf_combine *combine);

/* The same for a cf_combine with no sources. */
void cf_copy(const cf_combine *copy);

/* A memcpy that writes past the caches, where the CPU can: it does not first read what it replaces.
 */
void cf_copy_streaming(void *to, const void *from, size_t bytes);

/* Which instructions it uses: "avx512", "avx2", "neon" or "plain". */
const char *cf_reduce_flavour(void);

#endif
