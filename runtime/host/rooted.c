/*
 * Moving one part per rank between a root and all ranks, a piece of each part at a time.
 *
 * Each node has a hub, which serves the node's other ranks through their rings: the root on its own
 * node, and else the first rank. First ranks also pass on what belongs to the nodes behind them.
 * Every pipe is a stream of the pieces that cross it, node by node and rank by rank, so both of its
 * ends know what each byte is. If the parts are uneven, their sizes go first, the same way.
 */
#include "base/text.h"
#include "runtime/host/steps.h"

enum {
    NO_LINK = UINT8_MAX
};

/* A pipe, or else a place in a buffer. */
struct end {
    struct cf_pipe *pipe;
    char *buffer;
    cf_spread spread;
    size_t position;
};

struct passage {
    struct cf_flow *flow;
    bool from_root;
    int root;
    size_t part_bytes; /* this rank's, and all others' unless they are uneven */
    bool uneven;
    const cf_part *parts; /* the root's, if they are */
    struct end whole;     /* the root's */
    struct end part;

    bool is_root;
    bool is_hub;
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

/* Cuts `bytes` to those that a pipe has, or has room for, in a row. False if the call failed. */
static bool reach(struct cf_flow *flow, const struct end *end, bool writing, size_t *bytes)
{
    struct cf_pipe *pipe = end->pipe;

    if (!pipe)
        return true;
    if (!pipe->slot) {
        pipe->used = 0;
        pipe->length = pipe->slot_bytes;
        pipe->slot = writing ? cf_pipe_await_room(flow, pipe)
                             : cf_pipe_await_message(flow, pipe, &pipe->length);
    }
    *bytes = cf_smaller(*bytes, pipe->length - pipe->used);
    return pipe->slot != NULL;
}

static void advance(struct cf_flow *flow, struct end *end, bool writing, size_t bytes)
{
    end->position += bytes;
    if (!end->pipe)
        return;
    end->pipe->used += bytes;
    if (end->pipe->used == end->pipe->length)
        finish_message(flow, end->pipe, writing);
}

/* Of an end that is not spread. */
static char *address_of(const struct end *end)
{
    return end->pipe ? end->pipe->slot + end->pipe->used : end->buffer + end->position;
}

static void copy(struct cf_flow *flow, const struct end *to, const struct end *from, size_t bytes)
{
    char *packed = cf_flow_outgoing(flow);

    if (!from->spread.block)
        packed = address_of(from);
    else if (!to->spread.block)
        packed = address_of(to);
    if (from->spread.block)
        cf_flow_copy_spread(flow, packed, from->buffer, &from->spread, from->position, bytes,
                            false);
    if (to->spread.block)
        cf_flow_copy_spread(flow, packed, to->buffer, &to->spread, to->position, bytes, true);
    else
        cf_flow_copy(flow, address_of(to), packed, bytes);
}

static void move(const struct passage *passage, struct end inner, struct end outer, size_t bytes)
{
    struct cf_flow *flow = passage->flow;
    struct end *source = passage->from_root ? &inner : &outer;
    struct end *target = passage->from_root ? &outer : &inner;

    while (bytes > 0 && !flow->failed_call) {
        size_t run = bytes;

        if (!reach(flow, source, false, &run) || !reach(flow, target, true, &run))
            return;
        copy(flow, target, source, run);
        advance(flow, target, true, run);
        advance(flow, source, false, run);
        bytes -= run;
    }
}

static size_t piece_bytes(const struct cf_flow *flow)
{
    return flow->shape.stage_bytes / CF_SLOTS;
}

/* Moves the piece at `offset` of one of the layout's members. Returns whether more follow. */
static bool move_piece(const struct passage *passage, int member, struct end outer, size_t offset)
{
    const struct cf_flow *flow = passage->flow;
    size_t rank = (size_t)flow->layout->members[member];
    size_t bytes = passage->uneven ? flow->sizes[member] : passage->part_bytes;
    struct end inner = passage->is_root ? passage->whole : (struct end){.pipe = passage->inner};

    if (offset >= bytes)
        return false;
    inner.position = (passage->parts ? passage->parts[rank].start : rank * bytes) + offset;
    outer.position = offset;
    move(passage, inner, outer, cf_smaller(bytes - offset, piece_bytes(flow)));
    return bytes - offset > piece_bytes(flow);
}

static bool serve_own_node(const struct passage *passage, size_t offset)
{
    struct cf_flow *flow = passage->flow;
    int first = flow->layout->first[flow->layout->node];
    int own = flow->shape.local_rank;
    bool more = false;

    if (!passage->is_hub)
        return move_piece(passage, first + own, passage->part, offset);
    for (int i = 0; i < flow->shape.local_ranks; i++)
        more |=
            move_piece(passage, first + i,
                       i == own ? passage->part : (struct end){.pipe = &flow->rings[i]}, offset);
    return more;
}

/* The pipe by which this rank passes on another node's pieces, or NULL if it has no part in that.
 */
static struct cf_pipe *toward(const struct passage *passage, int node)
{
    struct cf_flow *flow = passage->flow;

