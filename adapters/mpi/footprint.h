/* Which bytes a buffer of any datatype consists of, in no particular order. */
#ifndef CF_MPI_FOOTPRINT_H
#define CF_MPI_FOOTPRINT_H

#include <stddef.h>

#include "adapters/mpi/call.h"

/* `rows` of `bytes` each, `stride` apart, from `offset` bytes after the buffer's address. */
struct cf_mpi_patch {
    MPI_Count offset;
    MPI_Count bytes;
    MPI_Count stride; /* more than `bytes`, unless there is only one row */
    MPI_Count rows;
};

struct cf_mpi_footprint {
    struct cf_mpi_patch *patches; /* the caller frees them */
    size_t count;
    size_t capacity;
    const char *failure; /* or NULL if it is complete */
};

/* For a buffer that holds data. */
struct cf_mpi_footprint cf_mpi_footprint_of(const struct cf_mpi_buffer *buffer);

static inline MPI_Count cf_mpi_patch_span(const struct cf_mpi_patch *patch)
{
    return (patch->rows - 1) * patch->stride + patch->bytes;
}

#endif
