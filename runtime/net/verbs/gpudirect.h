/* Slots in GPU memory, which the adapter reads and writes itself. */
#ifndef CF_RUNTIME_NET_VERBS_GPUDIRECT_H
#define CF_RUNTIME_NET_VERBS_GPUDIRECT_H

#include "runtime/net/network.h"
#include "runtime/net/verbs/adapter.h"

/* The id of the work requests that test the memory. Their completions mean nothing afterwards. */
#define CF_IB_TEST_ID UINT64_MAX

struct cf_ib_direct {
    uint64_t allocation; /* a CUdeviceptr */
    char *slots;         /* within it. Not for the CPU. */
    size_t bytes;
    const char *method;
    struct ibv_mr *mr;
    struct cf_ib_queue loopback; /* connected to itself */
    void *sink;                  /* a host page, for what flushes read */
    struct ibv_mr *sink_mr;
};

/* Registers `slots` through DMA-BUF, or else nvidia_peermem, and sets `mr` and `method`. */
cf_status cf_ib_direct_register(struct cf_ib_direct *direct, struct ibv_pd *pd,
                                const struct cf_gpu *gpu, const char *sysfs);

/*
 * Moves the links' slots of CF_SPACE_GPU into GPU memory, once a pattern has gone both ways. On
 * failure nothing has changed but the host slots' contents. No link may be connected yet.
 */
cf_status cf_ib_direct_open(struct cf_ib_direct *direct, struct cf_network *network,
                            const struct cf_ib_adapter *adapter, const struct ibv_mr *pool_mr,
                            const struct cf_gpu *gpu, const struct cf_patience *patience);

/* Takes a zeroed one too. */
void cf_ib_direct_close(struct cf_ib_direct *direct);

/*
 * Starts a read of `slot`. A read cannot overtake the adapter's earlier writes on PCIe, so once it
 * completes they are in the GPU's memory. Calls no CUDA function.
 */
bool cf_ib_direct_flush(const struct cf_ib_direct *direct, const char *slot, uint64_t id);

#endif
