/*
 * Copies and reductions. The CPU does those within host memory, and the relay kernel all that touch
 * the GPU's, in its own time. Work waits for the earlier work that it collides with, and no other.
 */
#include <string.h>

#include "base/text.h"
#include "runtime/host/steps.h"
#include "runtime/reduce/reduce.h"

static bool await_ticket(struct cf_flow *flow, uint64_t ticket)
{
    struct cf_stall stall = {.peer = CF_OWN_GPU};

    while (!cf_queue_is_through(flow->queue, ticket))
        if (!cf_flow_stall(flow, &stall))
            return false;
    return true;
}

void cf_flow_combine(struct cf_flow *flow, const cf_combine *combine)
{
    struct cf_queue *queue = flow->queue;

    if (combine->count == 0 || flow->failed_call)
        return;
    if (queue && !await_ticket(flow, cf_queue_last_collision(queue, combine)))
        return;
    if (!queue || cf_queue_is_host_work(queue, combine)) {
        (combine->sources == 0 ? cf_copy : cf_reduce_arrays)(combine);
        return;
    }
    for (uint64_t first = 0; first < combine->count;) {
        if (!await_ticket(flow, cf_queue_room_ticket(queue)))
            return;
        first += cf_queue_issue(queue, combine, first);
    }
}

void cf_flow_copy(cf_flow *flow, void *to, const void *from, size_t bytes)
{
    if (to == from || bytes == 0 || flow->failed_call)
        return;
    if (flow->queue)
        cf_flow_combine(flow,
                        &(cf_combine){.to = to, .first = from, .count = bytes, .own_index = -1});
    else if ((uintptr_t)to - (uintptr_t)flow->call->recv.address < flow->streamed)
        cf_copy_streaming(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

void cf_flow_contribute(cf_flow *flow, void *to, const void *from, size_t bytes)
{
    cf_dtype dtype = flow->call->dtype;

    if (flow->call->redop != CF_PREMUL_SUM) {
        cf_flow_copy(flow, to, from, bytes);
        return;
    }
    cf_flow_combine(flow, &(cf_combine){.to = to,
                                        .first = from,
                                        .own = from,
                                        .count = bytes / cf_dtype_size(dtype),
                                        .sources = 1,
                                        .divisor = 1,
                                        .to_type = (uint8_t)dtype,
                                        .from_type = (uint8_t)dtype,
                                        .redop = CF_PREMUL_SUM,
                                        .factor = flow->factor});
}

static bool fetch_factor(struct cf_flow *flow)
{
    char *note = cf_flow_next_note(flow);
    size_t size = cf_dtype_size(flow->call->dtype);

    cf_flow_copy(flow, note, (void *)(uintptr_t)flow->call->factor, size);
    if (!cf_flow_settle(flow))
        return false;
    flow->factor = 0;
    memcpy(&flow->factor, note, size);
    return true;
}

bool cf_flow_take_factor(struct cf_flow *flow)
{
    flow->factor = flow->call->factor;
    return flow->call->factor_memory == CF_MEMORY_GPU ? fetch_factor(flow) : !flow->failed_call;
}

void cf_flow_copy_spread(struct cf_flow *flow, char *packed, char *buffer, const cf_spread *spread,
                         size_t position, size_t bytes, bool to_buffer)
{
    /* Longer blocks are worth a copy each. */
    static const size_t short_block = 16384;

    while (bytes > 0) {
        size_t phase = position % spread->block;
        char *at = buffer + position / spread->block * spread->stride + phase;
        cf_combine copy = {.to = to_buffer ? at : packed,
                           .first = to_buffer ? packed : at,
                           .count = cf_smaller(bytes, spread->block - phase),
                           .own_index = -1};

        if (phase == 0 && spread->block <= short_block && bytes >= 2 * spread->block) {
            copy.count = bytes - bytes % spread->block;
            copy.strided = to_buffer ? CF_STRIDED_TO : CF_STRIDED_FROM;
            copy.block = spread->block;
            copy.stride = (int64_t)spread->stride;
        }
        cf_flow_combine(flow, &copy);
        packed += copy.count;
        position += copy.count;
        bytes -= copy.count;
    }
}

void cf_flow_do_chores(struct cf_flow *flow)
{
    for (; flow->chores_done != flow->chores_put; flow->chores_done++) {
        const struct cf_chore *chore = &flow->chores[flow->chores_done % CF_CHORES];

        if (!cf_queue_is_through(flow->queue, chore->ticket))
            return;
        /* Work that a failure has dropped must not go out as if it had been done. */
        if (!flow->failed_call)
            cf_pipe_do_chore(flow, chore->pipe, chore->bytes);
    }
}

void cf_flow_then(struct cf_flow *flow, struct cf_pipe *pipe, size_t bytes)
{
    if (flow->failed_call)
        return;
    if (!flow->queue) {
        cf_pipe_do_chore(flow, pipe, bytes);
        return;
    }
    if (flow->chores_put - flow->chores_done == CF_CHORES && !cf_flow_settle(flow))
        return;
    flow->chores[flow->chores_put++ % CF_CHORES] =
        (struct cf_chore){flow->queue->tickets, pipe, bytes};
    cf_flow_do_chores(flow);
}

bool cf_flow_settle(struct cf_flow *flow)
{
    if (flow->queue && await_ticket(flow, flow->queue->tickets))
        cf_flow_do_chores(flow);
    return !flow->failed_call;
}

static cf_dtype wide_type(const struct cf_flow *flow)
{
    cf_dtype dtype = flow->call->dtype;

    return dtype == CF_F16 || dtype == CF_BF16 || cf_is_f8(dtype) ? CF_F32 : dtype;
}

size_t cf_flow_wide_size(const struct cf_flow *flow)
{
    return cf_dtype_size(wide_type(flow));
}

static uint8_t type_after(const struct cf_flow *flow, bool is_last)
{
    return (uint8_t)(is_last ? flow->call->dtype : wide_type(flow));
}

cf_combine cf_flow_fold(const struct cf_flow *flow, void *to, const void *first, ptrdiff_t stride,
                        size_t count)
{
    bool is_last = flow->shape.nodes == 1;

    return (cf_combine){
        .to = to,
        .first = first,
        .stride = stride,
        .count = count,
        .sources = flow->shape.local_ranks,
        .own_index = -1,
        .divisor = is_last ? flow->shape.ranks : 1,
        .to_type = type_after(flow, is_last),
        .from_type = (uint8_t)flow->call->dtype,
        .redop = (uint8_t)flow->call->redop,
        .factor = flow->factor,
    };
}

cf_combine cf_flow_pair(const struct cf_flow *flow, void *to, const void *own, const void *theirs,
                        size_t count, int link)
{
    bool is_last = link == flow->tree.rounds - 1;

    return (cf_combine){
        .to = to,
        .first = theirs,
        .own = own,
        .count = count,
        .sources = 2,
        .own_index = flow->layout->node > flow->tree.neighbours[link],
        .divisor = is_last ? flow->shape.ranks : 1,
        .to_type = type_after(flow, is_last),
        .from_type = (uint8_t)wide_type(flow),
        .redop = (uint8_t)(flow->call->redop == CF_PREMUL_SUM ? CF_SUM : flow->call->redop),
    };
}
