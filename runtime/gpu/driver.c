#include "runtime/gpu/driver.h"

#include <pthread.h>

#include "base/driver_error.h"
#include "base/error.h"
#include "runtime/gpu/libcuda.h"
#include "runtime/registry.h"

struct cf_driver cf_cu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *opened;
static struct cf_libcuda chosen;

cf_status cf_driver_check(CUresult result, const char *what)
{
    const struct cf_driver_error *known;
    const char *reason = NULL;
    cf_status status;

    if (result == CUDA_SUCCESS)
        return CF_OK;
    if (cf_cu.error_string(result, &reason) != CUDA_SUCCESS || !reason)
        reason = "the driver gives no reason";
    status = cf_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? CF_ERROR_NO_MEMORY : CF_ERROR_DRIVER,
                     "cannot %s: %s (CUDA error %d)", what, reason, (int)result);
    known = cf_driver_error_find((int)result);
    if (!known)
        return status;
    return cf_fail(status, "%s; %s %s, so %s", cf_last_error(), chosen.path, known->cause,
                   known->remedy);
}

static cf_status resolve(void *library, const char *path)
{
    static const char *const symbols[] = {CF_DRIVER_FUNCTIONS(CF_DRIVER_SYMBOL) NULL};
    const char *missing = cf_driver_table_fill(&cf_cu, library, symbols);

    _Static_assert(sizeof symbols - sizeof *symbols == sizeof cf_cu,
                   "the table holds one pointer per symbol");
    if (missing)
        return cf_fail(CF_ERROR_DRIVER, "%s lacks %s: Collforge needs NVIDIA driver 525 or later",
                       path, missing);
    return CF_OK;
}

static cf_status load(const struct cf_libcuda *choice, bool *absent)
{
    void *library = NULL;
    cf_status status = cf_libcuda_load(choice, &library);

    if (status != CF_OK) {
        *absent = choice->source == CF_LIBCUDA_NONE ||
                  (choice->source == CF_LIBCUDA_STUB && !choice->kernel.parts[0]);
        return status;
    }
    status = resolve(library, choice->path);
    if (status == CF_OK) {
        opened = library;
        chosen = *choice;
    }
    return status;
}

static cf_status choose_and_load(const char *setting, bool *absent)
{
    const cf_op *ops[CF_MAX_OPS];
    size_t count = cf_registry_list(ops);
    struct cf_libcuda choice;
    cf_status status = cf_libcuda_choose(setting, ops, count, &choice);

    return status == CF_OK ? load(&choice, absent) : status;
}

static cf_status start(cf_status loaded, bool *absent)
{
    CUresult result;

    if (loaded != CF_OK)
        return loaded;
    result = cf_cu.init(0);
    *absent = result == CUDA_ERROR_NO_DEVICE;
    return cf_driver_check(result, "start the NVIDIA driver");
}

cf_status cf_driver_open(const char *setting, bool *absent)
{
    cf_status status;

    *absent = false;
    pthread_mutex_lock(&lock);
    status = opened ? cf_libcuda_check_setting(setting, opened) : choose_and_load(setting, absent);
    pthread_mutex_unlock(&lock);
    return start(status, absent);
}

cf_status cf_driver_open_chosen(const struct cf_libcuda *choice, bool *absent)
{
    cf_status status;

    *absent = false;
    pthread_mutex_lock(&lock);
    status = opened ? CF_OK : load(choice, absent);
    pthread_mutex_unlock(&lock);
    return start(status, absent);
}
