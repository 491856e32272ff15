#include "bench/nccl/probe.h"

#include <math.h>

enum {
    NODES_MAX = 64,
    COPIES = 10,
    COPY_SAMPLES = 5
};

#define FUNCTIONS(X)                                                                               \
    X(device, cuCtxGetDevice, 2000, "")                                                            \
    X(attribute, cuDeviceGetAttribute, 2000, "")                                                   \
    X(memory, cuMemGetInfo, 3020, "_v2")                                                           \
    X(nodes, cuGraphGetNodes, 10000, "")                                                           \
    X(node_type, cuGraphNodeGetType, 10000, "")                                                    \
    X(kernel_of, cuGraphKernelNodeGetParams, 12000, "_v2")                                         \
    X(occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, "")

static struct {
    FUNCTIONS(CF_DRIVER_FIELD)
} driver;

void cf_probe_load(void)
{
#define FIND(field, name, version, suffix) cf_cuda_load(#name suffix, (void *)&driver.field);
    FUNCTIONS(FIND)
}

static int multiprocessors(void)
{
    CUdevice device;
    int count;

    CF_CUDA(driver.device(&device));
    CF_CUDA(driver.attribute(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    return count;
}

static struct cf_grid grid_of(CUgraphNode node)
{
    CUDA_KERNEL_NODE_PARAMS kernel = {0};
    CUgraphNodeType type;
    int each = 0;

    CF_CUDA(driver.node_type(node, &type));
    if (type != CU_GRAPH_NODE_TYPE_KERNEL || driver.kernel_of(node, &kernel) != CUDA_SUCCESS)
        return (struct cf_grid){0};
    if (driver.occupancy(&each, kernel.func ? kernel.func : (CUfunction)kernel.kern,
                         (int)(kernel.blockDimX * kernel.blockDimY * kernel.blockDimZ),
                         kernel.sharedMemBytes) != CUDA_SUCCESS)
        each = 0;
    return (struct cf_grid){.blocks = (int)(kernel.gridDimX * kernel.gridDimY * kernel.gridDimZ),
                            .resident = each * multiprocessors()};
}

struct cf_grid cf_probe_grid(const struct cf_contender *contender, struct cf_workload workload)
{
    const struct cf_seat *seat = contender->seat;
    struct cf_grid widest = {0};
    CUgraphNode nodes[NODES_MAX];
    size_t count = NODES_MAX;
    CUgraph graph;

    workload.send = contender->send;
    workload.recv = contender->recv;
    CF_CUDA(cf_cuda.begin_capture(seat->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    contender->call(contender->state, &workload, seat->stream);
    CF_CUDA(cf_cuda.end_capture(seat->stream, &graph));
    CF_CUDA(driver.nodes(graph, nodes, &count));
    for (size_t i = 0; i < count && i < NODES_MAX; i++) {
        struct cf_grid grid = grid_of(nodes[i]);

        if (grid.blocks > widest.blocks)
            widest = grid;
    }
    /* A library may release what it registered for the graph, which a peer must have mapped. */
    cf_team_barrier(seat->member);
    CF_CUDA(cf_cuda.free_graph(graph));
    for (int rank = 0; rank < seat->member->ranks; rank++)
        widest.total +=
            (int)cf_team_max(seat->member, rank == seat->member->rank ? widest.blocks : 0);
    widest.blocks = (int)cf_team_max(seat->member, widest.blocks);
    widest.resident = (int)-cf_team_max(seat->member, -widest.resident);
    return widest;
}

double cf_probe_used_bytes(const struct cf_seat *seat)
{
    size_t unused, total;

    cf_team_barrier(seat->member);
    CF_CUDA(driver.memory(&unused, &total));
    return cf_team_max(seat->member, (double)(total - unused));
}

/* The best sample, as it is the yardstick. */
static double copy_rate(const struct cf_seat *seat, char *to, const char *from, size_t bytes)
{
    double rate = 0;
    CUevent start, stop;

    CF_CUDA(cf_cuda.new_event(&start, CU_EVENT_DEFAULT));
    CF_CUDA(cf_cuda.new_event(&stop, CU_EVENT_DEFAULT));
    for (int sample = 0; sample < COPY_SAMPLES; sample++) {
        float milliseconds;

        cf_seat_copy(seat, to, from, bytes);
        CF_CUDA(cf_cuda.record(start, seat->stream));
        for (int i = 0; i < COPIES; i++)
            cf_seat_copy(seat, to, from, bytes);
        CF_CUDA(cf_cuda.record(stop, seat->stream));
        cf_seat_finish(seat);
        CF_CUDA(cf_cuda.elapsed(&milliseconds, start, stop));
        rate = fmax(rate, 2.0 * COPIES * (double)bytes / milliseconds / 1e6);
    }
    CF_CUDA(cf_cuda.free_event(stop));
    CF_CUDA(cf_cuda.free_event(start));
    return rate;
}

double cf_probe_copy_rate(const struct cf_seat *seat, size_t bytes)
{
    double rate = 0;

    cf_team_barrier(seat->member);
    if (seat->member->rank == 0) {
        char *from = cf_seat_alloc(seat, bytes);
        char *to = cf_seat_alloc(seat, bytes);

        cf_seat_fill(seat, from, 1, bytes);
        rate = copy_rate(seat, to, from, bytes);
        cf_seat_free(seat, to);
        cf_seat_free(seat, from);
    }
    return cf_team_max(seat->member, rate);
}
