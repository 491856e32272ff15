/*
 * Moving one part per rank between a root and all ranks, a piece of each part at a time.
 *
 * Each node has a hub, which serves the node's other ranks through their rings: the root on its own
 * node, and else the first rank. First ranks also pass on what belongs to the nodes behind them.
 * Every pipe is a stream of the pieces that cross it, node by node and rank by rank, so both of its
 * ends know what each byte is.
 */
#include "base/text.h"
#include "runtime/host/steps.h"

enum {
    NO_LINK = UINT8_MAX
};

/* A buffer, or else a pipe. */
struct end {
    char *memory;
    struct cf_pipe *pipe;
};

struct passage {
    struct cf_flow *flow;
    bool from_root;
    bool is_root;
    bool is_hub;
    size_t part_bytes;
    char *whole;           /* the root's */
    char *part;            /* this rank's */
    struct cf_pipe *inner; /* toward the root */
};

static void finish_message(struct cf_flow *flow, struct cf_pipe *pipe, bool writing)
{
    if (writing)
        cf_pipe_send(flow, pipe, pipe->used);
    else
        cf_pipe_release(flow, pipe);
    pipe->slot = NULL;
}

/* Where an end's next bytes are, having cut `bytes` to those in a row. NULL if the call failed. */
static char *reach(struct cf_flow *flow, const struct end *end, bool writing, size_t *bytes)
{
    struct cf_pipe *pipe = end->pipe;

    if (!pipe)
        return end->memory;
    if (!pipe->slot) {
        pipe->used = 0;
        pipe->length = pipe->slot_bytes;
        pipe->slot = writing ? cf_pipe_await_room(flow, pipe)
                             : cf_pipe_await_message(flow, pipe, &pipe->length);
    }
    *bytes = cf_smaller(*bytes, pipe->length - pipe->used);
    return pipe->slot ? pipe->slot + pipe->used : NULL;
}

static void advance(struct cf_flow *flow, struct end *end, bool writing, size_t bytes)
{
    if (!end->pipe) {
        end->memory += bytes;
        return;
    }
    end->pipe->used += bytes;
    if (end->pipe->used == end->pipe->length)
        finish_message(flow, end->pipe, writing);
}

static void move(const struct passage *passage, struct end inner, struct end outer, size_t bytes)
{
    struct cf_flow *flow = passage->flow;
    struct end *source = passage->from_root ? &inner : &outer;
    struct end *target = passage->from_root ? &outer : &inner;

    while (bytes > 0 && !flow->failed_call) {
        size_t run = bytes;
        const char *from = reach(flow, source, false, &run);
        char *to = from ? reach(flow, target, true, &run) : NULL;

        if (!to)
            return;
        cf_flow_copy(flow, to, from, run);
        advance(flow, target, true, run);
        advance(flow, source, false, run);
        bytes -= run;
    }
}

static void move_piece(const struct passage *passage, int rank, struct end outer, size_t offset,
                       size_t bytes)
{
    struct end inner = {.pipe = passage->inner};

    if (passage->is_root)
        inner.memory = passage->whole + (size_t)rank * passage->part_bytes + offset;
    move(passage, inner, outer, bytes);
}

static void serve_own_node(const struct passage *passage, size_t offset, size_t bytes)
{
    struct cf_flow *flow = passage->flow;
    struct end own = {passage->part + offset, NULL};

    if (!passage->is_hub) {
        move_piece(passage, flow->shape.rank, own, offset, bytes);
        return;
    }
    for (int local_rank = 0; local_rank < flow->shape.local_ranks; local_rank++)
        move_piece(passage, cf_flow_member(flow, local_rank),
                   local_rank == flow->shape.local_rank
                       ? own
                       : (struct end){NULL, &flow->rings[local_rank]},
                   offset, bytes);
}

/* The pipe by which this rank passes on another node's pieces, or NULL if it has no part in that.
 */
static struct cf_pipe *toward(const struct passage *passage, int node)
{
    struct cf_flow *flow = passage->flow;

    if (flow->shape.local_rank != 0)
        return passage->is_root ? &flow->rings[0] : NULL;
    return flow->routes[node] == NO_LINK ? NULL : flow->links + flow->routes[node];
}

