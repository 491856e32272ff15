/* CUDA graphs and streams: whatever the host knew at capture must not matter at replay. */
#include "runtime/communicator.h"
#include "tests/gpu/rig.h"

enum {
    CALLS = 15
};

/* Calls with different ops, algorithms and grids, each on buffers of its own. */
static void place_calls(const struct rig *rig, struct cf_workload calls[CALLS])
{
    static const struct {
        enum cf_collective collective;
        size_t count;
    } kinds[CALLS] = {
        {CF_ALLREDUCE, SMALL},      {CF_SCATTER, 150001},   {CF_ALLGATHER, 70001},
        {CF_GATHER, 9001},          {CF_REDUCE, SMALL},     {CF_ALLREDUCE, LARGE},
        {CF_BROADCAST, 200003},     {CF_REDUCE_SCATTER, 3}, {CF_SCATTER, 1},
        {CF_REDUCE, 200003},        {CF_ALLGATHER, SMALL},  {CF_GATHER, 90001},
        {CF_REDUCE_SCATTER, 70001}, {CF_BROADCAST, 9001},   {CF_ALLREDUCE, MEDIUM_BYTES / 4},
    };
    size_t at = 0;

    for (size_t i = 0; i < CALLS; i++) {
        size_t parts = cf_collective_has_parts(kinds[i].collective) ? (size_t)rig->ranks : 1;

        calls[i] = rig_workload(kinds[i].collective, kinds[i].count, (int)i % rig->ranks);
        rig_place(rig, &calls[i], (struct layout){false, at, at});
        at += cf_round_up(parts * kinds[i].count + RIG_GUARD, RIG_GUARD);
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
    for (int round = 0; round < 500; round++)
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

enum {
    BURST = 19
};

/* Mostly large calls, of which one in four repeats the op before it. */
static void place_burst(const struct rig *rig, struct cf_workload calls[BURST], uint32_t *random)
{
    static const size_t counts[] = {LARGE, LARGE - 200, MEDIUM_BYTES / 4, SMALL};
    const size_t slot = 3400000;
    enum cf_collective collective = CF_ALLREDUCE;

    for (size_t i = 0; i < BURST; i++) {
        *random = *random * 1664525 + 1013904223;
        if (*random >> 30 != 0)
            collective = (*random >> 8) % CF_COLLECTIVES;
        calls[i] = rig_workload(collective, counts[*random >> 28 & 3],
                                (int)(*random >> 20 & 0xff) % rig->ranks);
        rig_place(rig, &calls[i], (struct layout){false, i * slot, i * slot});
    }
}

/* With nothing between them, a fast rank's next call overlaps the end of a slow rank's last. */
static void back_to_back(struct rig *rig)
{
    struct cf_workload calls[BURST];
    cf_region *regions[2];
    uint32_t random = 1;

    for (int burst = 0; burst < 14; burst++) {
        CUgraphExec graph;

        if (burst == 10)
            rig_register(rig, true, regions);
        place_burst(rig, calls, &random);
        rig_barrier(rig);
        graph = rig_capture(rig, calls, BURST);
        rig_barrier(rig);
        for (int round = 0; round < 4; round++)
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

enum {
    LINKS = 16
};

/* Each call reads what the one before has only just written, in other threads than wrote it. */
static void call_chain(struct rig *rig, size_t count)
{
    cf_seat_fill(&rig->seat, rig->arena[0], 1, (count + LINKS) * sizeof(uint32_t));
    for (size_t link = 0; link < LINKS; link++)
        OK(rig, cf_allreduce(rig->comm, rig->arena[link % 2] + sizeof(uint32_t),
                             rig->arena[1 - link % 2], count + LINKS - 1 - link, CF_U32, CF_SUM,
                             CF_MEMORY_GPU, rig->seat.stream));
}

static void verify_chain(const struct rig *rig, size_t count)
{
    const uint32_t *found;
    uint32_t wanted = 0x01010101;

    for (int link = 0; link < LINKS; link++)
        wanted *= (uint32_t)rig->ranks;
    OK(rig, cf_comm_sync(rig->comm));
    found = (const void *)cf_seat_view(&rig->seat, rig->arena[0], count * sizeof *found);
    for (size_t i = 0; i < count; i++)
        CHECK(found[i] == wanted, "element %zu of %zu is %#x", i, count, found[i]);
}

/* A kernel may start before the last has ended, but must not read until then. */
static void chain(struct rig *rig)
{
    static const size_t counts[] = {SMALL, 9001, MEDIUM_BYTES / 4, LARGE};

    for (size_t i = 0; i < CF_COUNT_OF(counts); i++) {
        CUgraphExec graph;

        rig_barrier(rig);
        CF_CUDA(cf_cuda.begin_capture(rig->seat.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        call_chain(rig, counts[i]);
        graph = cf_cuda_end_capture(rig->seat.stream);
        rig_barrier(rig);
        for (int round = 0; round < 40; round++) {
            if (round % 2)
                CF_CUDA(cf_cuda.replay(graph, rig->seat.stream));
            else
                call_chain(rig, counts[i]);
            verify_chain(rig, counts[i]);
        }
    }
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
        {"chain", chain, 3, THREADS, 0, NULL},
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
