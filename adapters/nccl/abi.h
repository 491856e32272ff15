/* The types and values that programs compiled for NCCL pass. */
#ifndef CF_NCCL_ABI_H
#define CF_NCCL_ABI_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#define NCCL_API_MAGIC 0xcafebeef
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_ABORT 1

typedef struct CUstream_st *cudaStream_t;
typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow_vidmem *ncclWindow_t;

typedef struct {
    char internal[128];
} ncclUniqueId;

typedef enum {
    ncclSuccess,
    ncclUnhandledCudaError,
    ncclSystemError,
    ncclInternalError,
    ncclInvalidArgument,
    ncclInvalidUsage,
    ncclRemoteError,
    ncclInProgress
} ncclResult_t;

typedef enum {
    ncclInt8,
    ncclUint8,
    ncclInt32,
    ncclUint32,
    ncclInt64,
    ncclUint64,
    ncclFloat16,
    ncclFloat32,
    ncclFloat64,
    ncclBfloat16,
    ncclFloat8e4m3,
    ncclFloat8e5m2,
    ncclNumTypes
} ncclDataType_t;

/* Those that a program creates are numbered from ncclNumOps. */
typedef enum {
    ncclSum,
    ncclProd,
    ncclMax,
    ncclMin,
    ncclAvg,
    ncclNumOps
} ncclRedOp_t;

typedef enum {
    ncclScalarDevice,
    ncclScalarHostImmediate
} ncclScalarResidence_t;

/* The next three grow with NCCL's releases, and end here with the last field that is used. */
typedef struct {
    size_t size;
    unsigned magic;
    unsigned version;
    int blocking;
} ncclConfig_t;

typedef struct {
    size_t size;
    unsigned magic;
    unsigned version;
    void *ignored_extensions;
    int ignored_blocks[4];
    const char *ignored_algorithms;
    int ignored_policies[2];
    uint64_t ignored_tag;
    struct CUevent_st *launchCompletionEvent;
} ncclCollConfig_t;

typedef struct {
    size_t size;
    unsigned magic;
    unsigned version;
    int rank;
    int nRanks;
    int cudaDev;
    int nvmlDev;
} ncclCommProperties_t;

typedef struct {
    int nRanks;
    int rank;
    int stride;
} ncclTeam_t;

typedef struct ncclSimInfo ncclSimInfo_t;

#endif
