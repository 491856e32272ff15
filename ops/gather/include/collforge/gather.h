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

#ifdef __cplusplus
}
#endif

#endif
