/* Every rank's scratch, mapped side by side, so that kernels find a peer's by arithmetic. */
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

/* The address of a field of a rank's cf_scratch. */
#define CF_WINDOW_FIELD(window, rank, field)                                                       \
    ((window)->base + (size_t)(rank) * (window)->stride + offsetof(cf_scratch, field))

/* What the size of this GPU's scratch must be a multiple of. */
cf_status cf_window_granularity(const struct cf_gpu *gpu, size_t *granularity);

/* Collective. Each scratch has `stride` bytes. cf_window_close undoes as much as was done. */
cf_status cf_window_open(struct cf_window *window, struct cf_bootstrap *bootstrap,
                         const struct cf_gpu *gpu, size_t stride);
void cf_window_close(struct cf_window *window);

#endif
