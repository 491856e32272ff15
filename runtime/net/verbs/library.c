#include "runtime/net/verbs/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

#define LIBRARY "libibverbs.so.1"
#define SYMBOL(name, version) {"ibv_" #name, "IBVERBS_" version, true},

struct cf_verbs cf_ibv;

static const struct {
    const char *name;
    const char *version;
    bool required;
} symbols[] = {
    /* clang-format off */
    CF_VERBS_FUNCTIONS(SYMBOL)
    {"ibv_reg_dmabuf_mr", "IBVERBS_1.12", false},
    {"ibv_is_fork_initialized", "IBVERBS_1.13", false},
    /* clang-format on */
};

static cf_status resolve(void *library)
{
    void *functions[CF_COUNT_OF(symbols)];

    _Static_assert(sizeof functions == sizeof cf_ibv, "the table holds one pointer per symbol");
    for (size_t i = 0; i < CF_COUNT_OF(symbols); i++) {
        functions[i] = dlvsym(library, symbols[i].name, symbols[i].version);
        if (!functions[i] && symbols[i].required)
            return cf_fail(CF_ERROR_UNSUPPORTED, LIBRARY " lacks %s@%s; install rdma-core's",
                           symbols[i].name, symbols[i].version);
    }
    memcpy(&cf_ibv, (const void *)functions, sizeof cf_ibv);
    return CF_OK;
}

static cf_status load(void)
{
    /* Never closed: the providers that it loads stay registered with it. */
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return cf_fail(CF_ERROR_UNSUPPORTED, "rdma-core's library cannot be opened (%s)",
                       dlerror());
    return resolve(library);
}

cf_status cf_verbs_open(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    cf_status status;

    pthread_mutex_lock(&lock);
    status = cf_ibv.get_device_list ? CF_OK : load();
    pthread_mutex_unlock(&lock);
    return status;
}

/* ibv_fork_init changes every registration in the process, so it is left out where it can be. */
static void prepare_for_fork(void)
{
    /* Not 0 if it has been called, or if the kernel copies pinned pages at a fork. */
    if (cf_ibv.is_fork_initialized && cf_ibv.is_fork_initialized() != 0)
        return;
    if (cf_ibv.fork_init() != 0)
        cf_log(CF_LOG_INFO, "libibverbs is already in use without fork support; if this program "
                            "forks, set RDMAV_FORK_SAFE=1");
}

void cf_verbs_prepare_for_fork(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, prepare_for_fork);
}
