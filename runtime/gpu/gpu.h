/* One rank's GPU: its context, and a stream and pinned memory for the runtime's own use. */
#ifndef CF_RUNTIME_GPU_H
#define CF_RUNTIME_GPU_H

#include <collforge/channel.h>

#include "runtime/gpu/driver.h"
#include "runtime/wait.h"

struct cf_pinned {
    cf_report report;
    uint64_t epoch_sample; /* a copy of the device's epoch, to tell a long queue from a stuck one */
    uint64_t groups_sample;
    /* Copies of the mailboxes' signatures, for a blocking call to see what it is facing. */
    uint64_t signatures[2][CF_MAX_RANKS][2 * CF_FIELDS];
    cf_pair_end pair_end; /* the same for a send or a receive */
};

struct cf_gpu {
    CUdevice device;
    CUcontext context;
    bool retained; /* `context` is the primary one, and we hold a reference */
    char name[96];
    CUuuid uuid;
    char bus_id[16]; /* as the driver writes it: 0000:1A:00.0 */
    unsigned cc;
    unsigned multiprocessors;
    bool reads_pageable;   /* kernels can use memory that CUDA has never heard of */
    bool reads_registered; /* and registered host memory at the host's own address */
    CUstream stream;
    struct cf_pinned *pinned; /* at the same address on the GPU */
};

/* What cf_gpu_leave puts back. */
struct cf_visit {
    CUcontext context;
    CUstreamCaptureMode capture_mode;
};

/* Fills in what is known of `gpu->device` without a context. */
cf_status cf_gpu_describe(struct cf_gpu *gpu);

/* `device` may be CF_DEVICE_AUTO. On success, pair it with cf_gpu_release. */
cf_status cf_gpu_select(struct cf_gpu *gpu, int device, int local_rank);
/* The same for the GPU and context of another, which may then be released first. */
cf_status cf_gpu_select_as(struct cf_gpu *gpu, const struct cf_gpu *other);
void cf_gpu_release(struct cf_gpu *gpu);

/*
 * Makes the context current, and keeps our driver calls from spoiling a capture that another
 * thread has open. Every use of the driver after cf_gpu_select lies between these two. They do
 * nothing for a rank that has no GPU.
 */
struct cf_visit cf_gpu_enter(const struct cf_gpu *gpu);
void cf_gpu_leave(const struct cf_gpu *gpu, struct cf_visit visit);

/*
 * Zeroed host memory at the same address on the GPU. Where the GPU allows, it stays mapped when the
 * program resets the context, since our threads go on using it.
 */
cf_status cf_gpu_pin(const struct cf_gpu *gpu, size_t bytes, void **memory);
void cf_gpu_unpin(const struct cf_gpu *gpu, void *memory, size_t bytes);

/* Creates the stream and the pinned memory. cf_gpu_close undoes as much as was done. */
cf_status cf_gpu_open(struct cf_gpu *gpu);
void cf_gpu_close(struct cf_gpu *gpu);

/* Waits for the runtime's own stream. */
cf_status cf_gpu_finish(const struct cf_gpu *gpu, const struct cf_patience *patience);

#endif
