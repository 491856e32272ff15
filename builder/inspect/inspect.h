/* What a file, folder or package holds and needs. It takes no CUDA and runs none of the code. */
#ifndef CF_BUILDER_INSPECT_INSPECT_H
#define CF_BUILDER_INSPECT_INSPECT_H

#include "builder/context.h"
#include "builder/inspect/driver.h"

struct cf_inspection {
    const char *path;
    enum cf_file_kind kind;
    struct cf_binary *binaries;
    size_t binary_count;

    /* Over all binaries. */
    struct cf_target_set targets;
    struct cf_driver_need driver;     /* for each fatbin's cubins, or its PTX where it has none */
    struct cf_driver_need ptx_driver; /* for all PTX */
    const char *glibc;                /* or NULL */
    struct cf_strings cpus;
    struct cf_strings driver_links;
};

/*
 * `gpu_cc` is the GPU that a verdict will be asked for, or 0: all that it would load is checked.
 * A file that is missing, of no known kind, cut or damaged is CF_ERROR_ARGUMENT, and one beyond the
 * limits CF_ERROR_UNSUPPORTED. After an error the inspection holds only `path`.
 */
cf_status cf_inspect(const struct cf_context *context, const char *path, unsigned gpu_cc,
                     struct cf_inspection *inspection);

#endif
