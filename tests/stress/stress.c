/*
 * Bursts of random calls, and between them what changes the communicators. The ranks meet outside
 * the library only where CUDA or the check needs it.
 */
#include "tests/stress/stress.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/stress/burst.h"

enum {
    TIMEOUT_S = 60,
    /* A GPU's hardware queues. A rank's stream takes one, and so does each communicator's. */
    QUEUES = 32
};

struct stress_plan stress_plan;

struct run {
    struct rig *rig;
    struct player player;
    cf_region *regions[2];
    pthread_t onlooker;
    atomic_bool dismissed;
    double abort_after; /* seconds */
    long splits, endings;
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
    circle_expect(run->player.circles, step->number, got, ONLY(wanted));
}

static bool has_parts(const struct player *player)
{
    for (int i = 1; i < CIRCLES; i++)
        if (player->circles[i].is_live)
            return true;
    return false;
}

/* Makes or destroys a part. Its parent may be the other part, and may end before it does. */
static void toggle_part(struct run *run)
{
    struct player *player = &run->player;
    size_t most =
        stress_plan.real_gpu && run->rig->ranks * (CIRCLES + 1) >= QUEUES ? 1 : CIRCLES - 1;
    struct circle *part = &player->circles[1 + draw(&player->dice.common, most)];
    const struct circle *parent = &player->circles[draw(&player->dice.common, CIRCLES)];

    if (part->is_live) {
        circle_destroy(player->circles, part);
        return;
    }
    circle_split(player->circles, parent->is_live ? parent : player->circles, part,
                 &player->dice.common, ++player->steps);
    run->splits++;
}

static void toggle_regions(struct run *run)
{
    struct rig *rig = run->rig;

    rig_barrier(rig);
    if (!run->regions[0]) {
        rig_register(rig, !one_in(&run->player.dice.own, 16), run->regions);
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
    bool takes_part = one_in(&run->player.dice.common, 2);
    pthread_t thread;

    run->abort_after = (double)draw(&run->player.dice.own, 300) * 1e-6;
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
    bool guilty = (int)draw(&run->player.dice.common, (size_t)run->rig->ranks) == run->rig->rank;
    struct step step;

    /* A rank that frees must hold up no launch, and one that is through this knows of none. */
    if (stress_plan.real_gpu) {
        burst_load_plain(&run->player, &step);
        expect(run, &step, call_and_sync(&step, run->rig), CF_OK);
        step_verify(&step, run->rig, true);
    }
    burst_load_plain(&run->player, &step);
    (run->endings++ % 2 ? end_by_leaving : end_by_abort)(run, &step, guilty);
    join_anew(run);
}

static void print_tally(const struct run *run)
{
    const struct player *player = &run->player;

    printf("%ld steps: %ld exchanges, %ld on the parts of %ld splits, %ld mismatches, "
           "%ld refusals, %ld graphs, %ld aborts and departures\n",
           player->steps, player->exchanges, player->on_parts, run->splits, player->mismatches,
           player->refusals, player->graphs, run->endings);
}

void stress(struct rig *rig)
{
    struct run run = {rig, .player.dice.common = stress_plan.seed};
    struct player *player = &run.player;
    uint64_t *common = &player->dice.common;
    /* These are slow, so a long run has them less often. */
    size_t rare = 15 + (size_t)stress_plan.calls / 60;

    player->dice.own = draw(common, SIZE_MAX) + (uint64_t)rig->rank;
    for (enum side side = WHOLE; side < SIDES; side++)
        player->host_arena[side] = cf_allocate(STRESS_ARENA);
    circle_of_job(player->circles, rig);
    join_anew(&run);
    while (player->steps < stress_plan.calls) {
        if (one_in(common, rare))
            toggle_regions(&run);
        if (!has_parts(player) || one_in(common, cf_smaller(rare, 60)))
            toggle_part(&run);
        burst_play(player);
        if (one_in(common, rare))
            end_communicator(&run);
    }
    /* The shortest run has an abort and a departure too. */
    while (run.endings < 2)
        end_communicator(&run);
    dismiss_onlooker(&run);
    for (int i = 1; i < CIRCLES; i++)
        circle_destroy(player->circles, &player->circles[i]);
    for (enum side side = WHOLE; side < SIDES; side++)
        free(player->host_arena[side]);
    if (rig->rank == 0)
        print_tally(&run);
}
