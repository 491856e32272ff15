#ifndef COLLFORGE_BROADCAST_H
#define COLLFORGE_BROADCAST_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Copies the `count` elements of the root's `send` into every rank's `recv`, the root's too. Other
 * ranks' `send` is ignored. In place, the root's `recv` is its `send`.
 */
cf_status cf_broadcast(cf_comm *comm, const void *send, void *recv, size_t count, cf_dtype dtype,
                       int root, cf_memory memory, cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
