/* A collective call as the program made it. */
#ifndef CF_MPI_CALL_H
#define CF_MPI_CALL_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

enum cf_mpi_kind {
    CF_MPI_ALLREDUCE,
    CF_MPI_SCATTER,
    CF_MPI_GATHER
};

struct cf_mpi_buffer {
    void *address;
    MPI_Datatype type;
    MPI_Count count; /* of each part, unless they are uneven */
    bool uneven;
    bool large; /* the arrays are of MPI_Count and MPI_Aint, not of int */
    const void *counts;
    const void *displacements;
    int parts; /* 0 where MPI ignores the buffer; all of the above may then be garbage */
};

struct cf_mpi_call {
    const char *name;
    /* Makes the call in MPI, with these addresses for the buffers'. */
    int (*pass)(const struct cf_mpi_call *call, const void *send, void *recv);
    enum cf_mpi_kind kind;
    MPI_Comm comm;
    struct cf_mpi_buffer send;
    struct cf_mpi_buffer recv;
    int root;
    MPI_Op op;
};

/* Both in elements of the buffer's type. */
struct cf_mpi_part {
    MPI_Count first;
    MPI_Count count;
};

static inline struct cf_mpi_part cf_mpi_part_of(const struct cf_mpi_buffer *buffer, int index)
{
    if (!buffer->uneven)
        return (struct cf_mpi_part){index * buffer->count, buffer->count};
    if (buffer->large)
        return (struct cf_mpi_part){((const MPI_Aint *)buffer->displacements)[index],
                                    ((const MPI_Count *)buffer->counts)[index]};
    return (struct cf_mpi_part){((const int *)buffer->displacements)[index],
                                ((const int *)buffer->counts)[index]};
}

/* MPI_BOTTOM is NULL, to which C adds nothing. */
static inline void *cf_mpi_offset(const void *address, MPI_Count bytes)
{
    return (void *)((uintptr_t)address + (uintptr_t)bytes);
}

enum cf_mpi_content {
    CF_MPI_NOTHING,
    CF_MPI_DATA,
    CF_MPI_INVALID /* MPI has the words for it */
};

enum cf_mpi_content cf_mpi_content_of(const struct cf_mpi_buffer *buffer);

/* Has Collforge or MPI make the call, the same one on all ranks. Returns MPI's error code. */
int cf_mpi_route(struct cf_mpi_call *call);

#endif
