/* Without cuda.h, whose macros rename functions by toolkit. Handles are plain numbers. */
#include "tests/runtime/fake_cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/runtime/fake_relay.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter) */

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_CONTEXT = 201,
    NOT_READY = 600,
    INVALID_DEVICE = 101,
    RELAY_KERNEL = 2,
    DEPOSIT_KERNEL = 3
};
enum {
    MULTIPROCESSOR_COUNT = 16,
    CC_MAJOR = 75,
    CC_MINOR = 76
};

struct fake_cuda fake_cuda = {.cc = 90, .version = 13000, .gpus = 1, .multiprocessors = 8};

static _Thread_local uintptr_t context; /* the GPU's number plus 1 */
static _Thread_local struct fake_launch last_launch;

const struct fake_launch *fake_last_launch(void)
{
    return &last_launch;
}

__attribute__((constructor)) static void read_environment(void)
{
    const char *cc = getenv("CF_TEST_CC");
    const char *multiprocessors = getenv("CF_TEST_MULTIPROCESSORS");

    fake_cuda.isolated = getenv("CF_TEST_ISOLATED") != NULL;
    if (multiprocessors)
        fake_cuda.multiprocessors = (int)strtol(multiprocessors, NULL, 10);
    if (cc)
        fake_cuda.cc = (int)strtol(cc, NULL, 10);
}

static int fails(void)
{
    return atomic_load(&fake_cuda.fail_in) > 0 && atomic_fetch_sub(&fake_cuda.fail_in, 1) == 1;
}

/* Each defines a function that does its last argument and succeeds, unless it is to fail. */
#define DOES(name, parameters, ...)                                                                \
    int name parameters                                                                            \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return 0;                                                                                  \
    }
#define TRIES(name, parameters, ...)                                                               \
    DOES(name, parameters, if (fails()) return OUT_OF_MEMORY; __VA_ARGS__)
#define CREATES(name, parameters, ...)                                                             \
    TRIES(name, parameters, fake_cuda.live++; fake_cuda.created++; __VA_ARGS__)
#define DESTROYS(name, parameters, ...) DOES(name, parameters, fake_cuda.live--; __VA_ARGS__)

static int attribute(int which)
{
    if (which == MULTIPROCESSOR_COUNT)
        return fake_cuda.multiprocessors;
    if (which == CC_MAJOR)
        return fake_cuda.cc / 10;
    return which == CC_MINOR ? fake_cuda.cc % 10 : 0;
}

static uint64_t new_memory(size_t size)
{
    int fd = memfd_create("fake", MFD_CLOEXEC);

    if (fd < 0 || ftruncate(fd, (off_t)size) != 0)
        abort();
    return (uint64_t)fd;
}

