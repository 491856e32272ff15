/* The inside of a communicator, and what its parts ask of each other. */
#ifndef CF_RUNTIME_COMMUNICATOR_H
#define CF_RUNTIME_COMMUNICATOR_H

#include <pthread.h>

#include "base/settings.h"
#include "runtime/gpu/order.h"
#include "runtime/gpu/window.h"
#include "runtime/modules.h"

/* Where a rank runs. Ranks with equal `process` share an address space. */
struct cf_placement {
    uint64_t process[2];
    CUcontext context;
    CUuuid gpu;
};

struct cf_comm {
    struct cf_patience patience;
    struct cf_patience bootstrap_patience; /* the same, but ended by an abort */
    struct cf_bootstrap bootstrap;
    struct cf_gpu gpu;
    struct cf_modules modules;
    struct cf_window window;
    struct cf_order order;

    struct cf_placement placements[CF_MAX_RANKS];
    unsigned context_ranks; /* ranks in this rank's context, itself included */
    cf_limits limits;       /* all but the switch points, which are each module's */
    cf_launch launch;       /* the fields that are the same for every call */

    cf_region *regions;
    uint64_t region_serial;

    pthread_mutex_t lock; /* for `error`, and held all through cf_comm_abort */
    char error[CF_MESSAGE_MAX];
};

/* Returns `status`, having kept the thread's last message if it is an error. */
cf_status cf_comm_result(cf_comm *comm, cf_status status);

cf_status cf_comm_fail_null(const char *function);

bool cf_comm_shares_process(const cf_comm *comm, int rank);
bool cf_comm_shares_context(const cf_comm *comm, int rank);

/* The rest need cf_gpu_enter. */

/* Collective: from a joined bootstrap to a tested communicator. */
cf_status cf_comm_set_up(cf_comm *comm, const struct cf_settings *settings);

/* Runs the agreement alone, on the runtime's own stream: every rank writes to every other. */
cf_status cf_comm_launch_test(cf_comm *comm, uint64_t timeout_ns);

/* The error that kernels or cf_comm_abort have left, if any. */
cf_status cf_comm_check(const cf_comm *comm);

static inline bool cf_status_lasts(cf_status status)
{
    return status != CF_OK && status != CF_ERROR_MISMATCH && status != CF_ERROR_REFUSED;
}

/* Aborts, leaving the thread's last error as it is. */
CUresult cf_comm_break(cf_comm *comm);

/* Tells the peers that this rank, whose calls have all ended, will make no more. */
cf_status cf_comm_leave(cf_comm *comm);

/* Waits until the calls issued so far have ended, well or not. */
cf_status cf_comm_drain(cf_comm *comm);

#endif
