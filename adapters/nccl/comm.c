#include "adapters/nccl/comm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ncclComm *list;

struct ncclComm *cf_nccl_comm_create(struct cf_nccl_gpu gpu, bool blocking, int rank, int ranks)
{
    struct ncclComm *comm = malloc(sizeof *comm);

    if (!comm)
        return NULL;
    *comm = (struct ncclComm){
        .holders = 2, .blocking = blocking, .tickets = 1, .rank = rank, .ranks = ranks, .gpu = gpu};
    comm->spare_port = -1;
    pthread_mutex_init(&comm->lock, NULL);
    pthread_cond_init(&comm->turn_ended, NULL);
    pthread_mutex_lock(&list_lock);
    comm->next = list;
    list = comm;
    pthread_mutex_unlock(&list_lock);
    return comm;
}

static struct ncclComm **link_to(const struct ncclComm *comm)
{
    struct ncclComm **link = &list;

    while (*link && *link != comm)
        link = &(*link)->next;
    return link;
}

bool cf_nccl_comm_find(struct ncclComm *comm, const char *function)
{
    bool found;

    pthread_mutex_lock(&list_lock);
    found = comm && *link_to(comm);
    if (found)
        comm->holders++;
    pthread_mutex_unlock(&list_lock);
    if (found || !function)
        return found;
    if (!comm)
        return cf_nccl_fail(false, "%s: the communicator is NULL", function);
    return cf_nccl_fail(false,
                        "%s: %p is no communicator: it was destroyed or aborted, or another NCCL "
                        "library made it",
                        function, (void *)comm);
}

void cf_nccl_comm_hold(struct ncclComm *comm)
{
    pthread_mutex_lock(&list_lock);
    comm->holders++;
    pthread_mutex_unlock(&list_lock);
}

void cf_nccl_comm_drop(struct ncclComm *comm)
{
    unsigned holders;

    pthread_mutex_lock(&list_lock);
    holders = --comm->holders;
    pthread_mutex_unlock(&list_lock);
    if (holders > 0)
        return;
    while (comm->windows) {
        struct ncclWindow_vidmem *window = comm->windows;

        comm->windows = window->next;
        free(window);
    }
    free(comm->factors);
    free(comm->spare_ids);
    if (comm->spare_port >= 0)
        close(comm->spare_port);
    pthread_cond_destroy(&comm->turn_ended);
    pthread_mutex_destroy(&comm->lock);
    free(comm);
}

void cf_nccl_comm_unlist(struct ncclComm *comm)
{
    struct ncclComm **link;

    pthread_mutex_lock(&list_lock);
    link = link_to(comm);
    if (*link) {
        *link = comm->next;
        comm->holders--;
    }
    pthread_mutex_unlock(&list_lock);
}

uint64_t cf_nccl_turn_book(struct ncclComm *comm)
{
    uint64_t ticket;

    pthread_mutex_lock(&comm->lock);
    ticket = comm->tickets++;
    pthread_mutex_unlock(&comm->lock);
    return ticket;
}

void cf_nccl_turn_await(struct ncclComm *comm, uint64_t ticket)
{
    pthread_mutex_lock(&comm->lock);
    while (comm->turn != ticket)
        pthread_cond_wait(&comm->turn_ended, &comm->lock);
    pthread_mutex_unlock(&comm->lock);
}

void cf_nccl_turn_begin(struct ncclComm *comm)
{
    cf_nccl_turn_await(comm, cf_nccl_turn_book(comm));
}

void cf_nccl_turn_end_job(struct ncclComm *comm, bool in_background)
{
    pthread_mutex_lock(&comm->lock);
    comm->jobs -= in_background;
    comm->turn++;
    pthread_cond_broadcast(&comm->turn_ended);
    pthread_mutex_unlock(&comm->lock);
}

void cf_nccl_turn_end(struct ncclComm *comm)
{
    cf_nccl_turn_end_job(comm, false);
}

bool cf_nccl_comm_is_stopped(const struct ncclComm *comm)
{
    return __atomic_load_n(&comm->stopped, __ATOMIC_ACQUIRE);
}

