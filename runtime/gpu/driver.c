#include "runtime/gpu/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/text.h"

struct cf_driver cf_cu;

static const char *remedy(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_STUB_LIBRARY:
        return "; that is the toolkit's link stub, so take its stubs folder out of LD_LIBRARY_PATH";
    case CUDA_ERROR_NO_DEVICE:
        return "; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case CUDA_ERROR_NOT_INITIALIZED:
        return "; a process forked after its parent used CUDA cannot use it";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return "; the PTX is newer than the driver, so update the driver or build a cubin for "
               "this GPU";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "; libcuda does not match the kernel driver, so point COLLFORGE_LIBCUDA at the one "
               "that does";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return "; this GPU has no forward compatibility, so use the system's libcuda and not "
               "cuda-compat";
    default:
        return "";
    }
}

cf_status cf_driver_check(CUresult result, const char *what)
{
    const char *reason = NULL;

    if (result == CUDA_SUCCESS)
        return CF_OK;
    if (cf_cu.error_string(result, &reason) != CUDA_SUCCESS || !reason)
        reason = "the driver gives no reason";
    return cf_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? CF_ERROR_NO_MEMORY : CF_ERROR_DRIVER,
                   "cannot %s: %s (CUDA error %d)%s", what, reason, (int)result, remedy(result));
}

static cf_status resolve(void *library, const char *path)
{
    static const char *const symbols[] = {CF_DRIVER_FUNCTIONS(CF_DRIVER_SYMBOL)};
    void *functions[CF_COUNT_OF(symbols)];

    _Static_assert(sizeof functions == sizeof cf_cu, "the table holds one pointer per symbol");
    for (size_t i = 0; i < CF_COUNT_OF(symbols); i++) {
        functions[i] = dlsym(library, symbols[i]);
        if (!functions[i])
            return cf_fail(CF_ERROR_DRIVER,
                           "%s lacks %s: Collforge needs NVIDIA driver 525 or later", path,
                           symbols[i]);
    }
    memcpy(&cf_cu, (const void *)functions, sizeof cf_cu);
    return CF_OK;
}

static cf_status load(const char *chosen, bool *absent)
{
    const char *path = chosen ? chosen : "libcuda.so.1";
    /* Never closed: libcuda does not survive being unloaded. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

    *absent = !library && !chosen;
    if (!library)
        return cf_fail(CF_ERROR_DRIVER,
                       "cannot open the NVIDIA driver (%s): run on a node that has one, or set "
                       "COLLFORGE_LIBCUDA to its libcuda.so.1",
                       dlerror());
    return resolve(library, path);
}

cf_status cf_driver_open(const char *path, bool *absent)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    cf_status status;
    CUresult result;

    pthread_mutex_lock(&lock);
    status = cf_cu.init ? CF_OK : load(path, absent);
    pthread_mutex_unlock(&lock);
    if (status != CF_OK)
        return status;
    result = cf_cu.init(0);
    *absent = result == CUDA_ERROR_NO_DEVICE;
    return cf_driver_check(result, "start the NVIDIA driver");
}
