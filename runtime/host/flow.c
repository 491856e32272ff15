/* Setting the engine up, and the frame round each call. */
#include "runtime/host/flow.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/host/steps.h"
#include "runtime/reduce/reduce.h"

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    /* One stage of each rank of a node together, within these limits for each. */
    NODE_STAGE_BYTES = 12 * MIB,
    STAGE_MIN = 32 * KIB,
    STAGE_MAX = 2 * MIB,
    /* Where only the node's CPUs touch the stages, they do best to stay in the L2 cache. */
    STAGE_CACHED = 256 * KIB,
    /* A longer output has left the core's caches before the call ends. */
    STREAMED_MIN = 4 * MIB,
    /* Keeps the same place in different ranks' stages out of one set of the cache. */
    AREA_SKEW = 1280,
    SHARE_MIN = 256,
    LANES_MAX = 8,
    /* The slots of all links of a rank, so that a larger job has smaller ones. */
    POOL_BYTES = 4 * MIB,
    SLOT_MIN = 36 * KIB,
    SLOT_MAX = 256 * KIB,
    SLOT_MULTIPLE = 4 * KIB
};

_Static_assert(CF_MEETING_BYTES + 2 * CF_NOTE_BYTES <= SLOT_MIN, "a meeting is one message");

static size_t stage_bytes_for(const struct cf_layout *layout)
{
    size_t bytes = STAGE_MAX;

    while (bytes > STAGE_MIN && bytes * (size_t)layout->most > NODE_STAGE_BYTES)
        bytes /= 2;
    return bytes;
}

static size_t slot_bytes_for(int nodes)
{
    size_t bytes = POOL_BYTES / 2 / CF_SLOTS / (size_t)cf_tree_of(nodes, 0).links;

    return bytes < SLOT_MIN ? SLOT_MIN : cf_smaller(SLOT_MAX, bytes - bytes % SLOT_MULTIPLE);
}

static int lane_member(const struct cf_flow *flow, int node, int lane)
{
    int local_rank = lane * cf_layout_count(flow->layout, node) / flow->shape.lanes;

    return cf_layout_member(flow->layout, node, local_rank);
}

static void lay_out_lanes(struct cf_flow *flow)
{
    const struct cf_layout *layout = flow->layout;
    size_t most = layout->nodes > 1 ? LANES_MAX : flow->stage_bytes / SHARE_MIN;

    flow->shape = (cf_shape){
        .rank = layout->rank,
        .ranks = layout->ranks,
        .nodes = layout->nodes,
        .local_rank = layout->local_rank,
        .local_ranks = layout->local_ranks,
        .lanes = (int)cf_smaller((size_t)layout->fewest, most),
        .lane = -1,
        .most_local_ranks = layout->most,
    };
    for (int lane = 0; lane < flow->shape.lanes; lane++)
        if (lane_member(flow, layout->node, lane) == layout->rank)
            flow->shape.lane = lane;
}

/* A lane's share of a stage, widened to twice its size. */
static size_t work_bytes(const struct cf_flow *flow)
{
    if (flow->layout->nodes == 1)
        return 0;
    return cf_round_up(2 * flow->stage_bytes / (size_t)flow->shape.lanes, SHARE_MIN);
}

static size_t work_offset(const struct cf_flow *flow)
{
    return sizeof(struct cf_hall) + (size_t)flow->layout->local_ranks * sizeof(struct cf_desk);
}

static size_t areas_offset(const struct cf_flow *flow)
{
    return cf_round_up(work_offset(flow) + (size_t)flow->shape.lanes * work_bytes(flow),
                       (size_t)sysconf(_SC_PAGESIZE));
}

static bool map_tables(struct cf_flow *flow)
{
    size_t ranks = (size_t)flow->layout->ranks;
    size_t bytes = cf_round_up((ranks + 1) * sizeof *flow->parts + ranks * sizeof *flow->sizes,
                               (size_t)sysconf(_SC_PAGESIZE));

    flow->parts = cf_map_pinnable(bytes);
    if (!flow->parts)
        return false;
    flow->sizes = (uint64_t *)(flow->parts + ranks + 1);
    flow->table_bytes = bytes;
    return true;
}

cf_status cf_flow_open(struct cf_flow *flow, const struct cf_layout *layout,
                       struct cf_bootstrap *node)
{
    size_t stride;
    size_t lines_offset;
    size_t bytes;
    cf_status status;

