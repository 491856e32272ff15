/* CUDA graphs and streams: whatever the host knew at capture must not matter at replay. */
#include "runtime/communicator.h"
#include "tests/gpu/rig.h"

enum {
    CALLS = 7,
    SLOT_ELEMENTS = 2600000
};

/* Calls with different ops, algorithms and grids, each on buffers of its own. */
static void place_calls(const struct rig *rig, struct cf_workload calls[CALLS])
{
    static const size_t counts[CALLS] = {SMALL, 150001, 9001, LARGE, 1, 90001, MEDIUM_BYTES / 4};

    for (size_t i = 0; i < CALLS; i++) {
        calls[i] = rig_workload(i % CF_COLLECTIVES, counts[i], (int)i % rig->ranks);
        rig_place(rig, &calls[i], (struct layout){false, i * SLOT_ELEMENTS, i * SLOT_ELEMENTS});
    }
}

/* With no graph, makes the calls eagerly. */
static void run_round(struct rig *rig, CUgraphExec graph, struct cf_workload *calls, size_t count,
                      bool late)
{
    for (size_t i = 0; i < count; i++)
        rig_prepare(rig, &calls[i]);
    if (late)
        cf_sleep(5e-4);
    if (graph)
        CF_CUDA(cf_cuda.replay(graph, rig->seat.stream));
    for (size_t i = 0; !graph && i < count; i++)
        OK(rig, cf_workload_call(&calls[i], rig->comm, rig->seat.stream));
    OK(rig, cf_comm_sync(rig->comm));
    for (size_t i = 0; i < count; i++)
        rig_verify(rig, &calls[i]);
}

static void capture_first(struct rig *rig)
{
    struct cf_workload calls[CALLS];
    CUgraphExec graph;

    place_calls(rig, calls);
    graph = rig_capture(rig, calls, CALLS);
    for (int round = 0; round < 3; round++)
        run_round(rig, graph, calls, CALLS, false);
}

/* An odd number of calls, so that each of them meets both mailboxes. */
static void replay_with_late_rank(struct rig *rig)
{
    struct cf_workload calls[CALLS];
    CUgraphExec graph;

    place_calls(rig, calls);
    graph = rig_capture(rig, calls, CALLS);
    for (int round = 0; round < 1000; round++)
        run_round(rig, graph, calls, CALLS, round / 10 % rig->ranks == rig->rank);
}

static void mix(struct rig *rig, int rounds)
{
    struct cf_workload calls[CALLS];
    CUgraphExec graphs[CALLS];
    uint32_t random = 1;

    place_calls(rig, calls);
    for (size_t first = 0; first < CALLS; first++)
        graphs[first] = rig_capture(rig, &calls[first], CALLS - first);
    /* Instantiating may wait for the whole context, and so for a faster thread's first call. */
    rig_barrier(rig);
    for (int round = 0; round < rounds; round++) {
        size_t first;
        bool eager;

        random = random * 1664525 + 1013904223;
        first = (random >> 24) % CALLS;
        /* Each rank decides for itself, so replays also meet eager calls. */
        eager = random >> (8 + rig->rank) & 1;
        run_round(rig, eager ? NULL : graphs[first], &calls[first], CALLS - first,
                  round % 7 == rig->rank);
    }
}

static void mixed(struct rig *rig)
{
    cf_region *regions[2];

    mix(rig, 60);
    rig_register(rig, true, regions);
    mix(rig, 30);
}

/* With nothing between them, a fast rank's next call overlaps the end of a slow rank's last. */
static void back_to_back(struct rig *rig)
{
    enum {
        BURST = 19,
        SLOT = 3400000
    };
    static const size_t counts[] = {LARGE, MEDIUM_BYTES / 4, SMALL};
    struct cf_workload calls[BURST];
    cf_region *regions[2];

    for (size_t i = 0; i < BURST; i++) {
        calls[i] = rig_workload(i / 2 % CF_COLLECTIVES, counts[i / 6 % 3] - i % 2 * 200, 0);
        rig_place(rig, &calls[i], (struct layout){false, i * SLOT, i * SLOT});
    }
    for (int registered = 0; registered < 2; registered++) {
        CUgraphExec graph;

        if (registered)
            rig_register(rig, true, regions);
        graph = rig_capture(rig, calls, BURST);
        for (int round = 0; round < 20; round++)
            run_round(rig, graph, calls, BURST, false);
    }
}

