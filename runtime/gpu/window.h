/* The scratch of each rank of a node, mapped side by side, so that kernels find a peer's by
 * arithmetic. */
#ifndef CF_RUNTIME_WINDOW_H
#define CF_RUNTIME_WINDOW_H

#include "runtime/bootstrap/bootstrap.h"
#include "runtime/gpu/gpu.h"

struct cf_window {
    CUdeviceptr base;
    size_t stride;
    int ranks;
    unsigned mapped; /* a bit per rank */
};

static inline CUdeviceptr cf_window_of(const struct cf_window *window, int local_rank)
{
    return window->base + (size_t)local_rank * window->stride;
}

/* The address of a field of a rank's cf_scratch. */
#define CF_WINDOW_FIELD(window, rank, field)                                                       \
    (cf_window_of(window, rank) + offsetof(cf_scratch, field))

/* What the size of this GPU's scratch must be a multiple of, or 0 if it cannot share any. */
cf_status cf_window_granularity(const struct cf_gpu *gpu, size_t *granularity);

/*
 * Collective over the node. Each scratch has `stride` bytes, the first `zeroed` of them zeros.
 * CF_ERROR_UNSUPPORTED means that some GPU cannot map another. On failure the window is closed.
 */
cf_status cf_window_open(struct cf_window *window, struct cf_bootstrap *bootstrap,
                         const struct cf_gpu *gpu, size_t stride, size_t zeroed);
void cf_window_close(struct cf_window *window);

#endif
