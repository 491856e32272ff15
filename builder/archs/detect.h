/* The local GPUs, as the CUDA driver names them. */
#ifndef CF_BUILDER_ARCHS_DETECT_H
#define CF_BUILDER_ARCHS_DETECT_H

#include "builder/context.h"

#define CF_GPUS_MAX 64

struct cf_gpu {
    char name[96];
    unsigned cc;
};

/* All zero means that nobody has looked yet. */
struct cf_gpus {
    bool looked;
    size_t count;
    struct cf_gpu items[CF_GPUS_MAX];
    unsigned driver_cuda; /* the newest CUDA that the driver runs (13000), or 0 */
    char why_none[512];   /* when `count` is 0: a clause such as "IGNORE_CUDA_DETECTION is set" */
};

/*
 * Looks once; later calls do nothing. The driver is loaded in a child process, so one that crashes
 * or hangs only means "no GPU". It is not loaded at all where a variable forbids detection.
 */
void cf_gpus_detect(const struct cf_context *context, struct cf_gpus *gpus);

#endif
