#include "tools/bench/measure.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SAMPLES = 9,
    SAMPLING_S = 2,
    GPU_CALLS_MAX = 20,
    HOST_CALLS_MAX = 1000,
    BATCH_US = 10000,
    BATCH_DEADLINE_S = 60,
    POISON = 0xa5
};

/* With more ranks than GPUs, processes take turns unless MPS runs them together. */
#define TAKING_TURNS_US 500.0

/* A case has lost if its best sample is this much slower, of three or of this many seconds. */
#define LOSING_RATIO 1.1
#define LOSING_S 0.03

struct batch {
    const struct cf_method *method;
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
    double deadline = cf_now() + batch->method->patience_s;
    CUresult result;

    while ((result = cf_cuda.query(batch->stop)) == CUDA_ERROR_NOT_READY) {
        if (contender->abort && cf_now() > deadline) {
            contender->abort(contender->state);
            cf_die("the calls did not finish within %g s", batch->method->patience_s);
        }
        cf_sleep(1e-4);
    }
    cf_cuda_check(result, "a collective");
    contender->check(contender->state);
}

/* Microseconds. The first batch is not timed: it lines the ranks up, and covers the next launch. */
static double time_on_gpu(const struct batch *batch)
{
    float milliseconds = 0;

    enqueue(batch);
    CF_CUDA(cf_cuda.record(batch->start, batch->seat->stream));
    enqueue(batch);
    CF_CUDA(cf_cuda.record(batch->stop, batch->seat->stream));
    await_stop(batch);
    CF_CUDA(cf_cuda.elapsed(&milliseconds, batch->start, batch->stop));
    return milliseconds * 1e3;
}

/* Microseconds. The first call is not timed: it lines the ranks up. */
static double time_on_host(const struct batch *batch)
{
    double start;

    batch->contender->call(batch->contender->state, &batch->workload, NULL);
    start = cf_now();
    enqueue(batch);
    return (cf_now() - start) * 1e6;
}

static void verify(const struct batch *batch)
{
    const struct cf_member *member = batch->seat->member;
    int wrong = cf_workload_find_wrong_rank(&batch->workload, batch->seat);

    if (wrong < 0)
        return;
    if (wrong == member->rank)
        fprintf(stderr, "error: wrong result: %s\n", cf_failure());
    /* The first rank to exit may get the others killed. */
    cf_team_barrier(member);
    _Exit(1);
}

static double run_batch(struct batch *batch)
{
    const struct cf_seat *seat = batch->seat;
    struct cf_workload *workload = &batch->workload;
    double time;

    workload->data.seed++;
    cf_workload_load(workload, seat);
    cf_seat_fill(seat, workload->recv, POISON, cf_workload_recv_bytes(workload, seat->member));
    cf_seat_finish(seat);
    cf_team_barrier(seat->member);
    time = seat->memory == CF_MEMORY_HOST ? time_on_host(batch) : time_on_gpu(batch);
    cf_team_barrier(seat->member);
    return time / batch->calls;
}

static int compare(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;

    return (left > right) - (left < right);
}

static void choose_calls(struct batch *batch, int most)
{
    double fitting;

    batch->calls = 1;
    run_batch(batch); /* a library may connect or load code in its first call */
    fitting = BATCH_US / cf_team_max(batch->seat->member, run_batch(batch));
    batch->calls = fitting < most ? (int)fitting + 1 : most;
}

/* Collective. `times` is sorted. */
static bool has_enough(const struct batch *batch, const double *times, size_t count, double start)
{
    const struct cf_member *member = batch->seat->member;
    const struct cf_method *method = batch->method;
    double seconds = cf_team_max(member, cf_now() - start);

    if (count == SAMPLES || (count >= method->least_samples && seconds >= method->sampling_s))
        return true;
    return method->to_beat_us > 0 && (count >= 3 || seconds >= LOSING_S) &&
           cf_team_max(member, times[0]) > LOSING_RATIO * method->to_beat_us;
}

/* Takes fewer samples where they are slow, but always an odd number. */
static double median_of_samples(struct batch *batch)
{
    double start = cf_now();
    double times[SAMPLES];
    size_t count = 0;

    do {
        times[count++] = run_batch(batch);
        verify(batch);
        qsort(times, count, sizeof *times, compare);
    } while (count % 2 == 0 || !has_enough(batch, times, count, start));
    return cf_team_max(batch->seat->member, times[count / 2]);
}

static double measure_on_gpu(struct batch *batch, bool graph)
{
    CUstream stream = batch->seat->stream;
    double time;

    CF_CUDA(cf_cuda.new_event(&batch->start, CU_EVENT_DEFAULT));
    CF_CUDA(cf_cuda.new_event(&batch->stop, CU_EVENT_DEFAULT));
    choose_calls(batch, GPU_CALLS_MAX);
    if (graph) {
        CF_CUDA(cf_cuda.begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        enqueue(batch);
        batch->graph = cf_cuda_end_capture(stream);
    }
    time = median_of_samples(batch);
    if (graph)
        CF_CUDA(cf_cuda.free_replay(batch->graph));
    CF_CUDA(cf_cuda.free_event(batch->stop));
    CF_CUDA(cf_cuda.free_event(batch->start));
    return time;
}

double cf_measure_by(const struct cf_method *method, const struct cf_contender *contender,
                     struct cf_workload workload)
{
    struct batch batch = {method, contender, contender->seat, .workload = workload};

    batch.workload.send = contender->send;
    batch.workload.recv = contender->recv;
    if (batch.seat->memory == CF_MEMORY_GPU)
        return measure_on_gpu(&batch, method->graph);
    choose_calls(&batch, HOST_CALLS_MAX);
    return median_of_samples(&batch);
}

double cf_measure(const struct cf_contender *contender, struct cf_workload workload, bool graph)
{
    const struct cf_method method = {
        .graph = graph, .sampling_s = SAMPLING_S, .patience_s = BATCH_DEADLINE_S};

    return cf_measure_by(&method, contender, workload);
}

void cf_note_taking_turns(const struct cf_seat *seat, double time_us)
{
    const struct cf_member *member = seat->member;

    if (seat->memory == CF_MEMORY_GPU && !member->job && !member->threads &&
        member->ranks > seat->gpus && time_us > TAKING_TURNS_US)
        fprintf(stderr, "note: processes that share a GPU take turns on it, and these times show "
                        "that; start MPS, or use --threads\n");
}