/* One rank's output is in host memory, so it is still emptying a stage when its peers move on. */
static void slow_receiver(struct rig *rig)
{
    void *host;

    if (rig->rank == 1) {
        CF_CUDA(cf_cuda.alloc_pinned(&host, rig->arena_bytes, CU_MEMHOSTALLOC_DEVICEMAP));
        rig->arena[1] = host;
    }
    rig_barrier(rig);
    back_to_back(rig);
}

static char *epoch_address(const struct rig *rig)
{
    return (char *)(uintptr_t)CF_WINDOW_FIELD(&rig->comm->window, rig->rank, epoch);
}

static void set_epoch(const struct rig *rig, uint64_t epoch)
{
    uint64_t copies[CF_MAX_BLOCKS];

    for (size_t i = 0; i < CF_MAX_BLOCKS; i++)
        copies[i] = epoch;
    rig_barrier(rig);
    cf_seat_write(&rig->seat, epoch_address(rig), copies, sizeof copies);
    rig_barrier(rig);
}

static void epoch_wrap(struct rig *rig)
{
    static const uint64_t wraps[] = {CF_FLAG_PERIOD, UINT64_C(1) << 32};

    for (size_t i = 0; i < CF_COUNT_OF(wraps); i++) {
        uint64_t copies[CF_MAX_BLOCKS];

        set_epoch(rig, wraps[i] - 5);
        mix(rig, 8);
        cf_seat_read(&rig->seat, copies, epoch_address(rig), sizeof copies);
        for (size_t block = 0; block < CF_MAX_BLOCKS; block++)
            CHECK(copies[block] > wraps[i] && copies[block] == copies[0], "block %zu", block);
    }
}

/* Words that nothing has overwritten must not pass for new when their flag comes round again. */
static void stale_flags(struct rig *rig)
{
    struct cf_workload calls[CALLS];

    place_calls(rig, calls);
    set_epoch(rig, 100);
    run_round(rig, NULL, calls, 2, false);
    /* The one sweep, by a call that touches none of those words. */
    set_epoch(rig, CF_SWEEP_PERIOD - 1);
    rig_run(rig, rig_workload(CF_ALLREDUCE, 0, 0), (struct layout){0});
    set_epoch(rig, CF_FLAG_PERIOD + 100);
    if (rig->rank == 1)
        cf_sleep(0.1);
    run_round(rig, NULL, calls, 2, false);
}

static void graph_outlives_registration(struct rig *rig)
{
    struct cf_workload calls[CALLS];
    cf_region *regions[2];
    CUgraphExec graph;

    place_calls(rig, calls);
    rig_register(rig, true, regions);
    graph = rig_capture(rig, calls, CALLS);
    run_round(rig, graph, calls, CALLS, false);
    OK(rig, cf_comm_deregister(rig->comm, regions[0]));
    OK(rig, cf_comm_deregister(rig->comm, regions[1]));
    run_round(rig, graph, calls, CALLS, false);
    /* The same slots, now for the other buffers. */
    OK(rig, cf_comm_register(rig->comm, rig->arena[1], rig->arena_bytes, &regions[0]));
    OK(rig, cf_comm_register(rig->comm, rig->arena[0], rig->arena_bytes, &regions[1]));
    run_round(rig, graph, calls, CALLS, false);
}

static void CUDA_CB dawdle(void *unused)
{
    (void)unused;
    cf_sleep(0.05);
}

