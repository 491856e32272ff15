/* The programs that a build drives, and getting the parts that are missing. */
#ifndef CF_BUILDER_BUILD_TOOLS_H
#define CF_BUILDER_BUILD_TOOLS_H

#include "builder/build/request.h"
#include "builder/toolchain/cross.h"
#include "builder/toolchain/verbs.h"

struct cf_tools {
    const char *cmake; /* each is a path, or NULL if it is missing or not needed */
    const char *ninja;
    const char *rpmbuild;
    const char *fetched_rpm; /* the folder that holds rpmbuild, if that is in the cache */
    struct cf_verbs verbs;
    struct cf_cross crosses[CF_CPU_COUNT]; /* for the CPUs that host code is built for */
    size_t cross_count;
    struct cf_part *missing; /* toolkits too */
    size_t missing_count;
};

/* Looks on this machine and in the cache. */
void cf_tools_find(const struct cf_request *request, struct cf_tools *tools);

/* CMake alone, from the same places; NULL if it is missing. */
const char *cf_tools_find_cmake(const struct cf_context *context);

/* NULL if no host code is built for that CPU. */
const struct cf_cross *cf_tools_cross(const struct cf_tools *tools, const char *cpu);

/*
 * Fetches what is missing; offline, fails with a list of all of it. A sysroot that cannot be had is
 * only noted, and stays in `missing`.
 */
cf_status cf_tools_fetch(const struct cf_request *request, struct cf_tools *tools);

#endif
