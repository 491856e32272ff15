/* What a group defers, and in what order it launches. */
#include "tests/nccl/crew.h"

static int next(int rank)
{
    return (rank + 1) % RANKS;
}

static int previous(int rank)
{
    return (rank + RANKS - 1) % RANKS;
}

static void nesting(void)
{
    OK(ncclGroupStart());
    ALL(ncclAllReduce(m->send, m->recv, COUNT, ncclInt32, ncclSum, m->comm, m->stream));
    crew_finish();
    VALUES(crew[0].recv, COUNT, UNTOUCHED);
    OK(ncclGroupEnd());
    crew_finish();
    VALUES(crew[0].recv, COUNT, sum_of_inputs(i));
    EXPECT(ncclGroupEnd(), ncclInvalidUsage, "has not called ncclGroupStart");
}

static void *reduce_outside_group(void *unused)
{
    ncclComm_t comms[RANKS] = {crew[0].comm, crew[1].comm, crew[2].comm};

    crew_try(comms, RANKS);
    return unused;
}

static void a_group_is_its_threads(void)
{
    OK(ncclGroupStart());
    pthread_join(crew_start_thread(reduce_outside_group, NULL), NULL);
    OK(ncclGroupEnd());
}

/* Each rank makes more calls than the driver's queue holds, before the next rank makes any. */
static void many_calls_by_rank(void)
{
    size_t calls = on_stand_in ? 40 : 3000;

    OK(ncclGroupStart());
    EACH_RANK (r)
        for (size_t i = 0; i < calls; i++)
            OK(ncclAllReduce(crew[r].send + i, crew[r].recv + i, 1, ncclInt32, ncclSum,
                             crew[r].comm, crew[r].stream));
    OK(ncclGroupEnd());
    crew_finish();
    EACH_RANK (r)
        VALUES(crew[r].recv, calls, sum_of_inputs(i));
}

/* As PyTorch scatters and gathers, but with the root's own part sent as well. */
static void scatter_and_gather_by_transfers(void)
{
    struct member *root = &crew[2];

    OK(ncclGroupStart());
    ALL(ncclRecv(m->recv, COUNT, ncclInt32, 2, m->comm, m->stream));
    EACH_RANK (r) {
        OK(ncclSend(root->send + (size_t)r * COUNT, COUNT, ncclInt32, r, root->comm, root->stream));
        OK(ncclRecv(root->recv + (size_t)(r + 1) * COUNT, COUNT, ncclInt32, r, root->comm,
                    root->stream));
    }
    ALL(ncclSend(m->send, COUNT, ncclInt32, 2, m->comm, m->stream));
    OK(ncclGroupEnd());
    crew_finish();
    EACH_RANK (r) {
        VALUES(crew[r].recv, COUNT, input(2, (size_t)r * COUNT + i));
        VALUES(root->recv + (size_t)(r + 1) * COUNT, COUNT, input(r, i));
    }
}

static void transfers_outside_groups(void)
{
    OK(ncclSend(crew[0].send, COUNT, ncclInt32, 2, crew[0].comm, crew[0].stream));
    OK(ncclRecv(crew[2].recv, COUNT, ncclInt32, 0, crew[2].comm, crew[2].stream));
    crew_finish();
    VALUES(crew[2].recv, COUNT, input(0, i));
}

/* Each rank has the collective at another place among its transfers. */
static void collectives_among_transfers(void)
{
    OK(ncclGroupStart());
    EACH_RANK (r) {
        struct member *m = &crew[r];

        for (int step = r; step < r + 3; step++) {
            if (step % 3 == 0)
                OK(ncclAllReduce(m->send, m->recv, COUNT, ncclInt32, ncclSum, m->comm, m->stream));
            else if (step % 3 == 1)
                OK(ncclSend(m->send, COUNT, ncclInt32, next(r), m->comm, m->stream));
            else
                OK(ncclRecv(m->recv + COUNT, COUNT, ncclInt32, previous(r), m->comm, m->stream));
        }
    }
    OK(ncclGroupEnd());
    crew_finish();
    EACH_RANK (r) {
        VALUES(crew[r].recv, COUNT, sum_of_inputs(i));
        VALUES(crew[r].recv + COUNT, COUNT, input(previous(r), i));
    }
}

