/* Finding a CUDA toolkit, and asking it what it builds. */
#ifndef CF_BUILDER_TOOLCHAIN_TOOLKIT_H
#define CF_BUILDER_TOOLCHAIN_TOOLKIT_H

#include "base/cuda_table.h"
#include "builder/context.h"

/* What is fetched where no toolkit is named or found. */
#define CF_CUDA_DEFAULT CF_CUDA(13, 0)

struct cf_toolkit {
    unsigned version;
    struct cf_target_set cubins; /* nvcc's own answer; the table's if it is not installed */

    /* NULL if it is not installed. */
    const char *nvcc;
    const char *full_version; /* "13.0.88" */
    const char *origin;       /* how it was found: "--cuda", "CUDA_HOME", "PATH", ... */
};

/*
 * `request` is "X.Y", a folder, an nvcc, or NULL for the first toolkit found. A version that is not
 * installed is no error, nor is finding none, which gives CF_CUDA_DEFAULT. Fetches nothing.
 */
cf_status cf_toolkit_find(const struct cf_context *context, const char *request,
                          struct cf_toolkit *toolkit);

/* "CUDA 13.0.88 (/usr/local/cuda/bin/nvcc, from PATH)" or "CUDA 12.9 (not installed)". */
const char *cf_toolkit_describe(struct cf_arena *arena, const struct cf_toolkit *toolkit);

#endif
