/* Reading back what the compilers wrote. They do not all notice a full disk. */
#ifndef CF_BUILDER_CMAKE_CHECK_H
#define CF_BUILDER_CMAKE_CHECK_H

#include "builder/util/arena.h"

/* Whole PTX that holds a kernel. */
cf_status cf_check_ptx(struct cf_arena *arena, const char *op, const char *path);

/* A whole ELF file. One compiled from source comes with its `op`, and must hold a kernel. */
cf_status cf_check_cubin(struct cf_arena *arena, const char *op, const char *path);

/* A whole fatbin with exactly the `targets`, written as "sm_80 compute_90". */
cf_status cf_check_fatbin(struct cf_arena *arena, const char *path, const char *targets);

/* A library that holds a fatbin's very bytes. */
cf_status cf_check_embedded(struct cf_arena *arena, const char *library, const char *fatbin);

#endif