    flow->layout = layout;
    flow->tree = cf_tree_of(layout->nodes, layout->node);
    flow->stage_bytes = stage_bytes_for(layout);
    flow->routed_from = -1;
    lay_out_lanes(flow);
    flow->rings = calloc((size_t)layout->local_ranks, sizeof *flow->rings);
    flow->routes = calloc((size_t)layout->nodes, sizeof *flow->routes);

    stride = 3 * flow->stage_bytes + AREA_SKEW;
    lines_offset = cf_round_up(areas_offset(flow) + (size_t)layout->local_ranks * stride,
                               (size_t)sysconf(_SC_PAGESIZE));
    bytes =
        cf_round_up(lines_offset + cf_pairwise_shared_bytes(layout), (size_t)sysconf(_SC_PAGESIZE));
    status = flow->rings && flow->routes && map_tables(flow) ? CF_OK : cf_fail_memory();
    if (status == CF_OK)
        status = cf_pairwise_open(&flow->pairwise, layout);
    status = cf_segment_open(&flow->segment, node, status, bytes);
    if (status != CF_OK)
        return status;
    flow->pairwise.lines = (void *)((char *)flow->segment.hall + lines_offset);
    for (int space = 0; space < CF_SPACES; space++) {
        char *start = (char *)flow->segment.hall;
        size_t lane = flow->shape.lane < 0 ? 0 : (size_t)flow->shape.lane;

        flow->areas[space] = (struct cf_areas){start + areas_offset(flow), stride,
                                               start + work_offset(flow) + lane * work_bytes(flow)};
    }
    return CF_OK;
}

size_t cf_flow_gpu_area_bytes(const struct cf_flow *flow)
{
    return 3 * flow->stage_bytes + work_bytes(flow);
}

void cf_flow_use_gpu_areas(struct cf_flow *flow, char *first, size_t stride)
{
    flow->areas[CF_SPACE_GPU].first = first;
    flow->areas[CF_SPACE_GPU].stride = stride;
}

static bool has_gpu_areas(const struct cf_flow *flow)
{
    return flow->areas[CF_SPACE_GPU].first != flow->areas[CF_SPACE_HOST].first;
}

size_t cf_flow_pinned_bytes(const struct cf_flow *flow)
{
    return has_gpu_areas(flow)
               ? areas_offset(flow)
               : (size_t)((char *)flow->pairwise.lines - (char *)flow->segment.hall);
}

cf_status cf_flow_connect(struct cf_flow *flow, const struct cf_job *job, const struct cf_gpu *gpu)
{
    int peers[CF_MAX_LINKS];
    struct cf_network_plan plan = {peers, .gpu = gpu, .allow_gpudirect = has_gpu_areas(flow)};
    struct cf_areas *gpu_areas = &flow->areas[CF_SPACE_GPU];
    cf_status status;

    if (flow->layout->nodes == 1)
        return CF_OK;
    plan.slot_bytes = slot_bytes_for(flow->layout->nodes);
    for (; flow->shape.lane >= 0 && plan.count < flow->tree.links; plan.count++)
        peers[plan.count] = lane_member(flow, flow->tree.neighbours[plan.count], flow->shape.lane);
    status = cf_network_open(&flow->network, job, &plan);
    if (status == CF_OK)
        status = cf_switchboard_open(job, &flow->network, gpu, &flow->pairwise.board);
    if (status != CF_OK)
        return status;
    for (int i = 0; i < plan.count; i++)
        cf_pipe_over_link(flow, i);
    /* Otherwise the messages are in host memory, and the CPU is nearer to them. */
    if (flow->network.gpudirect)
        gpu_areas->work = gpu_areas->first + (size_t)flow->shape.local_rank * gpu_areas->stride +
                          3 * flow->stage_bytes;
    return cf_sentry_start(job, peers, flow->shape.lane == 0 ? plan.count : 0, cf_flow_alarm(flow),
                           &flow->told, &flow->sentry);
}

void cf_flow_leave(struct cf_flow *flow)
{
    if (flow->segment.hall)
        cf_alarm_depart(cf_flow_alarm(flow),
                        cf_alarm_departure(flow->layout->rank, flow->calls + 1));
    cf_sentry_stop(flow->sentry);
    flow->sentry = NULL;
}