/* Under the lock. What follows from this rank's own abort is no error. */
static bool latch(struct ncclComm *comm, ncclResult_t result, const char *message)
{
    /* The runtime's advice on how to clear a refusal does not hold here. */
    const char *advice = strstr(message, "; once all have called cf_comm_sync");

    if (result == ncclSuccess || comm->error != ncclSuccess || cf_nccl_comm_is_stopped(comm))
        return false;
    comm->error = result;
    snprintf(comm->message, sizeof comm->message, "%.*s",
             advice ? (int)(advice - message) : CF_NCCL_MESSAGE_MAX - 1, message);
    return true;
}

ncclResult_t cf_nccl_comm_latch(struct ncclComm *comm, ncclResult_t result)
{
    pthread_mutex_lock(&comm->lock);
    latch(comm, result, cf_nccl_message());
    pthread_mutex_unlock(&comm->lock);
    return result;
}

/* `found` is an error of the runtime's that is to last. With none, this `asks` for one. */
static ncclResult_t lasting_error(struct ncclComm *comm, cf_status found, bool asks)
{
    ncclResult_t result;
    bool is_new;

    pthread_mutex_lock(&comm->lock);
    if (asks && found == CF_OK && comm->error == ncclSuccess && comm->inner)
        found = cf_comm_status(comm->inner);
    is_new = found != CF_OK && latch(comm, cf_nccl_result_of(found), cf_last_error());
    result = comm->error;
    if (result != ncclSuccess)
        cf_nccl_message_set("%s", comm->message);
    pthread_mutex_unlock(&comm->lock);
    if (is_new)
        cf_nccl_message_print();
    return result;
}

ncclResult_t cf_nccl_comm_error(struct ncclComm *comm)
{
    return lasting_error(comm, CF_OK, true);
}

ncclResult_t cf_nccl_comm_check_open(struct ncclComm *comm, const char *function)
{
    if (cf_nccl_comm_is_stopped(comm))
        return cf_nccl_fail(ncclInvalidUsage, "%s: the communicator was aborted or revoked",
                            function);
    if (comm->inner && !comm->finalized)
        return ncclSuccess;
    if (cf_nccl_comm_error(comm) != ncclSuccess)
        return cf_nccl_comm_error(comm);
    return cf_nccl_fail(ncclInvalidUsage, "%s: the communicator was finalized", function);
}

ncclResult_t cf_nccl_comm_settle(struct ncclComm *comm, cf_status status)
{
    char message[CF_NCCL_MESSAGE_MAX];
    /* NCCL has no way to clear these two. */
    bool lasts = status == CF_ERROR_REFUSED || status == CF_ERROR_MISMATCH;
    ncclResult_t result;

    if (status != CF_OK)
        snprintf(message, sizeof message, "%s", cf_last_error());
    result = lasting_error(comm, lasts ? status : CF_OK, status != CF_OK);
    if (result != ncclSuccess || status == CF_OK)
        return result;
    return cf_nccl_fail(cf_nccl_result_of(status), "%s", message);
}

ncclResult_t cf_nccl_comm_break(struct ncclComm *comm, ncclResult_t result)
{
    pthread_mutex_lock(&comm->lock);
    latch(comm, result, cf_nccl_message());
    if (comm->inner)
        cf_comm_abort(comm->inner);
    pthread_mutex_unlock(&comm->lock);
    return result;
}

/* The runtime calls this only while it waits, so stopping an idle rank aborts no one: see end.c. */
static void watch_for_stop(void *context)
{
    struct ncclComm *comm = context;

    if (comm->parent &&
        __atomic_load_n(&comm->parent->stopped, __ATOMIC_ACQUIRE) & comm->parent_stops)
        __atomic_fetch_or(&comm->stopped, CF_NCCL_STOP_WANTED, __ATOMIC_RELEASE);
    if (comm->inner && cf_nccl_comm_is_stopped(comm) &&
        !(__atomic_fetch_or(&comm->stopped, CF_NCCL_STOP_TOLD, __ATOMIC_RELAXED) &
          CF_NCCL_STOP_TOLD))
        cf_comm_abort(comm->inner);
}

cf_comm_config cf_nccl_comm_config(struct ncclComm *comm)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;

    config.device = comm->gpu.device;
    config.progress = watch_for_stop;
    config.progress_context = comm;
    config.cancel = &comm->stopped;
    return config;
}
