#include "tools/doctor/library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/text.h"

#define SYMBOL(name) "cf_" #name,

struct cf_library cf_library;

cf_status cf_library_open(const struct cf_package *package)
{
    static const char *const symbols[] = {CF_LIBRARY_FUNCTIONS(SYMBOL) "cf_allreduce"};
    void *functions[CF_COUNT_OF(symbols)] = {NULL};
    size_t count = CF_COUNT_OF(symbols) - !cf_package_has(package, "allreduce");
    void *library = dlopen(package->path, RTLD_NOW | RTLD_LOCAL);

    _Static_assert(sizeof functions == sizeof cf_library, "the table holds one pointer per symbol");
    if (!library)
        return cf_fail(CF_ERROR_SYSTEM, "%s: install the package that is built for this system",
                       dlerror());
    for (size_t i = 0; i < count; i++) {
        functions[i] = dlsym(library, symbols[i]);
        if (!functions[i])
            return cf_fail(CF_ERROR_SYSTEM, "%s lacks %s: install the package again", package->path,
                           symbols[i]);
    }
    memcpy(&cf_library, (const void *)functions, sizeof cf_library);
    return CF_OK;
}
