#ifndef COLLFORGE_SCATTER_H
#define COLLFORGE_SCATTER_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The root's `send` holds `count` elements for each rank, and rank r gets the r-th part in `recv`.
 * Other ranks' `send` is ignored. In place, the root's `recv` is its own part of `send`.
 */
cf_status cf_scatter(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                     int root, cf_memory memory, cf_stream stream);

/*
 * The same where rank r's part is counts[r] elements, from element displacements[r] of the root's
 * `send`. Those two arrays are in host memory, are read before this returns, and are ignored on
 * other ranks. Each rank's `count` must be what the root has for it, and may be 0. Parts may
 * overlap.
 */
cf_status cf_scatterv(cf_comm *comm, const void *send, const size_t *counts,
                      const size_t *displacements, void *recv, size_t count, cf_dtype dtype,
                      int root, cf_memory memory, cf_stream stream);

/* Both again, for buffers that are strided blocks. NULL strides mean a contiguous buffer. */
cf_status cf_scatter_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                             void *recv, const cf_strides *recv_strides, size_t count,
                             cf_dtype dtype, int root, cf_memory memory, cf_stream stream);
cf_status cf_scatterv_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                              const size_t *counts, const size_t *displacements, void *recv,
                              const cf_strides *recv_strides, size_t count, cf_dtype dtype,
                              int root, cf_memory memory, cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
