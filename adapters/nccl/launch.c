/* The order in which a group's calls are launched, and the collectives among them. */
#include <stdlib.h>

#include "adapters/nccl/call.h"

static cf_status reduce_with_factor(cf_comm *comm, const struct cf_nccl_call *call)
{
    const struct cf_nccl_factor *own = &call->factor;
    cf_factor factor = {sizeof factor, own->on_gpu ? own->on_gpu : &own->value,
                        own->on_gpu ? CF_MEMORY_GPU : CF_MEMORY_HOST};

    if (call->kind == CF_NCCL_ALLREDUCE)
        return cf_allreduce_premul(comm, call->send, call->recv, call->count, call->dtype, &factor,
                                   CF_MEMORY_GPU, call->stream);
    if (call->kind == CF_NCCL_REDUCE)
        return cf_reduce_premul(comm, call->send, call->recv, call->count, call->dtype, &factor,
                                call->peer, CF_MEMORY_GPU, call->stream);
    return cf_reduce_scatter_premul(comm, call->send, call->recv, call->count, call->dtype, &factor,
                                    CF_MEMORY_GPU, call->stream);
}

static cf_status enqueue(cf_comm *comm, const struct cf_nccl_call *call)
{
    const void *send = call->send;
    void *recv = call->recv;
    size_t count = call->count;
    cf_dtype dtype = call->dtype;
    CUstream stream = call->stream;

    if (call->refusal)
        return cf_comm_refuse(comm, call->refusal, CF_MEMORY_GPU, stream);
    if (call->factor.is_set)
        return reduce_with_factor(comm, call);
    switch (call->kind) {
    case CF_NCCL_ALLREDUCE:
        return cf_allreduce(comm, send, recv, count, dtype, call->redop, CF_MEMORY_GPU, stream);
    case CF_NCCL_REDUCE:
        return cf_reduce(comm, send, recv, count, dtype, call->redop, call->peer, CF_MEMORY_GPU,
                         stream);
    case CF_NCCL_REDUCE_SCATTER:
        return cf_reduce_scatter(comm, send, recv, count, dtype, call->redop, CF_MEMORY_GPU,
                                 stream);
    case CF_NCCL_BROADCAST:
        return cf_broadcast(comm, send, recv, count, dtype, call->peer, CF_MEMORY_GPU, stream);
    case CF_NCCL_ALLGATHER:
        return cf_allgather(comm, send, recv, count, dtype, CF_MEMORY_GPU, stream);
    case CF_NCCL_GATHER:
        return cf_gather(comm, send, recv, count, dtype, call->peer, CF_MEMORY_GPU, stream);
    default:
        return cf_scatter(comm, send, recv, count, dtype, call->peer, CF_MEMORY_GPU, stream);
    }
}

/* Before the kernel, as NCCL does where CUDA cannot tell when one has been launched. */
static ncclResult_t record_launch(const struct cf_nccl_call *call)
{
    struct cf_nccl_visit visit;
    ncclResult_t result = cf_nccl_gpu_enter(call->comm->gpu, &visit);

    if (result != ncclSuccess)
        return result;
    result = cf_nccl_driver_check(cf_nccl_cu.event_record(call->launched, call->stream),
                                  "record the config's launchCompletionEvent");
    cf_nccl_gpu_leave(&visit);
    return result;
}

static ncclResult_t launch_in_turn(const struct cf_nccl_call *call)
{
    struct ncclComm *comm = call->comm;
    ncclResult_t result = call->launched ? record_launch(call) : ncclSuccess;

    comm->calls++;
    if (call->kind == CF_NCCL_ALLTOALL)
        return cf_nccl_first_error(result, cf_nccl_launch_alltoall(call));
    return cf_nccl_first_error(result, cf_nccl_comm_settle(comm, enqueue(comm->inner, call)));
}

static ncclResult_t launch_collective(const struct cf_nccl_call *call)
{
    ncclResult_t result;

    cf_nccl_turn_begin(call->comm);
    result = cf_nccl_comm_check_open(call->comm, call->function);
    if (result == ncclSuccess)
        result = launch_in_turn(call);
    cf_nccl_turn_end(call->comm);
    return result;
}

/*
 * The driver blocks a thread that launches about a thousand kernels ahead, so one that drives
 * several ranks must go round them. A collective's round follows those of the last ones on its
 * communicator and on its stream, which keeps both orders.
 */
static size_t round_of_collective(const struct cf_nccl_call *calls, size_t at)
{
    const struct cf_nccl_call *call = &calls[at];
    bool seen_comm = false;
    bool seen_stream = false;
    size_t round = 0;

    for (size_t i = at; i-- > 0 && !(seen_comm && seen_stream);) {
        bool same_comm = calls[i].comm == call->comm;
        bool same_stream =
            calls[i].stream == call->stream && calls[i].comm->gpu.device == call->comm->gpu.device;

        if (cf_nccl_is_transfer(&calls[i]) || !(same_comm || same_stream))
            continue;
        seen_comm |= same_comm;
        seen_stream |= same_stream;
        if (calls[i].round >= round)
            round = calls[i].round + 1;
    }
    return round;
}

/* All of a communicator's share one. */
static size_t round_of_transfer(const struct cf_nccl_call *calls, size_t at)
{
    for (size_t i = at; i-- > 0;)
        if (cf_nccl_is_transfer(&calls[i]) && calls[i].comm == calls[at].comm)
            return calls[i].round;
    return at;
}

/* Collectives go first, so that ranks agree however they have mixed the two kinds. */
static int compare(const void *left, const void *right)
{
    const struct cf_nccl_call *a = left;
    const struct cf_nccl_call *b = right;

    if (cf_nccl_is_transfer(a) != cf_nccl_is_transfer(b))
        return cf_nccl_is_transfer(a) ? 1 : -1;
    if (a->round != b->round)
        return a->round < b->round ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

ncclResult_t cf_nccl_launch(struct cf_nccl_call *calls, size_t count)
{
    ncclResult_t result = ncclSuccess;
    size_t at = 0;

    for (size_t i = 0; i < count; i++) {
        calls[i].index = i;
        calls[i].round = cf_nccl_is_transfer(&calls[i]) ? round_of_transfer(calls, i)
                                                        : round_of_collective(calls, i);
    }
    qsort(calls, count, sizeof *calls, compare);
    for (; at < count && !cf_nccl_is_transfer(&calls[at]); at++)
        result = cf_nccl_first_error(result, launch_collective(&calls[at]));
    return cf_nccl_first_error(result, cf_nccl_launch_transfers(calls + at, count - at));
}
