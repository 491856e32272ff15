/* Rings in shared memory and links between nodes, behind one face. */
#include "runtime/host/steps.h"

void cf_pipe_over_link(struct cf_flow *flow, int link)
{
    struct cf_link *own = &flow->network.links[link];

    flow->links[link] = (struct cf_pipe){
        .peer = own->peer,
        .link = own,
        .out = {own->out[CF_SPACE_HOST], own->out[CF_SPACE_GPU]},
        .in = {own->in[CF_SPACE_HOST], own->in[CF_SPACE_GPU]},
        .slot_bytes = flow->network.slot_bytes,
        .sent = own->posted,
        .taken = own->released,
    };
}

struct cf_pipe *cf_pipe_through_ring(struct cf_flow *flow, int local_rank, int peer)
{
    struct cf_desk *desk = &flow->segment.hall->desks[local_rank];
    char *ring = cf_flow_area(flow, local_rank) + 2 * flow->stage_bytes;

    /* A rank uses only the count that it raises itself, so the peer may have begun already. */
    flow->rings[local_rank] = (struct cf_pipe){
        .peer = peer,
        .desk = desk,
        .out = {ring, ring},
        .in = {ring, ring},
        .slot_bytes = flow->shape.stage_bytes / CF_SLOTS,
        .sent = cf_signal_get(&desk->filled),
        .taken = cf_signal_get(&desk->emptied),
    };
    return &flow->rings[local_rank];
}

char *cf_pipe_room(const struct cf_flow *flow, const struct cf_pipe *pipe)
{
    if (pipe->link ? pipe->sent == pipe->link->freed + CF_SLOTS
                   : !cf_signal_has_reached(&pipe->desk->emptied, pipe->sent + 1 - CF_SLOTS))
        return NULL;
    return pipe->out[flow->link_space] + pipe->sent % CF_SLOTS * pipe->slot_bytes;
}

char *cf_pipe_message(const struct cf_flow *flow, const struct cf_pipe *pipe, size_t *bytes)
{
    size_t slot = pipe->taken % CF_SLOTS;

    if (pipe->link ? pipe->taken == pipe->link->arrived
                   : !cf_signal_has_reached(&pipe->desk->filled, pipe->taken + 1))
        return NULL;
    *bytes = pipe->link ? pipe->link->length[slot] : pipe->desk->length[slot];
    if (pipe->link && pipe->link->landing)
        return pipe->link->landing;
    return pipe->in[flow->link_space] + slot * pipe->slot_bytes;
}

struct cf_stall cf_pipe_stall(const struct cf_pipe *pipe)
{
    return (struct cf_stall){.peer = pipe->peer, .link = pipe->link};
}

char *cf_pipe_await_room(struct cf_flow *flow, const struct cf_pipe *pipe)
{
    struct cf_stall stall = cf_pipe_stall(pipe);
    char *slot;

    stall.signal = pipe->link ? NULL : &pipe->desk->emptied;
    stall.value = pipe->sent + 1 - CF_SLOTS;
    while (!(slot = cf_pipe_room(flow, pipe)) && cf_flow_stall(flow, &stall))
        ;
    return slot;
}

char *cf_pipe_await_message(struct cf_flow *flow, const struct cf_pipe *pipe, size_t *bytes)
{
    struct cf_stall stall = cf_pipe_stall(pipe);
    char *slot;

    stall.signal = pipe->link ? NULL : &pipe->desk->filled;
    stall.value = pipe->taken + 1;
    while (!(slot = cf_pipe_message(flow, pipe, bytes)) && cf_flow_stall(flow, &stall))
        ;
    return slot;
}

void cf_pipe_send(struct cf_flow *flow, struct cf_pipe *pipe, size_t bytes)
{
    pipe->sent++;
    cf_flow_then(flow, pipe, bytes);
}

void cf_pipe_release(struct cf_flow *flow, struct cf_pipe *pipe)
{
    pipe->taken++;
    cf_flow_then(flow, pipe, 0);
}

void cf_pipe_do_chore(struct cf_flow *flow, struct cf_pipe *pipe, size_t bytes)
{
    struct cf_desk *desk = pipe->desk;

    if (pipe->link && bytes > 0) {
        cf_link_post(&flow->network, pipe->link, flow->link_space, bytes);
    } else if (pipe->link) {
        cf_link_release(&flow->network, pipe->link);
    } else if (bytes > 0) {
        uint32_t filled = cf_signal_get(&desk->filled);

        desk->length[filled % CF_SLOTS] = (uint32_t)bytes;
        cf_signal_set(&desk->filled, filled + 1);
    } else {
        cf_signal_set(&desk->emptied, cf_signal_get(&desk->emptied) + 1);
    }
}

bool cf_pipe_fail(struct cf_flow *flow, const struct cf_pipe *pipe)
{
    cf_log(CF_LOG_WARN, "rank %d got a message from rank %d that does not fit the call",
           flow->layout->rank, pipe->peer);
    return cf_flow_fail(flow, cf_alarm_cause(CF_ERROR_PEER, flow->layout->rank, pipe->peer));
}