static void *map(void *at, size_t size, int fd)
{
    void *mapped =
        mmap(at, size, fd < 0 ? PROT_NONE : PROT_READ | PROT_WRITE,
             (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (at ? MAP_FIXED : 0), fd, 0);

    if (mapped == MAP_FAILED)
        abort();
    return mapped;
}

struct config {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared;
    uintptr_t stream;
    void *attributes;
    unsigned attribute_count;
};

/* clang-format off */
TRIES(cuInit, (unsigned flags), (void)0)
DOES(cuDriverGetVersion, (int *version), *version = fake_cuda.version)
DOES(cuGetErrorString, (int error, const char **text), *text = "pretend failure")
DOES(cuGetErrorName, (int error, const char **text), *text = "PRETEND_FAILURE")
TRIES(cuDeviceGetCount, (int *count), *count = fake_cuda.gpus)
TRIES(cuDeviceGet, (int *device, int ordinal), *device = ordinal)
TRIES(cuDeviceGetName, (char *name, int size, int device), snprintf(name, (size_t)size, "Fake GPU"))
TRIES(cuDeviceGetUuid_v2, (char *uuid, int device), memset(uuid, device, 16))
TRIES(cuDeviceGetPCIBusId, (char *id, int size, int device),
      snprintf(id, (size_t)size, "0000:%02X:00.0", 0x1a + device))
DOES(cuDeviceGetAttribute, (int *value, int which, int device), *value = attribute(which))

CREATES(cuDevicePrimaryCtxRetain, (uintptr_t *made, int device), *made = (uintptr_t)device + 1)
DESTROYS(cuDevicePrimaryCtxRelease_v2, (int device), (void)0)
DOES(cuCtxGetCurrent, (uintptr_t *current), *current = context)
DOES(cuCtxSetCurrent, (uintptr_t current), context = current)
DOES(cuCtxGetId, (uintptr_t handle, unsigned long long *id), *id = handle + fake_cuda.resets * 100ULL)
DOES(cuCtxGetDevice, (int *device), if (!context) return INVALID_CONTEXT; *device = (int)context - 1)
DOES(cuThreadExchangeStreamCaptureMode, (int *mode), (void)0)

TRIES(cuModuleLoadData, (uintptr_t *module, const void *image), fake_cuda.loads++; *module = 1)
TRIES(cuModuleGetFunction, (uintptr_t *kernel, uintptr_t module, const char *name),
      *kernel = strstr(name, "_deposit") ? DEPOSIT_KERNEL : strstr(name, "_relay") ? RELAY_KERNEL : 1)
TRIES(cuOccupancyMaxActiveBlocksPerMultiprocessor,
      (int *blocks, uintptr_t kernel, int threads, size_t shared), *blocks = 1)
TRIES(cuLaunchKernel,
      (uintptr_t kernel, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned threads_y,
       unsigned threads_z, unsigned shared, uintptr_t stream, void **parameters, void **extra),
      fake_cuda.launches++;
      if (kernel == RELAY_KERNEL) fake_relay_launch(parameters[0], x);
      else if (kernel == DEPOSIT_KERNEL) fake_relay_deposit(parameters[0]);
      else last_launch = (struct fake_launch){*(const cf_launch *)parameters[0], x, threads, false})
DOES(cuFuncGetAttribute, (int *value, int which, uintptr_t kernel),
     *value = fake_cuda.code_cc ? fake_cuda.code_cc : fake_cuda.cc)
DOES(cuLaunchKernelEx, (const struct config *config, uintptr_t kernel, void **parameters, void **extra),
     int result = cuLaunchKernel(kernel, config->grid[0], 1, 1, config->block[0], 1, 1, 0,
                                 config->stream, parameters, extra);
     last_launch.overlaps = config->attribute_count > 0;
     if (result != 0) return result)

CREATES(cuStreamCreate, (uintptr_t *stream, unsigned flags), *stream = 100)
DESTROYS(cuStreamDestroy_v2, (uintptr_t stream), (void)0)
TRIES(cuStreamQuery, (uintptr_t stream), fake_cuda.waits++; if (fake_relay_is_busy()) return NOT_READY)
DOES(cuStreamSynchronize, (uintptr_t stream), fake_cuda.waits++; fake_relay_finish())
DOES(cuStreamGetId, (uintptr_t stream, unsigned long long *id), *id = stream)
DOES(cuStreamWaitEvent, (uintptr_t stream, uintptr_t event, unsigned f), fake_cuda.stream_waits++)
DOES(cuStreamGetCaptureInfo_v2, (uintptr_t stream, int *state), *state = 0)
CREATES(cuEventCreate, (uintptr_t *event, unsigned flags), *event = 1)
DESTROYS(cuEventDestroy_v2, (uintptr_t event), (void)0)
DOES(cuEventRecord, (uintptr_t event, uintptr_t stream), (void)0)
DOES(cuEventQuery, (uintptr_t event), fake_cuda.waits++;
     if (fake_cuda.stuck || fake_relay_is_busy()) return NOT_READY)
DOES(cuEventElapsedTime, (float *milliseconds), *milliseconds = 1)

CREATES(cuMemAlloc_v2, (void **memory, size_t size), *memory = calloc(1, size))
DESTROYS(cuMemFree_v2, (void *memory), free(memory))
CREATES(cuMemHostAlloc, (void **memory, size_t size, unsigned flags), *memory = malloc(size))
DESTROYS(cuMemFreeHost, (void *memory), free(memory))
CREATES(cuMemHostRegister_v2, (void *memory, size_t size, unsigned flags), (void)0)
DESTROYS(cuMemHostUnregister, (void *memory), (void)0)
TRIES(cuMemHostGetDevicePointer_v2, (uintptr_t *address, uintptr_t memory),
      *address = memory | FAKE_PINNED_TAG)
DOES(cuPointerSetAttribute, (const void *value, int which, uintptr_t at), (void)0)
TRIES(cuMemsetD8Async, (void *to, unsigned char byte, size_t size),
      fake_relay_finish(); memset(to, byte, size))
TRIES(cuMemcpyAsync, (void *to, const void *from, size_t size),
      fake_relay_finish(); memcpy(to, from, size))
TRIES(cuMemcpyHtoDAsync_v2, (void *to, const void *from, size_t size),
      fake_relay_finish(); usleep(fake_cuda.copy_us); memcpy(to, from, size))
TRIES(cuMemcpyDtoHAsync_v2, (void *to, const void *from, size_t size),
      fake_relay_finish(); memcpy(to, from, size))
/* Addresses in the first megabyte stand for memory that CUDA does not know. */
DOES(cuPointerGetAttribute, (unsigned *value, int which, uintptr_t at),
     if (at < 1 << 20) return INVALID_VALUE; *value = 0)

TRIES(cuMemGetAllocationGranularity, (size_t *granularity), *granularity = 2 << 20)
CREATES(cuMemCreate, (uint64_t *handle, size_t size), *handle = new_memory(size))
DESTROYS(cuMemRelease, (uint64_t handle), close((int)handle))
TRIES(cuMemExportToShareableHandle, (int *fd, uint64_t handle), *fd = dup((int)handle))
TRIES(cuMemImportFromShareableHandle, (uint64_t *handle, intptr_t fd),
      if (fake_cuda.isolated) return INVALID_DEVICE;
      fake_cuda.live++; fake_cuda.created++; *handle = (uint64_t)dup((int)fd))
CREATES(cuMemAddressReserve, (void **at, size_t size), *at = map(NULL, size, -1))
DESTROYS(cuMemAddressFree, (void *at, size_t size), munmap(at, size))
CREATES(cuMemMap, (void *at, size_t size, size_t offset, uint64_t handle), map(at, size, (int)handle))
DESTROYS(cuMemUnmap, (void *at, size_t size), map(at, size, -1))
TRIES(cuMemSetAccess, (void *at), (void)0)

#define LACKS(name) int name(void) { return INVALID_VALUE; }
LACKS(cuCtxEnablePeerAccess)
LACKS(cuGraphAddDependencies)
LACKS(cuGraphAddEventRecordNode)
LACKS(cuGraphDestroy)
LACKS(cuGraphExecDestroy)
LACKS(cuGraphInstantiateWithFlags)
LACKS(cuGraphLaunch)
LACKS(cuGraphRemoveDependencies)
LACKS(cuIpcCloseMemHandle)
LACKS(cuIpcGetMemHandle)
LACKS(cuIpcOpenMemHandle_v2)
LACKS(cuMemGetAddressRange_v2)
LACKS(cuMemGetHandleForAddressRange)
LACKS(cuMemRetainAllocationHandle)
LACKS(cuStreamBeginCapture_v2)
LACKS(cuStreamEndCapture)
LACKS(cuStreamUpdateCaptureDependencies)
/* clang-format on */

/* NOLINTEND(misc-unused-parameters, readability-non-const-parameter) */