    if (node == flow->layout->node)
        return NULL;
    if (flow->shape.local_rank != 0)
        return passage->is_root ? &flow->rings[0] : NULL;
    return flow->routes[node] == NO_LINK ? NULL : flow->links + flow->routes[node];
}

static bool serve_all(const struct passage *passage, size_t offset)
{
    const struct cf_layout *layout = passage->flow->layout;
    bool more = false;

    for (int node = 0; node < layout->nodes; node++) {
        struct end outer = {.pipe = toward(passage, node)};

        if (node == layout->node)
            more |= serve_own_node(passage, offset);
        for (int i = layout->first[node]; outer.pipe && i < layout->first[node + 1]; i++)
            more |= move_piece(passage, i, outer, offset);
    }
    return more;
}

/* Between the table of sizes and the pipe toward the root, or else those that lead away from it. */
static void move_sizes(const struct passage *passage, bool inner)
{
    struct cf_flow *flow = passage->flow;
    const struct cf_layout *layout = flow->layout;
    bool is_roots_node = layout->node_of[passage->root] == layout->node;

    for (int node = 0; node < layout->nodes; node++) {
        struct end table = {.buffer = (char *)(flow->sizes + layout->first[node])};
        struct cf_pipe *outer = toward(passage, node);
        size_t bytes = (size_t)cf_layout_count(layout, node) * sizeof *flow->sizes;

        if (!inner && outer)
            move(passage, table, (struct end){.pipe = outer}, bytes);
        else if (inner && !passage->is_root && (outer || (node == layout->node && !is_roots_node)))
            move(passage, (struct end){.pipe = passage->inner}, table, bytes);
    }
}

/* The ranks of a node have shown each other their counts, and the root knows all. */
static void learn_sizes(const struct passage *passage)
{
    struct cf_flow *flow = passage->flow;
    const struct cf_layout *layout = flow->layout;

    for (int i = 0; i < layout->local_ranks; i++)
        flow->sizes[layout->first[layout->node] + i] =
            cf_bytes(1, cf_flow_post(flow, i)->signature.field[CF_FIELD_COUNT], flow->call->dtype);
    if (!passage->is_root && layout->local_rank != 0)
        return;
    move_sizes(passage, passage->from_root);
    cf_flow_settle(flow);
    /* Its own table bounds what the root touches, whatever has come over the wire. */
    for (int i = 0; passage->parts && i < layout->ranks; i++)
        flow->sizes[i] = passage->parts[layout->members[i]].bytes;
    move_sizes(passage, !passage->from_root);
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

static void open_pipes(struct passage *passage)
{
    int root = passage->root;
    struct cf_flow *flow = passage->flow;
    const struct cf_layout *layout = flow->layout;
    int hub = layout->node_of[root] == layout->node ? root : cf_flow_member(flow, 0);

    passage->is_root = root == layout->rank;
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

static void pass(struct passage passage)
{
    struct cf_flow *flow = passage.flow;
    bool more = true;

    open_pipes(&passage);
    if (passage.uneven)
        learn_sizes(&passage);
    for (size_t offset = 0; more && !flow->failed_call; offset += piece_bytes(flow))
        more = (passage.is_root || flow->shape.local_rank == 0 ? serve_all
                                                               : serve_own_node)(&passage, offset);
    close_pipes(flow, &passage, flow->links, flow->network.link_count);
    close_pipes(flow, &passage, flow->rings, flow->shape.local_ranks);
}

bool cf_flow_ask_root(struct cf_flow *flow, cf_part *own)
{
    pass((struct passage){flow, true, flow->call->root, sizeof *own,
                          .whole.buffer = (char *)flow->call->parts, .part.buffer = (char *)own});
    return cf_flow_settle(flow);
}

static void run(const cf_call *call, struct cf_flow *flow, bool from_root)
{
    struct end send = {NULL, (char *)call->send.address, call->send_spread, 0};
    struct end recv = {NULL, (char *)call->recv.address, call->recv_spread, 0};

    if (flow->met)
        cf_flow_fail_op(flow, "cf_flow_from_root and cf_flow_to_root are whole calls");
    if (cf_flow_meet(flow))
        pass((struct passage){flow, from_root, call->root, cf_bytes(1, call->count, call->dtype),
                              call->uneven, call->parts, from_root ? send : recv,
                              .part = from_root ? recv : send});
}

void cf_flow_from_root(const cf_call *call, cf_flow *flow)
{
    run(call, flow, true);
}

void cf_flow_to_root(const cf_call *call, cf_flow *flow)
{
    run(call, flow, false);
}
