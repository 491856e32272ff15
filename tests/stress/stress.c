/* Rounds of random calls. The ranks meet outside the library only where CUDA or the check needs it.
 */
#include "tests/stress/stress.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/stress/step.h"

enum {
    BURST_MAX = 8,
    TIMEOUT_S = 60
};

struct stress_plan stress_plan;

struct run {
    struct rig *rig;
    struct dice dice;
    char *host_arena[SIDES];
    cf_region *regions[2];
    pthread_t onlooker;
    atomic_bool dismissed;
    double abort_after; /* seconds */
    long calls, mismatches, refusals, graphs, endings;
};

struct burst {
    struct step steps[BURST_MAX];
    int count;
    int faulty;      /* the step that fails, or `count` */
    cf_status fault; /* how */
    bool as_graph;
};

/* Asks for what any thread may ask for. Relaxed, so that it orders nothing for the library. */
static void *look_on(void *argument)
{
    struct run *run = argument;

    while (!atomic_load_explicit(&run->dismissed, memory_order_relaxed)) {
        cf_status status = cf_comm_status(run->rig->comm);
        const char *message = cf_comm_error(run->rig->comm);

        CHECK(status == CF_OK || *message, "%s has no message", cf_status_string(status));
        cf_sleep(0.001);
    }
    return NULL;
}

static void call_onlooker(struct run *run)
{
    run->dismissed = false;
    CHECK(pthread_create(&run->onlooker, NULL, look_on, run) == 0, "no thread");
}

static void dismiss_onlooker(struct run *run)
{
    run->dismissed = true;
    pthread_join(run->onlooker, NULL);
}

static void expect(const struct run *run, const struct step *step, cf_status got, cf_status wanted)
{
    CHECK(got == wanted, "rank %d, step %ld: wanted %s and got %s: %s", run->rig->rank,
          step->number, cf_status_string(wanted), cf_status_string(got),
          got == CF_OK ? "" : cf_last_error());
}

static void dawdle(struct run *run)
{
    if (one_in(&run->dice.own, 40))
        cf_sleep((double)draw(&run->dice.own, one_in(&run->dice.own, 30) ? 5000 : 200) * 1e-6);
}

/* Returns whether the ranks now differ in the kind of memory. */
static bool draw_fault(struct run *run, struct burst *burst, struct step *step)
{
    const struct rig *rig = run->rig;
    uint64_t *common = &run->dice.common;
    bool guilty = (int)draw(common, (size_t)rig->ranks) == rig->rank;
    bool refuses = rig->ranks == 1 || one_in(common, 2);
    bool by_memory =
        !refuses && rig_memory == CF_MEMORY_GPU && !burst->as_graph && one_in(common, 5);

    burst->fault = refuses ? CF_ERROR_REFUSED : CF_ERROR_MISMATCH;
    ++*(refuses ? &run->refusals : &run->mismatches);
    if (refuses && (guilty || one_in(&run->dice.own, 10)))
        step->flaw = (enum flaw)(OWN_REASON + draw(&run->dice.own, FLAWS - OWN_REASON));
    else if (guilty && by_memory)
        step->memory = step->memory == CF_MEMORY_GPU ? CF_MEMORY_HOST : CF_MEMORY_GPU;
    else if (guilty)
        step_alter(step, rig, &run->dice.own);
    return by_memory;
}

static void draw_burst(struct run *run, struct burst *burst, bool plain)
{
    const struct rig *rig = run->rig;
    uint64_t *common = &run->dice.common;
    char *room[2][SIDES] = {{rig->arena[0], rig->arena[1]},
                            {run->host_arena[0], run->host_arena[1]}};
    bool has_large = false;

    burst->count = plain || one_in(common, 2) ? 1 : 1 + (int)draw(common, BURST_MAX);
    burst->faulty =
        !plain && one_in(common, 5) ? (int)draw(common, (size_t)burst->count) : burst->count;
    burst->fault = CF_OK;
    burst->as_graph = !plain && stress_plan.real_gpu && one_in(common, 12);
    for (int i = 0; i < burst->count; i++) {
        struct step *step = &burst->steps[i];

        has_large |= step_draw(step, rig, common, !has_large);
        step->number = ++run->calls;
        step->memory = !burst->as_graph && one_in(common, 6) ? CF_MEMORY_HOST : rig_memory;
        /* Such an error is latched on some ranks only, so nothing may follow before they sync. */
        if (i == burst->faulty && draw_fault(run, burst, step))
            burst->count = i + 1;
        step_place(step, rig, &run->dice.own, room[step->memory == CF_MEMORY_HOST]);
    }
}

static const struct step *step_at(const struct burst *burst, int i)
{
    CHECK(i >= 0 && i < BURST_MAX, "a burst has no step %d", i);
    return &burst->steps[i];
}

static bool latches(const struct burst *burst)
{
    return burst->fault != CF_OK && step_at(burst, burst->faulty)->memory == CF_MEMORY_GPU;
}

static bool fails(const struct burst *burst, int i)
{
    return i == burst->faulty || (i > burst->faulty && latches(burst));
}

static void call_all(struct run *run, const struct burst *burst)
{
    for (int i = 0; i < burst->count; i++) {
        const struct step *step = &burst->steps[i];
        cf_status status;

        dawdle(run);
        status = step_call(step, run->rig);
        /* A stream-ordered call may return before anything is known. */
        if (status != CF_OK || step->memory == CF_MEMORY_HOST || step->flaw)
            expect(run, step, status, fails(burst, i) ? burst->fault : CF_OK);
    }
}

static void load_all(const struct run *run, const struct burst *burst)
{
    for (int i = 0; i < burst->count; i++)
        step_load(&burst->steps[i], run->rig);
}

