#ifndef COLLFORGE_REDUCE_SCATTER_H
#define COLLFORGE_REDUCE_SCATTER_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Every rank's `send` holds `count` elements for each rank. Rank r's `recv` gets the r-th parts of
 * all, combined with the bits that cf_allreduce gives. In place, a rank's `recv` is its own part of
 * `send`, and the other parts stay as they are.
 */
cf_status cf_reduce_scatter(cf_comm *comm, const void *send, void *recv, size_t count,
                            cf_dtype dtype, cf_redop redop, cf_memory memory, cf_stream stream);

/* The same for CF_PREMUL_SUM, with this rank's factor. */
cf_status cf_reduce_scatter_premul(cf_comm *comm, const void *send, void *recv, size_t count,
                                   cf_dtype dtype, const cf_factor *factor, cf_memory memory,
                                   cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
