#ifndef CF_MPI_STAGE_H
#define CF_MPI_STAGE_H

#include "adapters/mpi/call.h"

/* Makes the call in MPI, on host copies of the buffers that hold GPU memory. Involves no vote. */
int cf_mpi_pass(const struct cf_mpi_call *call);

#endif
