/* Reaching a buffer that another rank allocated, by whichever means its kind of memory allows. */
#ifndef CF_RUNTIME_SHARE_H
#define CF_RUNTIME_SHARE_H

#include "runtime/communicator.h"

enum cf_share_kind {
    CF_SHARE_NONE,   /* there is no buffer */
    CF_SHARE_DIRECT, /* by its own address; all that pools and managed memory allow */
    CF_SHARE_IPC,    /* from cuMemAlloc */
    CF_SHARE_VMM     /* from cuMemCreate, as a file descriptor */
};

struct cf_shared_buffer {
    uint64_t kind;
    CUdeviceptr address;
    CUdeviceptr allocation;
    uint64_t allocation_size;
    CUipcMemHandle ipc;
};

struct cf_mapping {
    enum cf_share_kind kind;
    CUdeviceptr allocation;
    size_t size;
};

/* Describes one of this rank's buffers. `fd` is set to a descriptor to send with it, or -1. */
cf_status cf_share_offer(const void *buffer, size_t bytes, struct cf_shared_buffer *offer, int *fd);

/* Returns the buffer's address on this rank, or 0 if it is out of reach. */
CUdeviceptr cf_share_map(const cf_comm *comm, int owner, const struct cf_shared_buffer *offer,
                         int fd, struct cf_mapping *mapping);

void cf_share_unmap(const struct cf_mapping *mapping);

#endif