static void serve_all(const struct passage *passage, size_t offset, size_t bytes)
{
    const struct cf_layout *layout = passage->flow->layout;

    for (int node = 0; node < layout->nodes; node++) {
        struct end outer = {.pipe = node == layout->node ? NULL : toward(passage, node)};

        if (node == layout->node)
            serve_own_node(passage, offset, bytes);
        for (int i = 0; outer.pipe && i < cf_layout_count(layout, node); i++)
            move_piece(passage, cf_layout_member(layout, node, i), outer, offset, bytes);
    }
}

static uint8_t link_to(const struct cf_tree *tree, int neighbour)
{
    uint8_t link = 0;

    while (tree->neighbours[link] != neighbour)
        link++;
    return link;
}

/*
 * For each node, the link by which its way from the root's node leaves this one, or NO_LINK. This
 * node's own entry is the link by which its way arrives.
 */
static void find_routes(struct cf_flow *flow, int root_node)
{
    int nodes = flow->layout->nodes;
    int own = flow->layout->node;

    for (int node = 0; node < nodes && flow->routed_from != root_node; node++) {
        flow->routes[node] = NO_LINK;
        for (int at = root_node, next; at != node; at = next) {
            next = cf_tree_hop(nodes, at, node);
            if (at == own || (node == own && next == own))
                flow->routes[node] = link_to(&flow->tree, at == own ? next : at);
        }
    }
    flow->routed_from = root_node;
}

static void open_pipes(struct passage *passage, int root)
{
    struct cf_flow *flow = passage->flow;
    const struct cf_layout *layout = flow->layout;
    int hub = layout->node_of[root] == layout->node ? root : cf_flow_member(flow, 0);

    passage->is_hub = hub == layout->rank;
    if (layout->local_rank == 0)
        find_routes(flow, layout->node_of[root]);
    if (!passage->is_hub)
        passage->inner = cf_pipe_through_ring(flow, layout->local_rank, hub);
    else if (!passage->is_root)
        passage->inner = flow->links + flow->routes[layout->node];
    for (int local_rank = 0; passage->is_hub && local_rank < layout->local_ranks; local_rank++)
        cf_pipe_through_ring(flow, local_rank, cf_flow_member(flow, local_rank));
}

/* A stream's last message is short. A reader has come to its end, unless it was too long. */
static void close_pipes(struct cf_flow *flow, const struct passage *passage, struct cf_pipe *pipes,
                        int count)
{
    for (struct cf_pipe *pipe = pipes; pipe < pipes + count; pipe++) {
        if (pipe->slot && (pipe == passage->inner) != passage->from_root)
            finish_message(flow, pipe, true);
        else if (pipe->slot && !flow->failed_call)
            cf_pipe_fail(flow, pipe);
    }
}

static void run(const cf_call *call, struct cf_flow *flow, bool from_root)
{
    struct passage passage = {
        .flow = flow,
        .from_root = from_root,
        .is_root = call->root == flow->shape.rank,
        .part_bytes = cf_bytes(1, call->count, call->dtype),
        .whole = (char *)(from_root ? call->send.address : call->recv.address),
        .part = (char *)(from_root ? call->recv.address : call->send.address),
    };
    size_t piece = flow->shape.stage_bytes / CF_SLOTS;

    if (flow->met)
        cf_flow_fail_op(flow, "cf_flow_from_root and cf_flow_to_root are whole calls");
    if (!cf_flow_meet(flow))
        return;
    open_pipes(&passage, call->root);
    for (size_t offset = 0; offset < passage.part_bytes && !flow->failed_call; offset += piece)
        (passage.is_root || flow->shape.local_rank == 0 ? serve_all : serve_own_node)(
            &passage, offset, cf_smaller(piece, passage.part_bytes - offset));
    close_pipes(flow, &passage, flow->links, flow->network.link_count);
    close_pipes(flow, &passage, flow->rings, flow->shape.local_ranks);
}

void cf_flow_from_root(const cf_call *call, cf_flow *flow)
{
    run(call, flow, true);
}

void cf_flow_to_root(const cf_call *call, cf_flow *flow)
{
    run(call, flow, false);
}
