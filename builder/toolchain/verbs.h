/* rdma-core's headers, which are all that the IB variant needs of it to build. */
#ifndef CF_BUILDER_TOOLCHAIN_VERBS_H
#define CF_BUILDER_TOOLCHAIN_VERBS_H

#include "builder/toolchain/cache.h"

#define CF_VERBS_HEADER "infiniband/verbs.h"
#define CF_VERBS_OLDEST "rdma-core 28"

extern const struct cf_part cf_verbs_part;

struct cf_verbs {
    const char *folder;  /* the absolute folder that holds CF_VERBS_HEADER, or NULL */
    const char *too_old; /* the first header that was passed over for its age, or NULL */
};

/* Looks where CMake and the C compiler do, then in the cache. */
struct cf_verbs cf_verbs_find(const struct cf_context *context);

#endif
