/* Reductions on the CPU, with the widest vectors that it has. All give the same bits. */
#ifndef CF_RUNTIME_REDUCE_REDUCE_H
#define CF_RUNTIME_REDUCE_REDUCE_H

#include <collforge/combine.h>

/* Arrays need only be aligned to their elements. Any thread may call it at any time. */
void cf_reduce(const cf_combine *combine);

/* The same for a cf_combine with no sources. */
void cf_copy(const cf_combine *copy);

/* Which instructions it uses: "avx512", "avx2", "neon" or "plain". */
const char *cf_reduce_flavour(void);

#endif
