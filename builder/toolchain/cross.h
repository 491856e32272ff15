/* The C compiler and the C library that host code for one CPU is built with. */
#ifndef CF_BUILDER_TOOLCHAIN_CROSS_H
#define CF_BUILDER_TOOLCHAIN_CROSS_H

#include "builder/toolchain/cache.h"

#define CF_OLDEST_GLIBC "2.28"

enum {
    CF_CPU_COUNT = 2
};

extern const char *const cf_cpu_names[CF_CPU_COUNT];

struct cf_cross {
    const char *cpu;
    const char *own_file; /* the user's CMAKE_TOOLCHAIN_FILE, which then decides all */
    const char *compiler; /* NULL for CC, or for CMake's own choice */
    const char *sysroot;  /* NULL for the compiler's own C library */
    bool lacks_compiler;
    bool lacks_sysroot;
};

/* This machine's, as uname has it. */
const char *cf_cpu_local(struct cf_arena *arena);

/* Refuses a COLLFORGE_SYSROOT that names something else than sysroots. */
cf_status cf_sysroots_check(const struct cf_context *context);

/* Looks on this machine and in the cache. */
struct cf_cross cf_cross_find(const struct cf_context *context, const char *cpu);

struct cf_part cf_cross_compiler_part(struct cf_arena *arena, const char *cpu);
struct cf_part cf_cross_sysroot_part(struct cf_arena *arena, const char *cpu);

/* The arguments that make CMake use it, with the toolchain files of the sources in `source`. */
struct cf_strings cf_cross_definitions(struct cf_arena *arena, const struct cf_cross *cross,
                                       const char *source);

/* Its command; NULL if it is missing or the user's toolchain file names it. */
const char *cf_cross_compiler(const struct cf_cross *cross);

/* "cc against /path/to/sysroot" and the like. */
const char *cf_cross_describe(struct cf_arena *arena, const struct cf_cross *cross);

#endif
