/*
 * Transfers between two ranks. The n-th send to a peer meets that peer's n-th receive from this
 * rank, and does not end before then. The two must have the same count, type and kind of memory, or
 * both get CF_ERROR_MISMATCH and nothing moves. No other rank takes part.
 */
#ifndef COLLFORGE_SENDRECV_H
#define COLLFORGE_SENDRECV_H

#include <collforge/comm.h>
#include <collforge/transfer.h>

#ifdef __cplusplus
extern "C" {
#endif

cf_status cf_send(cf_comm *comm, const void *send, size_t count, cf_dtype dtype, int peer,
                  cf_memory memory, cf_stream stream);

cf_status cf_recv(cf_comm *comm, void *recv, size_t count, cf_dtype dtype, int peer,
                  cf_memory memory, cf_stream stream);

/*
 * A group: one call whose transfers progress together, so that ranks may send to each other. Those
 * of one peer and direction keep their order. A send to this rank itself needs its receive in the
 * same group. What a receive writes, no other transfer of the group may touch.
 *
 * If this rank cannot take one of them it refuses all, and each peer hears why. A group holds up to
 * 4096 transfers, or four for each rank if that is more. The array is read before this returns.
 */
cf_status cf_sendrecv(cf_comm *comm, const cf_transfer *transfers, size_t count, cf_memory memory,
                      cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
