/*
 * A group's sends and receives. Those of a communicator are a batch, which is one call of the
 * runtime. A batch that has several streams, or would queue up with another, runs on a side stream
 * that they all wait for.
 */
#include <stdlib.h>

#include "adapters/nccl/call.h"

struct batch {
    struct cf_nccl_call *calls;
    size_t count;
    struct ncclComm *comm;
};

static struct batch batch_at(struct cf_nccl_call *first, const struct cf_nccl_call *end)
{
    struct batch batch = {first, 1, first->comm};

    while (first + batch.count < end && first[batch.count].comm == batch.comm)
        batch.count++;
    return batch;
}

static bool needs_side_stream(struct batch batch, const struct cf_nccl_call *calls, size_t count)
{
    for (const struct cf_nccl_call *call = calls; call < calls + count; call++) {
        bool same_stream = call->stream == batch.calls->stream;

        if (call->comm == batch.comm
                ? !same_stream
                : same_stream && call->comm->gpu.device == batch.comm->gpu.device)
            return true;
    }
    return false;
}

static CUresult open_side_stream(struct ncclComm *comm)
{
    CUresult result = CUDA_SUCCESS;

    if (!comm->event)
        result = cf_nccl_cu.event_create(&comm->event, CU_EVENT_DISABLE_TIMING);
    if (!comm->side_stream && result == CUDA_SUCCESS)
        result = cf_nccl_cu.stream_create(&comm->side_stream, CU_STREAM_NON_BLOCKING);
    return result;
}

static CUresult follow(CUstream later, CUstream earlier, CUevent event)
{
    CUresult result = cf_nccl_cu.event_record(event, earlier);

    return result == CUDA_SUCCESS ? cf_nccl_cu.stream_wait(later, event, CU_EVENT_WAIT_DEFAULT)
                                  : result;
}

static ncclResult_t tie_streams(struct batch batch, bool side_is_later)
{
    struct ncclComm *comm = batch.comm;
    struct cf_nccl_visit visit;
    ncclResult_t entered = cf_nccl_gpu_enter(comm->gpu, &visit);
    CUresult result;

    if (entered != ncclSuccess)
        return cf_nccl_comm_break(comm, entered);
    result = open_side_stream(comm);
    for (size_t i = 0; i < batch.count && result == CUDA_SUCCESS; i++) {
        CUstream stream = batch.calls[i].stream;

        if (i == 0 || stream != batch.calls[i - 1].stream)
            result = side_is_later ? follow(comm->side_stream, stream, comm->event)
                                   : follow(stream, comm->side_stream, comm->event);
    }
    cf_nccl_gpu_leave(&visit);
    if (result == CUDA_SUCCESS)
        return ncclSuccess;
    return cf_nccl_comm_break(comm, cf_nccl_driver_check(result, "order the streams of a group"));
}

static ncclResult_t fork_batch(struct batch batch)
{
    return batch.calls->on_side_stream && batch.comm->inner ? tie_streams(batch, true)
                                                            : ncclSuccess;
}

static ncclResult_t join_batch(struct batch batch)
{
    return batch.calls->on_side_stream && batch.comm->inner ? tie_streams(batch, false)
                                                            : ncclSuccess;
}

static cf_transfer transfer_of(const struct cf_nccl_call *call, bool sends, int peer, size_t offset)
{
    uintptr_t buffer = (uintptr_t)(sends ? call->send : call->recv);

    return (cf_transfer){.size = sizeof(cf_transfer),
                         .direction = sends ? CF_SEND : CF_RECV,
                         .peer = peer,
                         .buffer = (void *)(buffer ? buffer + offset : 0),
                         .count = call->count,
                         .dtype = call->dtype,
                         .refusal = call->refusal};
}

/* Frees the transfers. */
static ncclResult_t send_and_receive(struct ncclComm *comm, cf_transfer *transfers, size_t count,
                                     CUstream stream)
{
    cf_status status;

    if (!transfers)
        return cf_nccl_comm_break(comm, cf_nccl_fail_memory());
    status = cf_sendrecv(comm->inner, transfers, count, CF_MEMORY_GPU, stream);
    free(transfers);
    /* A group that is too long is the one call that the peers would not hear of. */
    if (status == CF_ERROR_ARGUMENT)
        return cf_nccl_comm_break(comm, cf_nccl_check(status));
    return cf_nccl_comm_settle(comm, status);
}

static ncclResult_t launch_batch(struct batch batch)
{
    const struct cf_nccl_call *calls = batch.calls;
    ncclResult_t result = cf_nccl_comm_check_open(batch.comm, calls->function);
    cf_transfer *transfers;

    if (result != ncclSuccess)
        return result;
    transfers = calloc(batch.count, sizeof *transfers);
    for (size_t i = 0; transfers && i < batch.count; i++)
        transfers[i] = transfer_of(&calls[i], calls[i].kind == CF_NCCL_SEND, calls[i].peer, 0);
    batch.comm->calls += batch.count;
    return send_and_receive(batch.comm, transfers, batch.count,
                            calls->on_side_stream ? batch.comm->side_stream : calls->stream);
}

static ncclResult_t for_each_batch(struct cf_nccl_call *calls, size_t count,
                                   ncclResult_t (*step)(struct batch))
{
    ncclResult_t result = ncclSuccess;

    for (size_t at = 0; at < count;) {
        struct batch batch = batch_at(calls + at, calls + count);

        cf_nccl_turn_begin(batch.comm);
        result = cf_nccl_first_error(result, step(batch));
        cf_nccl_turn_end(batch.comm);
        at += batch.count;
    }
    return result;
}

ncclResult_t cf_nccl_launch_transfers(struct cf_nccl_call *calls, size_t count)
{
    ncclResult_t result;

    for (size_t at = 0; at < count;) {
        struct batch batch = batch_at(calls + at, calls + count);

        batch.calls->on_side_stream = needs_side_stream(batch, calls, count);
        at += batch.count;
    }
    /* A fork that came after another batch's join would wait for that batch. */
    result = for_each_batch(calls, count, fork_batch);
    result = cf_nccl_first_error(result, for_each_batch(calls, count, launch_batch));
    return cf_nccl_first_error(result, for_each_batch(calls, count, join_batch));
}

ncclResult_t cf_nccl_launch_alltoall(const struct cf_nccl_call *call)
{
    size_t count = 2 * (size_t)cf_comm_size(call->comm->inner);
    size_t part_bytes = call->count * cf_dtype_size(call->dtype);
    cf_transfer *transfers = calloc(count, sizeof *transfers);

    for (size_t i = 0; transfers && i < count; i++)
        transfers[i] = transfer_of(call, i % 2 == 0, (int)(i / 2), i / 2 * part_bytes);
    return send_and_receive(call->comm, transfers, count, call->stream);
}
