/* What MPI tells of a datatype. */
#ifndef CF_MPI_DATATYPE_H
#define CF_MPI_DATATYPE_H

#include "adapters/mpi/call.h"

/* All in bytes. */
struct cf_mpi_measure {
    MPI_Count size;
    MPI_Count extent; /* from one element to the next */
    MPI_Count first;  /* where an element's data starts */
    MPI_Count span;   /* from there to its end */
};

struct cf_mpi_measure cf_mpi_measure(MPI_Datatype type);

/* How it was made. A predefined type has only a combiner. */
struct cf_mpi_recipe {
    int combiner;
    MPI_Count *numbers; /* the constructor's arguments in its own order, whatever their C types */
    MPI_Datatype *types;
    MPI_Count type_count;
};

/* False if out of memory. A recipe is to be freed either way. */
bool cf_mpi_recipe_read(MPI_Datatype type, struct cf_mpi_recipe *recipe);
void cf_mpi_recipe_free(struct cf_mpi_recipe *recipe);

/* Data that starts at a buffer's address and runs upward: `blocks` of `block` bytes. */
struct cf_mpi_shape {
    MPI_Count block;
    MPI_Count stride; /* `block` if there is only one */
    MPI_Count blocks;
};

/* That of one element, for predefined, contiguous and vector types and their resized copies. */
bool cf_mpi_shape_of(MPI_Datatype type, struct cf_mpi_shape *shape);

/* Makes it `count` copies that are `step` bytes apart. False if those form no shape. */
bool cf_mpi_shape_repeat(struct cf_mpi_shape *shape, MPI_Count count, MPI_Count step);

#endif
