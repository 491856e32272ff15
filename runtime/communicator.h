/* The inside of a communicator, and what its parts ask of each other. */
#ifndef CF_RUNTIME_COMMUNICATOR_H
#define CF_RUNTIME_COMMUNICATOR_H

#include <pthread.h>

#include "runtime/gpu/order.h"
#include "runtime/gpu/proxy.h"
#include "runtime/gpu/window.h"
#include "runtime/join.h"
#include "runtime/modules.h"
#include "runtime/watchdog.h"

/* How calls on GPU memory run. It is the same on all ranks. */
enum cf_gpu_path {
    CF_PATH_NONE,    /* they are refused */
    CF_PATH_KERNELS, /* one node whose GPUs map each other: the ops' kernels do it all */
    CF_PATH_RELAY    /* a proxy thread runs the ops' host algorithms */
};

/* Where a rank runs. Ranks with equal `process` share an address space. */
struct cf_placement {
    uint64_t process[2];
    CUcontext context;
};

struct cf_comm {
    struct cf_patience patience;
    struct cf_patience bootstrap_patience; /* the same, but ended by an abort */
    struct cf_layout layout;
    struct cf_bootstrap bootstrap; /* of the node */
    struct cf_modules modules;
    struct cf_flow flow;
    cf_part *parts; /* for the uneven call that is being submitted */
    cf_leg *legs;   /* for the pairwise one, with room to sort them */
    uint64_t *leg_keys;
    struct cf_watchdog watchdog;
    unsigned forks; /* cf_fork_count() in the process that made it */

    const struct cf_descent *descent; /* while it is being made as a part, and else NULL */
    /* For its own parts. */
    char *host_id;                    /* or NULL */
    struct cf_address proven_address; /* by which it was joined */
    size_t block_share;               /* of its GPU, before any lower limit of its path */

    enum cf_gpu_path path;
    char why_no_gpu[CF_MESSAGE_MAX / 2];
    struct cf_gpu gpu;
    struct cf_window window;
    struct cf_order order;
    unsigned context_ranks; /* ranks in this rank's context, itself included */
    cf_limits limits;       /* all but the switch points, which are each module's */
    struct cf_proxy proxy;

    /* For CF_PATH_KERNELS. */
    struct cf_placement placements[CF_MAX_RANKS];
    cf_launch launch; /* the fields that are the same for every call */

    cf_region *regions;
    uint64_t region_serial;

    pthread_mutex_t lock; /* for `error`, and held all through cf_comm_abort */
    char error[CF_MESSAGE_MAX];
};

/* Returns `status`, having kept the thread's last message if it is an error. */
cf_status cf_comm_result(cf_comm *comm, cf_status status);

/* An error for a communicator that is NULL, or that this process only inherited; else CF_OK. */
cf_status cf_comm_usable(const cf_comm *comm, const char *function);

static inline cf_report *cf_comm_report(const cf_comm *comm)
{
    return comm->path == CF_PATH_KERNELS ? &comm->gpu.pinned->report : NULL;
}

/* Collective, with the same result on all ranks: everything for calls on GPU memory but a test. */
cf_status cf_comm_open_gpu(cf_comm *comm, const struct cf_job *job, int device, cf_status own);

bool cf_comm_shares_process(const cf_comm *comm, int rank);
bool cf_comm_shares_context(const cf_comm *comm, int rank);

/* The error that calls or cf_comm_abort have left, if any. */
cf_status cf_comm_check(cf_comm *comm);

/* Runs a call in the host's engine, after this rank's earlier GPU calls. */
cf_status cf_comm_block(cf_comm *comm, const struct cf_module *module, const cf_call *call);

static inline bool cf_status_lasts(cf_status status)
{
    return status != CF_OK && status != CF_ERROR_MISMATCH && status != CF_ERROR_REFUSED;
}

/* The rest need cf_gpu_enter. */

/* Collective: starts the proxy if there is to be one, and tests the path with a call. */
cf_status cf_comm_start_gpu(cf_comm *comm, struct cf_bootstrap *world);

/*
 * Queues a call on its stream. One that this rank cannot take is queued too, to tell the others,
 * and gives CF_ERROR_REFUSED with only the cause as its message.
 */
cf_status cf_comm_enqueue(cf_comm *comm, const struct cf_module *module, const cf_call *call);

/* On the runtime's own stream: every rank writes to memory that every other of its node reads. */
cf_status cf_comm_launch_test(cf_comm *comm, uint64_t timeout_ns);

/* Aborts, leaving the thread's last error as it is. */
CUresult cf_comm_break(cf_comm *comm);

/*
 * For a blocking call where GPU calls bypass the engine: whether a peer's kernel waits for this
 * rank, all of whose own have ended. If so, cf_comm_answer_kernels shows them the call instead, or
 * just `leg` of a pairwise one.
 */
bool cf_comm_faces_kernel(cf_comm *comm);
cf_status cf_comm_answer_kernels(cf_comm *comm, const struct cf_module *module,
                                 const struct cf_errand *errand, const cf_leg *leg);

/* Waits until the calls issued so far have ended, well or not. */
cf_status cf_comm_drain(cf_comm *comm);

#endif
