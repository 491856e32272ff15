/* The MPI that --mpi names. CMake finds its files; this is what must be known before building. */
#ifndef CF_BUILDER_TOOLCHAIN_MPI_H
#define CF_BUILDER_TOOLCHAIN_MPI_H

#include "builder/util/arena.h"

struct cf_mpi {
    const char *compiler; /* absolute; NULL without --mpi */
    const char *flavour;  /* "openmpi" or "mpich" */
    const char *cpu;
};

/* `name` is one program: a path, or a name on PATH. */
cf_status cf_mpi_find(struct cf_arena *arena, const char *name, struct cf_mpi *mpi);

#endif