static void negate(void *buffer)
{
    for (size_t i = 0; i < COUNT; i++)
        ((int32_t *)buffer)[i] *= -1;
}

static void ring_on_two_streams(void)
{
    OK(ncclGroupStart());
    ALL(ncclRecv(m->recv, COUNT, ncclInt32, previous(r), m->comm, m->stream));
    ALL(ncclSend(m->send, COUNT, ncclInt32, next(r), m->comm, m->other_stream));
    OK(ncclGroupEnd());
}

/* The group waits for the work before it on each stream, and each stream waits for the group. */
static void transfers_across_streams(void)
{
    EACH_RANK (r)
        crew_later(crew[r].other_stream, negate, crew[r].send);
    ring_on_two_streams();
    crew_finish();
    EACH_RANK (r)
        VALUES(crew[r].recv, COUNT, -input(previous(r), i));

    crew_reset_buffers();
    EACH_RANK (r)
        crew_later(crew[r].stream, negate, crew[r].recv);
    ring_on_two_streams();
    EACH_RANK (r) {
        CF_CUDA(cf_cuda.finish(crew[r].other_stream));
        VALUES(crew[r].recv, COUNT, input(previous(r), i));
    }
}

/* On one stream, each sends on one communicator before it receives on the other. */
static void transfers_across_communicators(void)
{
    ncclComm_t second[RANKS];

    crew_join(second);
    OK(ncclGroupStart());
    OK(ncclSend(crew[0].send, COUNT, ncclInt32, 1, crew[0].comm, crew[0].stream));
    OK(ncclRecv(crew[0].recv, COUNT, ncclInt32, 1, second[0], crew[0].stream));
    OK(ncclGroupEnd());
    OK(ncclGroupStart());
    OK(ncclSend(crew[1].send, COUNT, ncclInt32, 0, second[1], crew[1].stream));
    OK(ncclRecv(crew[1].recv, COUNT, ncclInt32, 0, crew[1].comm, crew[1].stream));
    OK(ncclGroupEnd());
    crew_finish();
    VALUES(crew[0].recv, COUNT, input(1, i));
    VALUES(crew[1].recv, COUNT, input(0, i));
    EACH_RANK (r)
        OK(ncclCommDestroy(second[r]));
}

/* Each call needs the one before it, and rank 0 alone has them in a group. */
static void collectives_across_communicators(void)
{
    ncclComm_t second[RANKS];

    crew_join(second);
    EACH_RANK (r) {
        struct member *m = &crew[r];

        OK(r == 0 ? ncclGroupStart() : ncclSuccess);
        OK(ncclAllReduce(m->send, m->recv, COUNT, ncclInt32, ncclSum, m->comm, m->other_stream));
        OK(ncclAllReduce(m->recv, m->recv, COUNT, ncclInt32, ncclSum, m->comm, m->stream));
        OK(ncclAllReduce(m->recv, m->recv, COUNT, ncclInt32, ncclSum, second[r], m->stream));
        OK(r == 0 ? ncclGroupEnd() : ncclSuccess);
    }
    crew_finish();
    EACH_RANK (r) {
        VALUES(crew[r].recv, COUNT, RANKS * RANKS * sum_of_inputs(i));
        OK(ncclCommDestroy(second[r]));
    }
}

static void simulation_drops_calls(void)
{
    OK(ncclGroupStart());
    OK(ncclAllReduce(crew[0].send, crew[0].recv, 1, ncclInt32, ncclMax, crew[0].comm,
                     crew[0].stream));
    EXPECT(ncclGroupSimulateEnd(NULL), ncclInvalidUsage, "not supported");
    reduce_outside_group(NULL);
}

