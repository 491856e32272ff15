/* The C++ compiler that nvcc preprocesses with, and the toolkit's parts that only nvcc can name. */
#ifndef CF_BUILDER_TOOLCHAIN_HOST_H
#define CF_BUILDER_TOOLCHAIN_HOST_H

#include "builder/toolchain/toolkit.h"

struct cf_host {
    const char *compiler; /* its path */
    const char *family;   /* "GCC" or "Clang" */
    const char *version;  /* "12.2.0" */
    unsigned major;

    const char *include_dir; /* holds cuda.h */
    const char *fatbinary;
    const char *identity; /* text that changes whenever either compiler or nvcc's variables do */
};

/*
 * For an installed toolkit. A compiler that is too new for it is CF_ERROR_UNSUPPORTED with the way
 * out, unless none was named and an older g++-N is on PATH.
 */
cf_status cf_host_find(struct cf_arena *arena, const struct cf_toolkit *toolkit,
                       struct cf_host *host);

/* Text that changes with CPATH and its kin, and with where the links in them lead. */
const char *cf_include_variables(struct cf_arena *arena);

#endif
