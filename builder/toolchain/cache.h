/* Fetched parts, each in its own folder of the cache, and fetching them by conda or pip. */
#ifndef CF_BUILDER_TOOLCHAIN_CACHE_H
#define CF_BUILDER_TOOLCHAIN_CACHE_H

#include "builder/context.h"

struct cf_part {
    const char *name;   /* its folder in the cache: "cuda-12.9" */
    const char *title;  /* for people: "CUDA 12.9" */
    const char *conda;  /* conda-forge packages, with spaces between */
    const char *pip;    /* a requirement, or NULL where no wheel has it */
    const char *remedy; /* how to get it without Collforge */
    bool optional;      /* a build goes on without it */
};

const char *cf_cache_cuda_name(struct cf_arena *arena, unsigned version);
struct cf_part cf_cache_cuda_part(struct cf_arena *arena, unsigned version);

/* The folder of a part whose fetch came to its end, or NULL. */
const char *cf_cache_find(const struct cf_context *context, const char *name);

/* Says what it is about to fetch, then does. Two processes may fetch at once. */
cf_status cf_cache_fetch(const struct cf_context *context, const struct cf_part *part);

#endif