static void wait_for_other(CUstream stream, CUstream other, CUevent event)
{
    PFN_cuStreamWaitEvent_v3020 wait;

    cf_cuda_load("cuStreamWaitEvent", (void *)&wait);
    CF_CUDA(cf_cuda.record(event, other));
    CF_CUDA(wait(stream, event, 0));
}

/* The side stream is made during the capture. */
static void graphs(void)
{
    CUgraph captured[RANKS];
    CUgraphExec replays[RANKS];
    CUevent event;

    CF_CUDA(cf_cuda.new_event(&event, CU_EVENT_DISABLE_TIMING));
    EACH_RANK (r) {
        CF_CUDA(cf_cuda.begin_capture(crew[r].stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        wait_for_other(crew[r].other_stream, crew[r].stream, event);
    }
    ring_on_two_streams();
    ALL(ncclAllReduce(m->recv, m->recv + COUNT, COUNT, ncclInt32, ncclSum, m->comm, m->stream));
    EACH_RANK (r) {
        wait_for_other(crew[r].stream, crew[r].other_stream, event);
        CF_CUDA(cf_cuda.end_capture(crew[r].stream, &captured[r]));
    }
    EACH_RANK (r) {
        CF_CUDA(cf_cuda.instantiate(&replays[r], captured[r], 0));
        CF_CUDA(cf_cuda.free_graph(captured[r]));
    }
    for (int sign = 1; sign >= -1; sign -= 2) {
        EACH_RANK (r)
            CF_CUDA(cf_cuda.replay(replays[r], crew[r].stream));
        crew_finish();
        EACH_RANK (r) {
            VALUES(crew[r].recv, COUNT, sign * input(previous(r), i));
            VALUES(crew[r].recv + COUNT, COUNT, sign * sum_of_inputs(i));
            negate(crew[r].send);
        }
    }
    EACH_RANK (r)
        CF_CUDA(cf_cuda.free_replay(replays[r]));
    CF_CUDA(cf_cuda.free_event(event));
}

static void launch_event(void)
{
    ncclCollConfig_t config = {.size = sizeof config, .magic = NCCL_API_MAGIC};

    CF_CUDA(cf_cuda.new_event(&config.launchCompletionEvent, CU_EVENT_DISABLE_TIMING));
    OK(ncclSend(crew[0].send, 1, ncclInt32, 1, crew[0].comm, crew[0].stream));
    OK(ncclAllGatherConfig(crew[0].send, crew[0].recv, 1, ncclInt32, crew[0].comm, crew[0].stream,
                           &config));
    CHECK(cf_cuda.query(config.launchCompletionEvent) == CUDA_ERROR_NOT_READY);
    OK(ncclRecv(crew[1].recv, 1, ncclInt32, 0, crew[1].comm, crew[1].stream));
    /* It does not wait for the collective, which the other ranks never join. */
    for (int i = 0; i < 200 && cf_cuda.query(config.launchCompletionEvent) != CUDA_SUCCESS; i++)
        crew_pause();
    CF_CUDA(cf_cuda.query(config.launchCompletionEvent));
    CF_CUDA(cf_cuda.free_event(config.launchCompletionEvent));
}

const struct scenario group_scenarios[] = {
    {"nesting", nesting, JOINED},
    {"a_group_is_its_threads", a_group_is_its_threads, JOINED},
    {"many_calls_by_rank", many_calls_by_rank, JOINED},
    {"scatter_and_gather_by_transfers", scatter_and_gather_by_transfers, JOINED},
    {"transfers_outside_groups", transfers_outside_groups, JOINED},
    {"collectives_among_transfers", collectives_among_transfers, JOINED},
    {"transfers_across_streams", transfers_across_streams, JOINED},
    {"transfers_across_communicators", transfers_across_communicators, JOINED},
    {"collectives_across_communicators", collectives_across_communicators, JOINED},
    {"simulation_drops_calls", simulation_drops_calls, JOINED},
    {"launch_event", launch_event, JOINED},
    {"graphs", graphs, JOINED | NEEDS_GPU},
    {0},
};
