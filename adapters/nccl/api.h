/* The functions that work. unsupported.c has the rest. */
#ifndef CF_NCCL_API_H
#define CF_NCCL_API_H

#include "adapters/nccl/abi.h"

/* The code is in pncclX, and ncclX is a weak name for it, so that a profiler can come between. */
#define CF_NCCL_DECLARE(name, ...) ncclResult_t name(__VA_ARGS__), p##name(__VA_ARGS__)
#define CF_NCCL_EXPORT(name)                                                                       \
    extern __typeof__(p##name)(name) __attribute__((weak, alias("p" #name)))

#define CF_NCCL_DECLARE_COLLECTIVE(name, ...)                                                      \
    CF_NCCL_DECLARE(name, const void *send, void *recv, size_t count, ncclDataType_t type,         \
                    __VA_ARGS__);                                                                  \
    CF_NCCL_DECLARE(name##Config, const void *send, void *recv, size_t count, ncclDataType_t type, \
                    __VA_ARGS__, const ncclCollConfig_t *config)

const char *ncclGetErrorString(ncclResult_t result), *pncclGetErrorString(ncclResult_t result);
const char *ncclGetLastError(ncclComm_t comm), *pncclGetLastError(ncclComm_t comm);
CF_NCCL_DECLARE(ncclGetVersion, int *version);

CF_NCCL_DECLARE(ncclGetUniqueId, ncclUniqueId *id);
CF_NCCL_DECLARE(ncclCommInitRank, ncclComm_t *made, int ranks, ncclUniqueId id, int rank);
CF_NCCL_DECLARE(ncclCommInitRankConfig, ncclComm_t *made, int ranks, ncclUniqueId id, int rank,
                ncclConfig_t *config);
CF_NCCL_DECLARE(ncclCommInitRankScalable, ncclComm_t *made, int ranks, int rank, int id_count,
                ncclUniqueId *ids, ncclConfig_t *config);
CF_NCCL_DECLARE(ncclCommInitAll, ncclComm_t *made, int ranks, const int *devices);
CF_NCCL_DECLARE(ncclCommSplit, ncclComm_t comm, int color, int key, ncclComm_t *made,
                ncclConfig_t *config);
CF_NCCL_DECLARE(ncclCommShrink, ncclComm_t comm, int *excluded, int count, ncclComm_t *made,
                ncclConfig_t *config, int flags);
CF_NCCL_DECLARE(ncclCommGetUniqueId, ncclComm_t comm, ncclUniqueId *id);
CF_NCCL_DECLARE(ncclCommGrow, ncclComm_t comm, int ranks, const ncclUniqueId *id, int rank,
                ncclComm_t *made, ncclConfig_t *config);

CF_NCCL_DECLARE(ncclCommFinalize, ncclComm_t comm);
CF_NCCL_DECLARE(ncclCommDestroy, ncclComm_t comm);
CF_NCCL_DECLARE(ncclCommAbort, ncclComm_t comm);
CF_NCCL_DECLARE(ncclCommRevoke, ncclComm_t comm, int flags);

CF_NCCL_DECLARE(ncclCommGetAsyncError, ncclComm_t comm, ncclResult_t *error);
CF_NCCL_DECLARE(ncclCommCount, ncclComm_t comm, int *ranks);
CF_NCCL_DECLARE(ncclCommUserRank, ncclComm_t comm, int *rank);
CF_NCCL_DECLARE(ncclCommCuDevice, ncclComm_t comm, int *device);
CF_NCCL_DECLARE(ncclCommQueryProperties, ncclComm_t comm, ncclCommProperties_t *properties);

CF_NCCL_DECLARE(ncclMemAlloc, void **memory, size_t bytes);
CF_NCCL_DECLARE(ncclMemFree, void *memory);
CF_NCCL_DECLARE(ncclCommRegister, ncclComm_t comm, void *buffer, size_t bytes, void **handle);
CF_NCCL_DECLARE(ncclCommDeregister, ncclComm_t comm, void *handle);
CF_NCCL_DECLARE(ncclCommWindowRegister, ncclComm_t comm, void *buffer, size_t bytes,
                ncclWindow_t *window, int flags);
CF_NCCL_DECLARE(ncclCommWindowDeregister, ncclComm_t comm, ncclWindow_t window);
CF_NCCL_DECLARE(ncclWinGetUserPtr, ncclComm_t comm, ncclWindow_t window, void **buffer);

CF_NCCL_DECLARE(ncclRedOpCreatePreMulSum, ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                ncclScalarResidence_t residence, ncclComm_t comm);
CF_NCCL_DECLARE(ncclRedOpDestroy, ncclRedOp_t op, ncclComm_t comm);

CF_NCCL_DECLARE_COLLECTIVE(ncclAllReduce, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE_COLLECTIVE(ncclReduceScatter, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE_COLLECTIVE(ncclReduce, ncclRedOp_t op, int root, ncclComm_t comm,
                           cudaStream_t stream);
CF_NCCL_DECLARE_COLLECTIVE(ncclBroadcast, int root, ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE_COLLECTIVE(ncclGather, int root, ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE_COLLECTIVE(ncclScatter, int root, ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE_COLLECTIVE(ncclAllGather, ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE_COLLECTIVE(ncclAlltoAll, ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE(ncclBcast, void *buffer, size_t count, ncclDataType_t type, int root,
                ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE(ncclSend, const void *send, size_t count, ncclDataType_t type, int peer,
                ncclComm_t comm, cudaStream_t stream);
CF_NCCL_DECLARE(ncclRecv, void *recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                cudaStream_t stream);

CF_NCCL_DECLARE(ncclGroupStart, void);
CF_NCCL_DECLARE(ncclGroupEnd, void);
CF_NCCL_DECLARE(ncclGroupSimulateEnd, ncclSimInfo_t *info);

#endif
