#ifndef COLLFORGE_GATHER_H
#define COLLFORGE_GATHER_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The `count` elements in rank r's `send` become the r-th part of the root's `recv`. Other ranks'
 * `recv` is ignored. In place, the root's `send` is its own part of `recv`.
 */
cf_status cf_gather(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                    int root, cf_memory memory, cf_stream stream);

/*
 * The same where rank r's part is counts[r] elements, from element displacements[r] of the root's
 * `recv`. Those two arrays are in host memory, are read before this returns, and are ignored on
 * other ranks. Each rank's `count` must be what the root has for it, and may be 0. Parts must not
 * overlap, and the gaps are left as they are.
 */
cf_status cf_gatherv(cf_comm *comm, const void *send, size_t count, void *recv,
                     const size_t *counts, const size_t *displacements, cf_dtype dtype, int root,
                     cf_memory memory, cf_stream stream);

/* Both again, for buffers that are strided blocks. NULL strides mean a contiguous buffer. */
cf_status cf_gather_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                            void *recv, const cf_strides *recv_strides, size_t count,
                            cf_dtype dtype, int root, cf_memory memory, cf_stream stream);
cf_status cf_gatherv_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                             size_t count, void *recv, const cf_strides *recv_strides,
                             const size_t *counts, const size_t *displacements, cf_dtype dtype,
                             int root, cf_memory memory, cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
