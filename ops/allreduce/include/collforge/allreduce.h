#ifndef COLLFORGE_ALLREDUCE_H
#define COLLFORGE_ALLREDUCE_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Combines the `count` elements of every rank's `send` into every rank's `recv`, with the same bits
 * everywhere. In place, `recv` is `send`.
 */
cf_status cf_allreduce(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                       cf_redop redop, cf_memory memory, cf_stream stream);

/* The same for the sum of each rank's `send` times that rank's factor. */
cf_status cf_allreduce_premul(cf_comm *comm, const void *send, void *recv, size_t count,
                              cf_dtype dtype, const cf_factor *factor, cf_memory memory,
                              cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