void cf_flow_close(struct cf_flow *flow)
{
    cf_pairwise_close(&flow->pairwise);
    cf_network_close(&flow->network);
    cf_segment_close(&flow->segment);
    if (flow->parts)
        munmap(flow->parts, flow->table_bytes);
    free(flow->routes);
    free(flow->rings);
}

const cf_shape *cf_flow_shape(const cf_flow *flow)
{
    return &flow->shape;
}

static char *stage(const cf_flow *flow, int local_rank, uint64_t meeting)
{
    int area = cf_flow_trades_stages(flow) ? cf_flow_traded(local_rank, meeting) : local_rank;

    return cf_flow_area(flow, area) + meeting % 2 * flow->stage_bytes;
}

char *cf_flow_outgoing(const cf_flow *flow)
{
    return stage(flow, flow->shape.local_rank, flow->meetings + 1);
}

const char *cf_flow_incoming(const cf_flow *flow, int local_rank)
{
    return stage(flow, local_rank, flow->meetings);
}

/* In place, the output's lines have just been read. */
static size_t streamed_bytes(const cf_call *call)
{
    return call->recv.bytes >= STREAMED_MIN && call->recv.address != call->send.address
               ? call->recv.bytes
               : 0;
}

/* GPU memory has no such rider, which would take it off its direct route to the adapter. */
static size_t halving_bytes(const struct cf_flow *flow)
{
    size_t size = cf_dtype_size(flow->call->dtype);
    size_t wide_bytes;

    if (flow->shape.nodes == 1 || flow->queue || size == 0)
        return 0;
    wide_bytes = cf_smaller(flow->network.slot_bytes - CF_MEETING_BYTES, work_bytes(flow));
    return cf_smaller(wide_bytes / cf_flow_wide_size(flow) * size, flow->shape.stage_bytes);
}

static void begin(struct cf_flow *flow, const struct cf_errand *errand)
{
    flow->calls += !errand->call->legs;
    flow->call = errand->call;
    flow->patience = errand->patience;
    flow->queue = errand->queue;
    flow->lookout = errand->lookout;
    flow->withdrawn = false;
    flow->signature = errand->signature;
    flow->own_reason = errand->reason;
    flow->met = errand->call->legs != NULL;
    flow->space = errand->queue ? CF_SPACE_GPU : CF_SPACE_HOST;
    flow->streamed = streamed_bytes(errand->call);
    flow->shape.stage_bytes = errand->queue || flow->shape.nodes > 1
                                  ? flow->stage_bytes
                                  : cf_smaller(flow->stage_bytes, STAGE_CACHED);
    flow->shape.note_bytes = CF_NOTE_BYTES;
    /* Partial results have room for twice these sizes, and 8-bit floats widen to four times. */
    if (flow->shape.nodes > 1 && cf_is_f8(errand->call->dtype)) {
        flow->shape.stage_bytes /= 2;
        flow->shape.note_bytes /= 2;
    }
    flow->shape.halving_bytes = halving_bytes(flow);
    memcpy(flow->shape.switch_points, errand->switch_points, sizeof flow->shape.switch_points);
}

bool cf_flow_run(struct cf_flow *flow, const struct cf_errand *errand)
{
    begin(flow, errand);
    if (cf_flow_may_begin(flow) && errand->run && cf_flow_take_factor(flow))
        errand->run(errand->call, flow);
    if (!flow->met)
        cf_flow_meet(flow);
    if (flow->withdrawn) {
        cf_flow_withdraw(flow);
        return false;
    }
    if (!cf_flow_settle(flow) || (flow->network.link_count > 0 && !cf_flow_flush(flow))) {
        cf_network_hang_up(&flow->network);
        if (flow->pairwise.board)
            cf_switchboard_hang_up(flow->pairwise.board);
        return false;
    }
    __atomic_store_n(&flow->segment.hall->desks[flow->shape.local_rank].life.finished, flow->calls,
                     __ATOMIC_RELEASE);
    return true;
}

struct cf_finding cf_flow_finding(const struct cf_flow *flow)
{
    struct cf_finding finding = {flow->call->legs ? CF_PAIRWISE : flow->calls - flow->test_calls,
                                 flow->verdict, flow->dispute, ""};

    memcpy(finding.reason, flow->reason, sizeof finding.reason);
    return finding;
}
