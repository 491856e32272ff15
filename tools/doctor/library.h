/* The package's library, opened by its path: the collectives must run on the code that users get.
 */
#ifndef CF_DOCTOR_LIBRARY_H
#define CF_DOCTOR_LIBRARY_H

#include <collforge/launch.h>

#include "tools/doctor/package.h"

#define CF_LIBRARY_FUNCTIONS(X)                                                                    \
    X(last_error)                                                                                  \
    X(unique_id_create)                                                                            \
    X(comm_init)                                                                                   \
    X(comm_init_env)                                                                               \
    X(comm_destroy)                                                                                \
    X(comm_abort)                                                                                  \
    X(comm_rank)                                                                                   \
    X(comm_size)                                                                                   \
    X(comm_node)                                                                                   \
    X(comm_device)                                                                                 \
    X(comm_transport)                                                                              \
    X(comm_sync)                                                                                   \
    X(comm_error)

#define CF_LIBRARY_FIELD(name) __typeof__(cf_##name) *(name);

/* Its last_error is the library's; cf_last_error is the doctor's own. */
extern struct cf_library {
    CF_LIBRARY_FUNCTIONS(CF_LIBRARY_FIELD)

    /* NULL in a package that was built without it. */
    cf_status (*allreduce)(cf_comm *comm, const void *send, void *recv, size_t count,
                           cf_dtype dtype, cf_redop redop, cf_memory memory, cf_stream stream);
} cf_library;

cf_status cf_library_open(const struct cf_package *package);

#endif
