/* How errors that outlast a call reach the caller: status, sync and abort. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "runtime/signature.h"

/* How long aborted kernels get to end, and how much longer than a kernel the host waits. */
#define GRACE_NS (5 * CF_SECOND)

/* Why a communicator is beyond use, whether a kernel or the host has found out. */
struct breakage {
    cf_status status;
    uint64_t call; /* 0 if this rank was in no collective */
    int origin;
    int awaited;
    unsigned also_awaited; /* a bit per rank */
    bool left;             /* the awaited rank has destroyed its communicator, or died */
};

static uint64_t load(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* Takes apart a CF_BROKEN word. */
static struct breakage found_by_kernel(const cf_comm *comm, uint64_t broken)
{
    struct breakage found = {
        .status = (cf_status)(uint8_t)broken,
        .call = broken >> 24,
        .origin = (uint8_t)(broken >> 8) % comm->layout.ranks,
        .awaited = (uint8_t)(broken >> 16) % comm->layout.ranks,
        .left = (uint8_t)broken == CF_ERROR_PEER,
    };

    for (int rank = 0; rank < comm->layout.ranks && found.origin == comm->layout.rank; rank++)
        found.also_awaited |=
            __atomic_load_n(&cf_comm_report(comm)->awaited[rank], __ATOMIC_RELAXED) << rank;
    found.also_awaited &= ~(1U << found.awaited);
    return found;
}

static struct breakage find_breakage(cf_comm *comm)
{
    struct cf_flow *flow = &comm->flow;
    uint64_t failed_call = load(&flow->failed_call);
    uint64_t call = failed_call & ~CF_PAIRWISE ? failed_call - flow->test_calls : 0;
    uint64_t departure = load(&flow->departure);
    uint64_t cause;

    if (cf_comm_report(comm) && load(&cf_comm_report(comm)->broken))
        return found_by_kernel(comm, load(&cf_comm_report(comm)->broken));
    if (departure)
        return (struct breakage){CF_ERROR_PEER, call, .awaited = cf_alarm_rank(departure),
                                 .left = true};
    /* A kernel that gave up before the proxy ever heard of it. */
    if (comm->proxy.running && cf_queue_is_stopped(&comm->proxy.queue))
        cf_alarm_break(cf_flow_alarm(flow),
                       cf_alarm_cause(CF_ERROR_DRIVER, comm->layout.rank, comm->layout.rank));
    cause = load(&cf_flow_alarm(flow)->broken);
    return (struct breakage){cf_alarm_status(cause), call, cf_alarm_origin(cause),
                             .awaited = cf_alarm_rank(cause),
                             .left = cf_alarm_status(cause) == CF_ERROR_PEER &&
                                     cf_alarm_origin(cause) == cf_alarm_rank(cause)};
}

static cf_status explain_breakage(const cf_comm *comm, const struct breakage *found)
{
    char message[CF_MESSAGE_MAX] = "";

    if (found->call && found->status != CF_ERROR_ABORTED)
        cf_text_append(message, sizeof message, "call %" PRIu64 ": ", found->call);
    cf_layout_name(&comm->layout, found->left ? found->awaited : found->origin, message);
    if (found->left)
        return cf_fail(found->status, "%s has left or died without finishing %s", message,
                       found->call ? "it" : "a call");
    if (found->status == CF_ERROR_ABORTED)
        return cf_fail(found->status, "%s aborted the communicator", message);
    if (found->status == CF_ERROR_DRIVER && found->awaited == found->origin)
        return cf_fail(found->status, "%s lost touch with its kernel, or was stopped", message);
    cf_text_append(message, sizeof message,
                   found->status == CF_ERROR_TIMEOUT ? " timed out waiting for "
                   : found->status == CF_ERROR_PEER  ? " lost its connection to "
                                                     : " read a wrong value from ");
    cf_layout_name(&comm->layout, found->awaited, message);
    for (int rank = 0; found->also_awaited >> rank; rank++) {
        if (!(found->also_awaited >> rank & 1))
            continue;
        cf_text_append(message, sizeof message, ", ");
        cf_layout_name(&comm->layout, rank, message);
    }
    return cf_fail(
        found->status, "%s%s", message,
        found->status == CF_ERROR_TIMEOUT ? "; if that is only slow, raise COLLFORGE_TIMEOUT" : "");
}

static void judge_reported(const cf_comm *comm, const cf_report *report, bool recount,
                           struct cf_verdict *verdict)
{
    for (int rank = 0; rank < comm->layout.ranks; rank++) {
        struct cf_signature signature;

        memcpy(&signature, report->signature[rank], sizeof signature);
        if (recount)
            signature = cf_signature_recount(signature, report->aside[rank],
                                             cf_dtype_size(cf_signature_dtype(&signature)));
        cf_verdict_add(verdict, rank == 0, rank, &signature);
    }
}

/* Whether a stream-ordered call has a verdict of no that is yet to be cleared. */
static bool find_latch(cf_comm *comm, struct cf_finding *finding)
{
    const cf_report *report = cf_comm_report(comm);

    if (!report)
        return cf_proxy_find_latch(&comm->proxy, finding);
    if (load(&report->latched) == load(&report->cleared))
        return false;
    *finding = (struct cf_finding){.call = load(&report->latched)};
    memcpy(finding->reason, report->aside, sizeof finding->reason);
    finding->dispute = report->dispute;
    if (finding->call & CF_PAIRWISE)
        return true;
    judge_reported(comm, report, false, &finding->verdict);
    if (cf_verdict_is_yes(&finding->verdict))
        judge_reported(comm, report, true, &finding->verdict);
    return true;
}

/* `finding` is NULL if nothing is latched. */
static cf_status explain(const cf_comm *comm, const struct breakage *found,
                         const struct cf_finding *finding)
{
    char first[CF_MESSAGE_MAX];

    if (found->status == CF_OK)
        return finding ? cf_finding_explain(comm, finding) : CF_OK;
    if (!finding)
        return explain_breakage(comm, found);
    /* That is most likely why the other rank stopped. */
    cf_finding_explain(comm, finding);
    cf_error_copy(first, sizeof first);
    explain_breakage(comm, found);
    return cf_fail(found->status, "%s. Before that, %s", cf_last_error(), first);
}

/* Clears only what it reports: a graph that another thread has launched may latch at any time. */
static cf_status check(cf_comm *comm, bool clears)
{
    struct breakage found = find_breakage(comm);
    struct cf_finding finding;
    bool latched = find_latch(comm, &finding);

    if (found.status != CF_OK)
        cf_sentries_tell();
    if (latched && clears && cf_comm_report(comm))
        __atomic_store_n(&cf_comm_report(comm)->cleared, finding.call, __ATOMIC_RELEASE);
    else if (latched && clears)
        cf_proxy_clear(&comm->proxy);
    return explain(comm, &found, latched ? &finding : NULL);
}

cf_status cf_comm_check(cf_comm *comm)
{
    return check(comm, false);
}

cf_status cf_comm_status(cf_comm *comm)
{
    if (cf_comm_usable(comm, __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    return cf_comm_result(comm, cf_comm_check(comm));
}

/* A number that changes while calls get on. That of the ops' kernels is from the last time. */
static uint64_t sign_of_life(cf_comm *comm, bool ask_anew)
{
    struct cf_pinned *pinned = comm->gpu.pinned;
    uint64_t calls = load(&pinned->epoch_sample) + load(&pinned->groups_sample);
    int rank = comm->layout.rank;

    if (comm->proxy.running)
        return load(&comm->proxy.queue.relay->pulse);
    if (ask_anew && comm->path == CF_PATH_KERNELS) {
        cf_cu.copy_to_host(&pinned->epoch_sample, CF_WINDOW_FIELD(&comm->window, rank, epoch),
                           sizeof pinned->epoch_sample, comm->gpu.stream);
        cf_cu.copy_to_host(&pinned->groups_sample,
                           CF_WINDOW_FIELD(&comm->window, rank, pairs.groups),
                           sizeof pinned->groups_sample, comm->gpu.stream);
    }
    return calls;
}

static bool is_aborted(const cf_comm *comm)
{
    return cf_alarm_status(load(&cf_flow_alarm(&comm->flow)->broken)) == CF_ERROR_ABORTED;
}

/* A kernel that has started ends by itself. The limit here is for one that never gets to start. */
cf_status cf_comm_drain(cf_comm *comm)
{
    struct cf_wait wait;
    struct cf_wait until_sample;
    uint64_t life;
    CUresult result;

    if (!cf_order_may_be_busy(&comm->order))
        return CF_OK;
    until_sample = wait = cf_wait_begin(&comm->patience);
    cf_wait_extend(&wait, GRACE_NS);
    until_sample.limit = CF_SECOND;
    life = sign_of_life(comm, false);
    while ((result = cf_order_query(&comm->order)) == CUDA_ERROR_NOT_READY) {
        if (is_aborted(comm)) {
            cf_wait_shorten(&wait, GRACE_NS);
        } else if (cf_wait_left(&until_sample) == 0) {
            uint64_t before = life;

            cf_wait_extend(&until_sample, CF_SECOND);
            life = sign_of_life(comm, true);
            if (life != before)
                wait.start = cf_wait_begin(&comm->patience).start;
        }
        if (cf_wait_pause(&wait))
            continue;
        if (is_aborted(comm))
            return cf_fail(CF_ERROR_ABORTED, "aborted, with a call still queued behind other work");
        return cf_fail(CF_ERROR_TIMEOUT,
                       "a call of rank %d is still queued behind other work on its stream: "
                       "see what that waits for, or raise COLLFORGE_TIMEOUT",
                       comm->layout.rank);
    }
    return cf_driver_check(result, "finish the communicator's calls");
}

cf_status cf_comm_sync(cf_comm *comm)
{
    struct cf_visit visit;
    cf_status status;

    if (cf_comm_usable(comm, __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    visit = cf_gpu_enter(&comm->gpu);
    status = cf_comm_drain(comm);
    cf_gpu_leave(&comm->gpu, visit);
    if (status == CF_OK)
        status = check(comm, true);
    return cf_comm_result(comm, status);
}

CUresult cf_comm_break(cf_comm *comm)
{
    cf_report *report = cf_comm_report(comm);
    CUresult result = CUDA_SUCCESS;

    if (comm->flow.segment.hall)
        cf_alarm_break(cf_flow_alarm(&comm->flow),
                       cf_alarm_cause(CF_ERROR_ABORTED, comm->layout.rank, 0));
    cf_sentries_tell();
    if (!report)
        return CUDA_SUCCESS;
    __atomic_store_n(&report->abort, CF_BROKEN(CF_ERROR_ABORTED, comm->layout.rank, 0, 0),
                     __ATOMIC_RELEASE);
    /* A waiting kernel of ours passes the word on, but there may be none. */
    for (int rank = 0; rank < comm->window.ranks && result == CUDA_SUCCESS; rank++)
        result = cf_cu.copy_to_gpu(CF_WINDOW_FIELD(&comm->window, rank, broken), &report->abort,
                                   sizeof report->abort, comm->gpu.stream);
    return result;
}

cf_status cf_comm_abort(cf_comm *comm)
{
    struct cf_visit visit;
    CUresult result;

    if (cf_comm_usable(comm, __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    /* The thread that this wakes may go straight on to destroy the communicator. */
    pthread_mutex_lock(&comm->lock);
    visit = cf_gpu_enter(&comm->gpu);
    result = cf_comm_break(comm);
    cf_gpu_leave(&comm->gpu, visit);
    pthread_mutex_unlock(&comm->lock);
    return cf_driver_check(result, "tell the other ranks of the abort");
}
