#ifndef COLLFORGE_ALLGATHER_H
#define COLLFORGE_ALLGATHER_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Every rank's `recv` gets `count` elements from each rank, of which the r-th part is rank r's
 * `send`. In place, a rank's `send` is its own part of `recv`.
 */
cf_status cf_allgather(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                       cf_memory memory, cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
