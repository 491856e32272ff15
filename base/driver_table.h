/*
 * Tables of the CUDA driver's functions. Each part lists those that it needs, as
 * X(field, name, version of its signature, suffix of its symbol). Naming each version keeps the
 * calls the same whichever toolkit's headers are used.
 */
#ifndef CF_BASE_DRIVER_TABLE_H
#define CF_BASE_DRIVER_TABLE_H

#include <dlfcn.h>
#include <string.h>

#define CF_DRIVER_FIELD(field, name, version, suffix) PFN_##name##_v##version field;
#define CF_DRIVER_SYMBOL(field, name, version, suffix) #name suffix,

/*
 * Fills a struct of CF_DRIVER_FIELDs from their `symbols`, which end with NULL. Returns NULL, or a
 * symbol that the library lacks, and has then filled nothing.
 */
static inline const char *cf_driver_table_fill(void *table, void *library,
                                               const char *const *symbols)
{
    for (size_t i = 0; symbols[i]; i++)
        if (!dlsym(library, symbols[i]))
            return symbols[i];
    for (size_t i = 0; symbols[i]; i++) {
        void *function = dlsym(library, symbols[i]);

        memcpy((char *)table + i * sizeof function, (const void *)&function, sizeof function);
    }
    return NULL;
}

#endif
