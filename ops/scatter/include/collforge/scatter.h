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

#ifdef __cplusplus
}
#endif

#endif
