#ifndef COLLFORGE_REDUCE_H
#define COLLFORGE_REDUCE_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Combines the `count` elements of every rank's `send` into the root's `recv`, with the bits that
 * cf_allreduce gives. Other ranks' `recv` is ignored. In place, the root's `recv` is its `send`.
 */
cf_status cf_reduce(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                    cf_redop redop, int root, cf_memory memory, cf_stream stream);

/* The same for CF_PREMUL_SUM, with this rank's factor. */
cf_status cf_reduce_premul(cf_comm *comm, const void *send, void *recv, size_t count,
                           cf_dtype dtype, const cf_factor *factor, int root, cf_memory memory,
                           cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
