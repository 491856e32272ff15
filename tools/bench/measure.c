#include "tools/bench/measure.h"

#include <stdlib.h>

enum {
    SAMPLES = 9,
    CALLS_MAX = 20,
    BATCH_US = 10000,
    BATCH_DEADLINE_S = 60,
    POISON = 0xa5
};

struct batch {
    const struct cf_contender *contender;
    const struct cf_seat *seat;
    struct cf_workload workload;
    int calls;
    CUgraphExec graph;
    CUevent start;
    CUevent stop;
};

static void enqueue(const struct batch *batch)
{
    if (batch->graph)
        CF_CUDA(cf_cuda.replay(batch->graph, batch->seat->stream));
    for (int i = 0; !batch->graph && i < batch->calls; i++)
        batch->contender->call(batch->contender->state, &batch->workload, batch->seat->stream);
}

static void await_stop(const struct batch *batch)
{
    const struct cf_contender *contender = batch->contender;
    double deadline = cf_now() + BATCH_DEADLINE_S;
    CUresult result;

    while ((result = cf_cuda.query(batch->stop)) == CUDA_ERROR_NOT_READY) {
        if (contender->abort && cf_now() > deadline) {
            contender->abort(contender->state);
            cf_die("the calls did not finish within %d s", BATCH_DEADLINE_S);
        }
        cf_sleep(1e-4);
    }
    cf_cuda_check(result, "a collective");
    contender->check(contender->state);
}

static double sample(struct batch *batch)
{
    const struct cf_seat *seat = batch->seat;
    struct cf_workload *workload = &batch->workload;
    float milliseconds = 0;

    workload->data.seed++;
    cf_workload_load(workload, seat);
    cf_seat_fill(seat, workload->recv, POISON, cf_workload_recv_bytes(workload, seat->member));
    CF_CUDA(cf_cuda.finish(seat->stream));
    cf_team_barrier(seat->member);

    /* The first batch is not timed: it lines the ranks up, and covers the launch of the second. */
    enqueue(batch);
    CF_CUDA(cf_cuda.record(batch->start, seat->stream));
    enqueue(batch);
    CF_CUDA(cf_cuda.record(batch->stop, seat->stream));
    await_stop(batch);
    cf_team_barrier(seat->member);

    if (!cf_workload_output_is_right(workload, seat))
        cf_die("wrong result: %s", cf_failure());
    CF_CUDA(cf_cuda.elapsed(&milliseconds, batch->start, batch->stop));
    return milliseconds * 1000.0 / batch->calls;
}

static int compare(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;

    return (left > right) - (left < right);
}

double cf_measure(const struct cf_contender *contender, const struct cf_seat *seat,
                  struct cf_workload workload, bool graph)
{
    struct batch batch = {.contender = contender, .seat = seat, .workload = workload, .calls = 1};
    double times[SAMPLES];
    double fitting;

    batch.workload.send = contender->send;
    batch.workload.recv = contender->recv;
    CF_CUDA(cf_cuda.new_event(&batch.start, CU_EVENT_DEFAULT));
    CF_CUDA(cf_cuda.new_event(&batch.stop, CU_EVENT_DEFAULT));
    sample(&batch); /* a library may connect or load code in its first call */
    fitting = BATCH_US / cf_team_max(seat->member, sample(&batch));
    batch.calls = fitting < CALLS_MAX ? (int)fitting + 1 : CALLS_MAX;
    if (graph) {
        CF_CUDA(cf_cuda.begin_capture(seat->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        enqueue(&batch);
        batch.graph = cf_cuda_end_capture(seat->stream);
    }
    for (int i = 0; i < SAMPLES; i++)
        times[i] = sample(&batch);
    if (graph)
        CF_CUDA(cf_cuda.free_replay(batch.graph));
    CF_CUDA(cf_cuda.free_event(batch.stop));
    CF_CUDA(cf_cuda.free_event(batch.start));
    qsort(times, SAMPLES, sizeof *times, compare);
    return cf_team_max(seat->member, times[SAMPLES / 2]);
}