static void verify_all(struct run *run, const struct burst *burst)
{
    dawdle(run);
    expect(run, step_at(burst, burst->count - 1), cf_comm_sync(run->rig->comm),
           latches(burst) ? burst->fault : CF_OK);
    for (int i = 0; i < burst->count; i++)
        step_verify(&burst->steps[i], run->rig, !fails(burst, i));
}

/* Making and freeing a graph may wait for the whole context, so no rank runs ahead of those. */
static void run_graph(struct run *run, const struct burst *burst)
{
    const struct rig *rig = run->rig;
    CUgraphExec graph;

    rig_barrier(rig);
    CF_CUDA(cf_cuda.begin_capture(rig->seat.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    call_all(run, burst);
    graph = cf_cuda_end_capture(rig->seat.stream);
    rig_barrier(rig);
    do {
        load_all(run, burst);
        dawdle(run);
        CF_CUDA(cf_cuda.replay(graph, rig->seat.stream));
        verify_all(run, burst);
    } while (one_in(&run->dice.common, 2));
    rig_barrier(rig);
    CF_CUDA(cf_cuda.free_replay(graph));
    rig_barrier(rig);
    run->graphs++;
}

static void run_burst(struct run *run)
{
    struct burst burst;

    draw_burst(run, &burst, false);
    if (burst.as_graph) {
        run_graph(run, &burst);
        return;
    }
    load_all(run, &burst);
    call_all(run, &burst);
    verify_all(run, &burst);
}

static void toggle_regions(struct run *run)
{
    struct rig *rig = run->rig;

    rig_barrier(rig);
    if (!run->regions[0]) {
        rig_register(rig, !one_in(&run->dice.own, 16), run->regions);
    } else {
        for (int i = 0; i < 2; i++) {
            OK(rig, cf_comm_deregister(rig->comm, run->regions[i]));
            run->regions[i] = NULL;
        }
    }
    rig_barrier(rig);
}

static void *abort_soon(void *argument)
{
    const struct run *run = argument;

    cf_sleep(run->abort_after);
    OK(run->rig, cf_comm_abort(run->rig->comm));
    return NULL;
}

static cf_status call_and_sync(const struct step *step, const struct rig *rig)
{
    cf_status status = step_call(step, rig);

    return status != CF_OK || step->memory == CF_MEMORY_HOST ? status : cf_comm_sync(rig->comm);
}

/* Where the guilty rank takes part, the call may get through, and must then be right. */
static void end_by_abort(struct run *run, const struct step *step, bool guilty)
{
    bool takes_part = one_in(&run->dice.common, 2);
    pthread_t thread;

    run->abort_after = (double)draw(&run->dice.own, 300) * 1e-6;
    rig_barrier(run->rig);
    if (guilty)
        CHECK(pthread_create(&thread, NULL, abort_soon, run) == 0, "no thread");
    if (!guilty || takes_part) {
        cf_status status = call_and_sync(step, run->rig);

        expect(run, step, status, takes_part && status == CF_OK ? CF_OK : CF_ERROR_ABORTED);
        if (status == CF_OK || !takes_part)
            step_verify(step, run->rig, takes_part);
    }
    if (guilty)
        pthread_join(thread, NULL);
    dismiss_onlooker(run);
}

/* The others may still be in the calls before, which must come to no harm. */
static void end_by_leaving(struct run *run, const struct step *step, bool guilty)
{
    struct rig *rig = run->rig;

    if (guilty) {
        dismiss_onlooker(run);
        expect(run, step, cf_comm_destroy(rig->comm), CF_OK);
        rig->comm = NULL;
    }
    if (stress_plan.real_gpu)
        rig_barrier(rig);
    if (guilty)
        return;
    expect(run, step, call_and_sync(step, rig), CF_ERROR_PEER);
    step_verify(step, rig, false);
    dismiss_onlooker(run);
}

static void join_anew(struct run *run)
{
    rig_barrier(run->rig);
    rig_rejoin(run->rig, TIMEOUT_S);
    rig_barrier(run->rig);
    memset(run->regions, 0, sizeof run->regions);
    call_onlooker(run);
}

static void end_communicator(struct run *run)
{
    bool guilty = (int)draw(&run->dice.common, (size_t)run->rig->ranks) == run->rig->rank;
    struct burst burst;

    draw_burst(run, &burst, true);
    load_all(run, &burst);
    (run->endings++ % 2 ? end_by_leaving : end_by_abort)(run, burst.steps, guilty);
    join_anew(run);
}

void stress(struct rig *rig)
{
    struct run run = {rig, .dice.common = stress_plan.seed};
    /* These are slow, so a long run has them less often. */
    size_t rare = 15 + (size_t)stress_plan.calls / 60;

    run.dice.own = draw(&run.dice.common, SIZE_MAX) + (uint64_t)rig->rank;
    for (enum side side = WHOLE; side < SIDES; side++)
        run.host_arena[side] = cf_allocate(STRESS_ARENA);
    join_anew(&run);
    while (run.calls < stress_plan.calls) {
        if (one_in(&run.dice.common, rare))
            toggle_regions(&run);
        run_burst(&run);
        if (one_in(&run.dice.common, rare))
            end_communicator(&run);
    }
    dismiss_onlooker(&run);
    for (enum side side = WHOLE; side < SIDES; side++)
        free(run.host_arena[side]);
    if (rig->rank == 0)
        printf("%ld calls: %ld mismatches, %ld refusals, %ld graphs, %ld aborts and departures\n",
               run.calls, run.mismatches, run.refusals, run.graphs, run.endings);
}
