/*
 * Communicators: groups of ranks that call collectives together. One thread at a time may use a
 * communicator, except that any thread may call cf_comm_abort, cf_comm_status and cf_comm_error.
 */
#ifndef COLLFORGE_COMM_H
#define COLLFORGE_COMM_H

#include <stdint.h>

#include <collforge/status.h>
#include <collforge/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cf_comm cf_comm;
typedef struct cf_region cf_region;

/* Plain bytes that name one communicator. They hold its secret, so keep them from other users. */
typedef struct cf_unique_id {
    unsigned char bytes[128];
} cf_unique_id;

/*
 * The GPU of the calling thread's context; with no context, the rank within its node modulo the
 * visible GPUs; and with no driver or no GPU, none.
 */
#define CF_DEVICE_AUTO (-1)

/* No driver is loaded. If any rank has no GPU, the communicator takes host memory only. */
#define CF_DEVICE_NONE (-2)

/* Start from CF_COMM_CONFIG_INIT. Later releases add fields at the end, with 0 as the default. */
typedef struct cf_comm_config {
    size_t size; /* sizeof(cf_comm_config) */
    int device;  /* a CUDA device ordinal, CF_DEVICE_AUTO or CF_DEVICE_NONE */
    /* Seconds to wait for an absent rank; INFINITY for no limit; 0 for COLLFORGE_TIMEOUT. */
    double timeout;
    /* If set, called again and again while this rank waits on the host; more often if busy. */
    void (*progress)(void *context);
    void *progress_context;
    /* If set, in place of COLLFORGE_HOST_ID: ranks with equal ones count as one node. */
    const char *host_id;
    /*
     * If set, init gives up as it would at its timeout once this word is not 0. A signal handler,
     * the progress function or another thread may write it. It is not read after init.
     */
    const uint64_t *cancel;
} cf_comm_config;

/* clang-format off */
#define CF_COMM_CONFIG_INIT {sizeof(cf_comm_config), CF_DEVICE_AUTO, 0, NULL, NULL, NULL, NULL}
/* clang-format on */

/* The version of the library in use, such as "0.1.0". */
const char *cf_version(void);

/*
 * One process makes the id and hands it to every rank. For a job of several nodes, that process
 * must be on the node of rank 0. This holds no resource.
 */
cf_status cf_unique_id_create(cf_unique_id *id);

/*
 * An id names a TCP port, which the system may give to others after a minute. This keeps it free
 * until `*descriptor` is closed. Call it where the id was made, before init. The descriptor is -1
 * after an error, and if the id has no port for want of a network.
 */
cf_status cf_unique_id_reserve(const cf_unique_id *id, int *descriptor);

/*
 * Blocks until all `ranks` have called it with the same id. If one cannot join, all fail, and
 * cf_last_error() names it. `config` may be NULL.
 */
cf_status cf_comm_init(const cf_unique_id *id, int rank, int ranks, const cf_comm_config *config,
                       cf_comm **comm);

#define CF_NO_COLOR (-1)

/*
 * A blocking collective call of `comm`. The ranks with equal `color`, 0 or more, get a new
 * communicator, in the order of their keys and then of their ranks; those with CF_NO_COLOR get
 * NULL. If any part cannot be made, all ranks fail. A part and its parent may be destroyed in any
 * order.
 *
 * The part has the parent's GPU and context, timeout and host id, unless `config` gives others. It
 * has the parent's progress function if `config` is NULL.
 */
cf_status cf_comm_split(cf_comm *comm, int color, int key, const cf_comm_config *config,
                        cf_comm **part);

/*
 * Waits for this rank's calls, then frees the communicator and its regions. Returns an error that
 * cf_comm_sync has not cleared; the communicator is gone either way. If a call is still stuck
 * behind other work at the timeout, its GPU memory is left allocated. Graphs that captured calls
 * must not be launched again. NULL is ignored.
 */
cf_status cf_comm_destroy(cf_comm *comm);

/* Ends the waits of every rank's calls. All that is left to do afterwards is to destroy it. */
cf_status cf_comm_abort(cf_comm *comm);

/*
 * Takes the place of this rank's next collective call, whichever that is, and so makes it
 * CF_ERROR_REFUSED on every rank, with the start of `reason`. No output is touched.
 */
cf_status cf_comm_refuse(cf_comm *comm, const char *reason, cf_memory memory, cf_stream stream);

/* Each is -1 for NULL. The device is CF_DEVICE_NONE if the communicator takes host memory only. */
int cf_comm_rank(const cf_comm *comm);
int cf_comm_size(const cf_comm *comm);
int cf_comm_device(const cf_comm *comm);

/* A rank's node, numbered from 0 in the order of their lowest ranks; -1 for no such rank. */
int cf_comm_node(const cf_comm *comm, int rank);

/* The slowest way that calls on such memory take: "gpu", "shm", "ib" or "tcp"; NULL if none. */
const char *cf_comm_transport(const cf_comm *comm, cf_memory memory);

/* The error that a finished call has latched, if any. Neither waits nor clears it. */
cf_status cf_comm_status(cf_comm *comm);

/*
 * Waits for the calls issued so far, graph launches included, and reports a latched error. A
 * mismatch or refusal is then cleared, and the communicator works again. Other errors last, except
 * for the timeout for a call that has yet to start.
 */
cf_status cf_comm_sync(cf_comm *comm);

/* The full message for this communicator's last error; "" if it has had none. */
const char *cf_comm_error(const cf_comm *comm);

/*
 * Lets peers read and write a GPU buffer directly, so that large calls on it copy nothing. Every
 * rank calls this, in the same order; sizes may differ, and a rank with nothing to offer passes
 * NULL and 0. Memory that cannot be shared is no error: calls on it go through scratch, as
 * all do that leave their node or pass through the host.
 */
cf_status cf_comm_register(cf_comm *comm, void *buffer, size_t bytes, cf_region **region);

/*
 * Ends a registration on this rank, once its own calls have finished; peers take no part. CUDA lets
 * cudaMalloc memory be freed only after other processes have unmapped it, which they do in their
 * own cf_comm_deregister or cf_comm_destroy. NULL is ignored.
 */
cf_status cf_comm_deregister(cf_comm *comm, cf_region *region);

/* 1 if every rank can reach this rank's buffer directly, else 0. */
int cf_region_is_shared(const cf_region *region);

#ifdef __cplusplus
}
#endif

#endif
