/* How stream-ordered errors reach the caller: status, sync and abort. */
#include <inttypes.h>

#include "base/text.h"
#include "runtime/signature.h"

/* How long aborted kernels get to end, and how much longer than a kernel the host waits. */
#define GRACE_NS (5 * CF_SECOND)

static uint64_t load(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* Takes apart a CF_BROKEN word. */
static cf_status explain_broken(const cf_comm *comm, uint64_t broken)
{
    const cf_report *report = &comm->gpu.pinned->report;
    cf_status status = (cf_status)(uint8_t)broken;
    int origin = (int)((broken >> 8) % CF_MAX_RANKS);
    unsigned awaited = 1U << (broken >> 16) % CF_MAX_RANKS;
    char message[CF_MESSAGE_MAX] = "";

    if (status == CF_ERROR_PEER) {
        cf_bootstrap_names(&comm->bootstrap, awaited, message);
        return cf_fail(status, "call %" PRIu64 ": %s has left the communicator without making it",
                       broken >> 24, message);
    }
    cf_bootstrap_name(&comm->bootstrap, origin, message);
    if (status != CF_ERROR_TIMEOUT)
        return cf_fail(CF_ERROR_ABORTED, "%s aborted the communicator", message);
    for (int rank = 0; rank < comm->bootstrap.ranks && origin == comm->bootstrap.rank; rank++)
        awaited |= __atomic_load_n(&report->awaited[rank], __ATOMIC_RELAXED) << rank;
    cf_text_append(message, sizeof message, " timed out waiting for ");
    cf_bootstrap_names(&comm->bootstrap, awaited, message);
    return cf_fail(CF_ERROR_TIMEOUT,
                   "call %" PRIu64 ": %s; if that is only slow, raise COLLFORGE_TIMEOUT",
                   broken >> 24, message);
}

cf_status cf_comm_check(const cf_comm *comm)
{
    const cf_report *report = &comm->gpu.pinned->report;
    uint64_t broken = load(&report->broken);
    char first[CF_MESSAGE_MAX] = "";
    cf_status status = CF_OK;

    if (!broken)
        broken = load(&report->abort);
    if (load(&report->latched) != load(&report->cleared))
        status = cf_signature_explain(comm, report);
    if (!broken)
        return status;
    /* That is most likely why the other rank stopped. */
    if (status != CF_OK)
        cf_text_append(first, sizeof first, ". Before that, %s", cf_last_error());
    status = explain_broken(comm, broken);
    return cf_fail(status, "%s%s", cf_last_error(), first);
}

cf_status cf_comm_status(cf_comm *comm)
{
    return comm ? cf_comm_result(comm, cf_comm_check(comm)) : cf_comm_fail_null(__func__);
}

/* Whether a call has started since the sample before the last. Asks for a new sample. */
static bool has_advanced(cf_comm *comm, uint64_t *previous)
{
    uint64_t *sample = &comm->gpu.pinned->epoch_sample;
    uint64_t epoch = load(sample);
    bool advanced = epoch != *previous;

    *previous = epoch;
    if (comm->window.mapped >> comm->bootstrap.rank & 1)
        cf_cu.copy_to_host(sample, CF_WINDOW_FIELD(&comm->window, comm->bootstrap.rank, epoch),
                           sizeof *sample, comm->gpu.stream);
    return advanced;
}

/* A kernel that has started ends by itself. The limit here is for one that never gets to start. */
cf_status cf_comm_drain(cf_comm *comm)
{
    const cf_report *report = &comm->gpu.pinned->report;
    struct cf_wait wait = cf_wait_begin(&comm->patience);
    struct cf_wait until_sample = wait;
    uint64_t epoch = load(&comm->gpu.pinned->epoch_sample);
    CUresult result;

    cf_wait_extend(&wait, GRACE_NS);
    until_sample.limit = CF_SECOND;
    while ((result = cf_cu.event_query(comm->order.latest)) == CUDA_ERROR_NOT_READY) {
        if (load(&report->abort)) {
            cf_wait_shorten(&wait, GRACE_NS);
        } else if (cf_wait_left(&until_sample) == 0) {
            cf_wait_extend(&until_sample, CF_SECOND);
            if (has_advanced(comm, &epoch))
                wait.start = cf_wait_begin(&comm->patience).start;
        }
        if (cf_wait_pause(&wait))
            continue;
        if (load(&report->abort))
            return cf_fail(CF_ERROR_ABORTED, "aborted, with a call still queued behind other work");
        return cf_fail(CF_ERROR_TIMEOUT,
                       "a call of rank %d is still queued behind other work on its stream: "
                       "see what that waits for, or raise COLLFORGE_TIMEOUT",
                       comm->bootstrap.rank);
    }
    return cf_driver_check(result, "finish the communicator's calls");
}

cf_status cf_comm_sync(cf_comm *comm)
{
    struct cf_visit visit;
    cf_status status;

    if (!comm)
        return cf_comm_fail_null(__func__);
    visit = cf_gpu_enter(&comm->gpu);
    status = cf_comm_drain(comm);
    cf_gpu_leave(&comm->gpu, visit);
    if (status == CF_OK) {
        cf_report *report = &comm->gpu.pinned->report;

        status = cf_comm_check(comm);
        __atomic_store_n(&report->cleared, load(&report->latched), __ATOMIC_RELEASE);
    }
    return cf_comm_result(comm, status);
}

/* Queues a copy of a pinned word to `offset` in every rank's scratch. */
static CUresult tell_all(cf_comm *comm, size_t offset, const uint64_t *word)
{
    const struct cf_window *window = &comm->window;
    CUresult result = CUDA_SUCCESS;

    for (int rank = 0; rank < window->ranks && result == CUDA_SUCCESS; rank++)
        if (window->mapped >> rank & 1)
            result = cf_cu.copy_to_gpu(window->base + (size_t)rank * window->stride + offset, word,
                                       sizeof *word, comm->gpu.stream);
    return result;
}

CUresult cf_comm_break(cf_comm *comm)
{
    uint64_t *word = &comm->gpu.pinned->report.abort;

    __atomic_store_n(word, CF_BROKEN(CF_ERROR_ABORTED, comm->bootstrap.rank, 0, 0),
                     __ATOMIC_RELEASE);
    /* A waiting kernel of ours passes the word on, but there may be none. */
    return tell_all(comm, offsetof(cf_scratch, broken), word);
}

cf_status cf_comm_abort(cf_comm *comm)
{
    struct cf_visit visit;
    CUresult result;

    if (!comm)
        return cf_comm_fail_null(__func__);
    /* The thread that this wakes may go straight on to destroy the communicator. */
    pthread_mutex_lock(&comm->lock);
    visit = cf_gpu_enter(&comm->gpu);
    result = cf_comm_break(comm);
    cf_gpu_leave(&comm->gpu, visit);
    pthread_mutex_unlock(&comm->lock);
    return cf_driver_check(result, "tell the other ranks of the abort");
}

cf_status cf_comm_leave(cf_comm *comm)
{
    size_t offset = offsetof(cf_scratch, left) + (size_t)comm->bootstrap.rank * sizeof(uint64_t);

    comm->gpu.pinned->leaving = 1;
    /* If this fails, the peers still have their timeout. */
    tell_all(comm, offset, &comm->gpu.pinned->leaving);
    return cf_gpu_finish(&comm->gpu, &comm->patience);
}