/* Rank 0's first stream is held up. Its second call, on another stream, must not overtake. */
static void across_streams(struct rig *rig)
{
    PFN_cuLaunchHostFunc_v10000 launch_host;
    struct cf_workload calls[CALLS];
    CUgraphExec graphs[2];
    CUstream streams[2] = {rig->seat.stream};

    cf_cuda_load("cuLaunchHostFunc", (void *)&launch_host);
    CF_CUDA(cf_cuda.new_stream(&streams[1], CU_STREAM_NON_BLOCKING));
    place_calls(rig, calls);
    for (unsigned as_graph = 0; as_graph < 4; as_graph++) {
        for (int i = 0; i < 2; i++) {
            graphs[i] = as_graph >> i & 1 ? rig_capture(rig, &calls[i], 1) : NULL;
            rig_prepare(rig, &calls[i]);
        }
        CF_CUDA(cf_cuda.finish(streams[0]));
        rig_barrier(rig);
        if (rig->rank == 0)
            CF_CUDA(launch_host(streams[0], dawdle, NULL));
        for (int i = 0; i < 2; i++) {
            if (graphs[i])
                CF_CUDA(cf_cuda.replay(graphs[i], streams[i]));
            else
                OK(rig, cf_workload_call(&calls[i], rig->comm, streams[i]));
        }
        OK(rig, cf_comm_sync(rig->comm));
        /* The second first: reading it does not wait for its stream, so the sync must have. */
        rig_verify(rig, &calls[1]);
        rig_verify(rig, &calls[0]);
    }
}

/* The same within one capture that forks. */
static void across_branches(struct rig *rig)
{
    PFN_cuLaunchHostFunc_v10000 launch_host;
    PFN_cuStreamWaitEvent_v3020 wait_event;
    struct cf_workload calls[CALLS];
    CUstream trunk = rig->seat.stream;
    CUstream branch;
    CUevent event;

    cf_cuda_load("cuLaunchHostFunc", (void *)&launch_host);
    cf_cuda_load("cuStreamWaitEvent", (void *)&wait_event);
    CF_CUDA(cf_cuda.new_stream(&branch, CU_STREAM_NON_BLOCKING));
    CF_CUDA(cf_cuda.new_event(&event, CU_EVENT_DISABLE_TIMING));
    place_calls(rig, calls);
    CF_CUDA(cf_cuda.begin_capture(trunk, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    CF_CUDA(cf_cuda.record(event, trunk));
    CF_CUDA(wait_event(branch, event, 0));
    if (rig->rank == 0)
        CF_CUDA(launch_host(trunk, dawdle, NULL));
    OK(rig, cf_workload_call(&calls[0], rig->comm, trunk));
    OK(rig, cf_workload_call(&calls[1], rig->comm, branch));
    CF_CUDA(cf_cuda.record(event, branch));
    CF_CUDA(wait_event(trunk, event, 0));
    run_round(rig, cf_cuda_end_capture(trunk), calls, 2, false);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"capture_first", capture_first, 4, PROCESSES, 0, NULL},
        {"replay_with_late_rank", replay_with_late_rank, 4, THREADS, 0, NULL},
        {"mixed", mixed, 4, THREADS, 0, NULL},
        {"back_to_back", back_to_back, 3, THREADS, 256 << 20, NULL},
        {"slow_receiver", slow_receiver, 3, THREADS, 256 << 20, NULL},
        {"epoch_wrap", epoch_wrap, 3, THREADS, 0, NULL},
        {"stale_flags", stale_flags, 2, THREADS, 0, NULL},
        {"graph_outlives_registration", graph_outlives_registration, 2, PROCESSES, 0, NULL},
        {"across_streams", across_streams, 2, PROCESSES, 0, NULL},
        {"across_branches", across_branches, 2, PROCESSES, 0, NULL},
        {"capture_first", capture_first, 4, PROCESSES, 0, "aabb"},
        {"capture_first", capture_first, 3, THREADS, 0, "!a"},
        {"mixed", mixed, 5, THREADS, 0, "abcab"},
        {"back_to_back", back_to_back, 3, THREADS, 256 << 20, "aab"},
        {"across_streams", across_streams, 2, PROCESSES, 0, "ab"},
        {"across_branches", across_branches, 2, PROCESSES, 0, "!a"},
    };

    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
