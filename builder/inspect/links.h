/* What host code asks of the machine that it runs on. */
#ifndef CF_BUILDER_INSPECT_LINKS_H
#define CF_BUILDER_INSPECT_LINKS_H

#include "builder/inspect/binary.h"
#include "builder/inspect/elf.h"

/* Sets the binary's CPU, glibc, soname and needed libraries. */
cf_status cf_links_read(struct cf_arena *arena, const struct cf_elf *elf, struct cf_binary *binary);

/* Whether a library of that name comes with NVIDIA's driver. */
bool cf_library_is_driver(const char *name);

/* Either may be NULL. */
const char *cf_version_newer(const char *a, const char *b);

/* Whether it is one of NVIDIA's that pick their kernels for the GPU at run time. NULL is not. */
bool cf_library_chooses_by_gpu(const char *soname);

#endif
