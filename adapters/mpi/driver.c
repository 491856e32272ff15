#include "adapters/mpi/driver.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "adapters/mpi/report.h"

enum {
    DEVICES_MAX = 256
};

struct cf_mpi_driver cf_mpi_cu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool loaded;
static atomic_ullong loads_seen;

static bool resolve(void *library)
{
    static const char *const symbols[] = {CF_MPI_DRIVER_FUNCTIONS(CF_DRIVER_SYMBOL) NULL};
    const char *missing = cf_driver_table_fill(&cf_mpi_cu, library, symbols);

    if (missing)
        cf_mpi_log(CF_MPI_WARN,
                   "all buffers count as host memory, as libcuda lacks %s: Collforge needs NVIDIA "
                   "driver 525 or later",
                   missing);
    return !missing;
}

static void look_for_driver(void)
{
    const char *setting = getenv("COLLFORGE_LIBCUDA");
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);

    if (!library && setting && *setting)
        /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): it loads nothing */
        library = dlopen(setting, RTLD_LAZY | RTLD_NOLOAD);
    atomic_store(&loaded, library && resolve(library));
    dlerror();
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

/* dlopen searches the disk for what is not loaded, so it is asked only after some library was. */
bool cf_mpi_driver_is_loaded(void)
{
    unsigned long long loads = 0;

    if (atomic_load(&loaded))
        return true;
    dl_iterate_phdr(count_loads, &loads);
    if (loads != atomic_load(&loads_seen)) {
        pthread_mutex_lock(&lock);
        if (!atomic_load(&loaded))
            look_for_driver();
        atomic_store(&loads_seen, loads);
        pthread_mutex_unlock(&lock);
    }
    return atomic_load(&loaded);
}

CUcontext cf_mpi_context_on(int device)
{
    static atomic_bool retained[DEVICES_MAX];
    CUcontext context = NULL;
    CUdevice current;

    if (cf_mpi_cu.context_device(&current) == CUDA_SUCCESS && current == device &&
        cf_mpi_cu.context_current(&context) == CUDA_SUCCESS)
        return context;
    if (device < 0 || device >= DEVICES_MAX ||
        cf_mpi_cu.primary_retain(&context, device) != CUDA_SUCCESS)
        return NULL;
    /* One reference is kept until the process ends. */
    if (atomic_exchange(&retained[device], true))
        cf_mpi_cu.primary_release(device);
    return context;
}

struct cf_mpi_place cf_mpi_locate(const void *address)
{
    CUpointer_attribute which[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned type = 0;
    unsigned managed = 0;
    CUcontext context = NULL;
    int device = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    void *values[] = {&type, &managed, (void *)&context, &device, &start, &size};

    /* It fails before cuInit, and so starts nothing. */
    if (!cf_mpi_driver_is_loaded() ||
        cf_mpi_cu.pointer_attributes(sizeof which / sizeof *which, which, values,
                                     (CUdeviceptr)address) != CUDA_SUCCESS ||
        (type != CU_MEMORYTYPE_DEVICE && !managed))
        return (struct cf_mpi_place){0};
    /* Pools and mapped ranges belong to no context. */
    return (struct cf_mpi_place){true, context ? context : cf_mpi_context_on(device),
                                 start + size > (uintptr_t)address ? start + size : UINTPTR_MAX};
}

CUcontext cf_mpi_context_swap(CUcontext context)
{
    CUcontext before = NULL;

    cf_mpi_cu.context_current(&before);
    if (before != context)
        cf_mpi_cu.context_set(context);
    return before;
}
