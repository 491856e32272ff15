/*
 * What an ncclComm_t points to. Any thread may abort and free it while others use it, so a handle
 * is looked up and held first, and the threads that need the runtime's communicator take turns.
 */
#ifndef CF_NCCL_COMM_H
#define CF_NCCL_COMM_H

#include <pthread.h>
#include <stdbool.h>

#include <collforge.h>

#include "adapters/nccl/driver.h"

/* The bits of `stopped`. */
enum {
    CF_NCCL_STOP_WANTED = 1, /* by an abort or a revoke on this rank */
    CF_NCCL_STOP_TOLD = 2,   /* to the runtime, by the progress function */
    CF_NCCL_STOP_FINAL = 4   /* by an abort */
};

struct cf_nccl_factor {
    bool is_set;
    cf_dtype dtype;
    const void *on_gpu; /* NULL for `value` */
    uint64_t value;
};

struct ncclWindow_vidmem {
    struct ncclWindow_vidmem *next;
    void *buffer;
    cf_region *region;
};

struct ncclComm {
    /* Under the lock of the list of handles. */
    struct ncclComm *next;
    unsigned holders;

    struct cf_nccl_gpu gpu;
    bool blocking;
    uint64_t stopped; /* atomic */

    pthread_mutex_t lock; /* for this paragraph */
    pthread_cond_t turn_ended;
    uint64_t tickets;
    uint64_t turn;
    unsigned jobs;  /* that run in the background */
    cf_comm *inner; /* NULL until init has succeeded, and after the end; changes only in a turn */
    int rank;       /* this and the next are -1 until a split has ended */
    int ranks;
    cf_unique_id *spare_ids; /* one that each rank made, for when `inner` is of no use */
    int spare_port;          /* the descriptor that reserves this rank's, or -1 */
    ncclResult_t error;      /* the first that lasts */
    char message[CF_NCCL_MESSAGE_MAX];
    struct cf_nccl_factor *factors;
    size_t factor_count;
    struct ncclWindow_vidmem *windows;

    /* For whose turn it is. */
    struct ncclComm *parent; /* while this is being made from it */
    uint64_t parent_stops;   /* the bits of its `stopped` that end that */
    bool finalized;
    CUstream side_stream;
    CUevent event;
    uint64_t calls;
    unsigned shared_windows;
};

/* A new handle, held for the caller. Its first turn has begun, and is for its init. */
struct ncclComm *cf_nccl_comm_create(struct cf_nccl_gpu gpu, bool blocking, int rank, int ranks);

/* Holds a valid handle. For any other it fails in the name of `function`, unless that is NULL. */
bool cf_nccl_comm_find(struct ncclComm *comm, const char *function);
void cf_nccl_comm_hold(struct ncclComm *comm);
void cf_nccl_comm_drop(struct ncclComm *comm);

/* Makes the handle invalid. The caller holds it. */
void cf_nccl_comm_unlist(struct ncclComm *comm);

/* Turns go in the order of their tickets. Each is bounded by the runtime's deadlines. */
uint64_t cf_nccl_turn_book(struct ncclComm *comm);
void cf_nccl_turn_await(struct ncclComm *comm, uint64_t ticket);
void cf_nccl_turn_begin(struct ncclComm *comm);
void cf_nccl_turn_end(struct ncclComm *comm);

/* A job in the background ends with its turn, so that who sees it done finds the rank idle. */
void cf_nccl_turn_end_job(struct ncclComm *comm, bool in_background);

bool cf_nccl_comm_is_stopped(const struct ncclComm *comm);

/* Makes an error last, with the thread's message, unless one does already. Returns `result`. */
ncclResult_t cf_nccl_comm_latch(struct ncclComm *comm, ncclResult_t result);

/* The lasting error, be it one that the runtime has just found. It sets the thread's message. */
ncclResult_t cf_nccl_comm_error(struct ncclComm *comm);

/* For a call that the peers count on and cannot be made: latches `result` and aborts. */
ncclResult_t cf_nccl_comm_break(struct ncclComm *comm, ncclResult_t result);

/* The rest are for whose turn it is. */

/* Fails unless the communicator can take a call, if only to tell the peers of an error. */
ncclResult_t cf_nccl_comm_check_open(struct ncclComm *comm, const char *function);

/* The result for what the runtime has just returned: the lasting error, if there is one. */
ncclResult_t cf_nccl_comm_settle(struct ncclComm *comm, cf_status status);

cf_comm_config cf_nccl_comm_config(struct ncclComm *comm);

#endif
