/* An MPI call in Collforge's terms. */
#ifndef CF_MPI_ORDER_H
#define CF_MPI_ORDER_H

#include "adapters/mpi/link.h"

struct cf_mpi_side {
    void *address;
    cf_strides strides; /* in bytes */
};

struct cf_mpi_order {
    const struct cf_mpi_call *call;
    const char *obstacle; /* why this rank cannot give it to Collforge, or NULL */
    bool on_host;         /* neither is set on a rank with nothing to move */
    bool on_gpu;
    CUcontext context;

    struct cf_mpi_side send;
    struct cf_mpi_side recv;
    size_t count; /* scatter and gather count bytes, since ranks may differ in their types */
    cf_dtype dtype;
    cf_redop redop;
    size_t *counts;
    size_t *displacements;
};

void cf_mpi_order_make(const struct cf_mpi_call *call, struct cf_mpi_link *link,
                       struct cf_mpi_order *order);

cf_status cf_mpi_order_submit(const struct cf_mpi_order *order, cf_comm *comm, cf_memory memory,
                              cf_stream stream);

#endif
