#ifndef COLLFORGE_ALLREDUCE_RMSNORM_H
#define COLLFORGE_ALLREDUCE_RMSNORM_H

#include <collforge/comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Sums the ranks' `rows` x `width` matrices, and normalises each row x of the sum:
 *
 *     recv = x / sqrt(mean(x * x) + epsilon) * weight
 *
 * All buffers are bf16 in GPU memory, aligned to 16 bytes, and `weight` has `width` elements.
 * `width` is a multiple of 8, up to 8192 on 8 ranks or fewer. In place, `recv` is `send`.
 */
cf_status cf_allreduce_rmsnorm(cf_comm *comm, const void *send, void *recv, const void *weight,
                               size_t rows, size_t width, float epsilon, cf_stream stream);

#ifdef __cplusplus
}
#endif

#endif
