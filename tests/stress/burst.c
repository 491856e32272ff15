#include "tests/stress/burst.h"

#include <stdlib.h>
#include <string.h>

#include "tests/stress/exchange.h"
#include "tests/stress/stress.h"

enum {
    BURST_MAX = 8
};

/* This rank's share in a step: a collective, or else an exchange. */
struct turn {
    const struct circle *circle;
    struct step step;
    statuses wanted; /* of the collective's function */
    bool works;
    struct exchange exchange;
};

struct burst {
    struct turn turns[BURST_MAX]; /* none for a part that this rank is not in */
    int count;
    bool as_graph;
    bool has_large;
    char *room[2][SIDES]; /* for GPU memory, then for host memory */
};

static struct rig *job_rig(const struct player *player)
{
    return player->circles[0].rig;
}

static void open_burst(const struct player *player, struct burst *burst)
{
    memset(burst, 0, sizeof *burst);
    memcpy(burst->room[0], job_rig(player)->arena, sizeof burst->room[0]);
    memcpy(burst->room[1], player->host_arena, sizeof burst->room[1]);
}

static cf_memory other_than(cf_memory memory)
{
    return memory == CF_MEMORY_GPU ? CF_MEMORY_HOST : CF_MEMORY_GPU;
}

/* A rank behind a latched error refuses, and a refusal outweighs a mismatch. */
static statuses fate_of_collective(const struct circle *circle, statuses fault)
{
    for (int rank = 0; rank < circle->rig->ranks; rank++)
        if (circle->latched[rank])
            return ONLY(CF_ERROR_REFUSED);
    return fault;
}

static void draw_collective(struct turn *turn, struct circle *circle, uint64_t *common,
                            uint64_t *own, const struct wishes *wishes)
{
    const struct rig *rig = circle->rig;
    struct step *step = &turn->step;
    int guilty = (int)draw(common, (size_t)rig->ranks);
    statuses fails = fate_of_collective(circle, wishes->fault);

    step_draw(step, rig, common, wishes->large);
    step->number = wishes->number;
    if (wishes->fault == ONLY(CF_ERROR_REFUSED) && (guilty == rig->rank || one_in(own, 10)))
        step->flaw = (enum flaw)(OWN_REASON + draw(own, FLAWS - OWN_REASON));
    else if (wishes->fault && !wishes->by_memory && guilty == rig->rank)
        step_alter(step, rig, own);
    for (int rank = 0; rank < rig->ranks; rank++) {
        cf_memory memory =
            wishes->by_memory && rank == guilty ? other_than(wishes->memory) : wishes->memory;
        statuses wanted = circle_enter(circle, rank, memory, fails, step->flaw);

        if (rank == rig->rank) {
            step->memory = memory;
            turn->wanted = wanted;
        }
    }
    turn->works = !fails;
    step_place(step, rig, own, wishes->room[step->memory == CF_MEMORY_HOST]);
}

static void draw_fault(struct player *player, const struct burst *burst,
                       const struct circle *circle, uint64_t *common, struct wishes *wishes)
{
    bool refuses = circle->rig->ranks == 1 || one_in(common, 2);

    wishes->fault = ONLY(refuses ? CF_ERROR_REFUSED : CF_ERROR_MISMATCH);
    wishes->by_memory =
        !refuses && circle->memory == CF_MEMORY_GPU && !burst->as_graph && one_in(common, 5);
    ++*(refuses ? &player->refusals : &player->mismatches);
}

/* All parts of one split take the step together, each with dice of its own. */
static void draw_step(struct player *player, struct burst *burst, bool is_faulty)
{
    uint64_t *of_job = &player->dice.common;
    struct circle *drawn = &player->circles[draw(of_job, CIRCLES)];
    struct circle *circle = drawn->is_live && !one_in(of_job, 4) ? drawn : player->circles;
    bool is_exchange = one_in(of_job, 3);
    struct wishes wishes = {++player->steps, circle->memory, .room = burst->room,
                            .large = !burst->has_large && one_in(of_job, 80)};
    uint64_t common = circle_dice(circle, of_job);
    struct turn *turn = &burst->turns[burst->count];

    burst->has_large |= wishes.large;
    player->exchanges += is_exchange;
    player->on_parts += circle != player->circles;
    if (!circle->members)
        return;
    burst->count++;
    turn->circle = circle;
    if (!burst->as_graph && one_in(&common, 6))
        wishes.memory = CF_MEMORY_HOST;
    if (is_faulty)
        draw_fault(player, burst, circle, &common, &wishes);
    if (is_exchange)
        exchange_draw(&turn->exchange, circle, &common, &wishes);
    else
        draw_collective(turn, circle, &common, &player->dice.own, &wishes);
}

static void draw_burst(struct player *player, struct burst *burst)
{
    uint64_t *common = &player->dice.common;
    size_t steps = one_in(common, 2) ? 1 : 1 + draw(common, BURST_MAX);
    size_t faulty = one_in(common, 5) ? draw(common, steps) : steps;

    open_burst(player, burst);
    burst->as_graph = stress_plan.real_gpu && one_in(common, 12);
    for (size_t i = 0; i < steps; i++)
        draw_step(player, burst, i == faulty);
}

static void dawdle(struct player *player)
{
    uint64_t *own = &player->dice.own;

    if (one_in(own, 40))
        cf_sleep((double)draw(own, one_in(own, 30) ? 5000 : 200) * 1e-6);
}

static bool is_exchange(const struct turn *turn)
{
    return turn->exchange.circle != NULL;
}

static void load_all(const struct burst *burst)
{
    for (const struct turn *turn = burst->turns; turn < burst->turns + burst->count; turn++) {
        if (is_exchange(turn))
            exchange_load(&turn->exchange);
        else
            step_load(&turn->step, turn->circle->rig);
    }
}

static void call_all(struct player *player, const struct burst *burst)
{
    for (const struct turn *turn = burst->turns; turn < burst->turns + burst->count; turn++) {
        const struct exchange *exchange = &turn->exchange;

        for (size_t i = 0; i < exchange->group_count; i++) {
            dawdle(player);
            circle_expect(turn->circle, exchange->number,
                          exchange_call(exchange, i, &player->dice.own),
                          exchange->groups[i].wanted);
        }
        if (is_exchange(turn))
            continue;
        dawdle(player);
        circle_expect(turn->circle, turn->step.number, step_call(&turn->step, turn->circle->rig),
                      turn->wanted);
    }
}

static void verify_all(struct player *player, const struct burst *burst)
{
    dawdle(player);
    for (int i = 0; i < CIRCLES; i++)
        if (player->circles[i].members)
            circle_sync(&player->circles[i], player->steps);
    for (const struct turn *turn = burst->turns; turn < burst->turns + burst->count; turn++) {
        if (is_exchange(turn))
            exchange_verify(&turn->exchange);
        else
            step_verify(&turn->step, turn->circle->rig, turn->works);
    }
}

static CUgraphExec capture(struct player *player, const struct burst *burst)
{
    CUstream stream = job_rig(player)->seat.stream;

    CF_CUDA(cf_cuda.begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    call_all(player, burst);
    return cf_cuda_end_capture(stream);
}

/* A rank may be in none of the burst's parts, and in none of its messages. */
static bool makes_calls(const struct burst *burst)
{
    for (const struct turn *turn = burst->turns; turn < burst->turns + burst->count; turn++)
        if (!is_exchange(turn) || turn->exchange.group_count > 0)
            return true;
    return false;
}

/* Making and freeing a graph may wait for the whole context, so no rank runs ahead of those. */
static void play_as_graph(struct player *player, const struct burst *burst)
{
    const struct rig *rig = job_rig(player);
    CUgraphExec graph;

    rig_barrier(rig);
    graph = makes_calls(burst) ? capture(player, burst) : NULL;
    rig_barrier(rig);
    do {
        load_all(burst);
        dawdle(player);
        if (graph)
            CF_CUDA(cf_cuda.replay(graph, rig->seat.stream));
        verify_all(player, burst);
    } while (one_in(&player->dice.common, 2));
    rig_barrier(rig);
    if (graph)
        CF_CUDA(cf_cuda.free_replay(graph));
    rig_barrier(rig);
    player->graphs++;
}

void burst_play(struct player *player)
{
    struct burst burst;

    draw_burst(player, &burst);
    if (burst.as_graph) {
        play_as_graph(player, &burst);
    } else {
        load_all(&burst);
        call_all(player, &burst);
        verify_all(player, &burst);
    }
    for (int i = 0; i < burst.count; i++) {
        free(burst.turns[i].exchange.groups);
        free(burst.turns[i].exchange.posts);
    }
    for (int i = 0; i < CIRCLES; i++)
        memset(player->circles[i].latched, 0, sizeof player->circles[i].latched);
}

void burst_load_plain(struct player *player, struct step *step)
{
    const struct rig *rig = job_rig(player);
    uint64_t *common = &player->dice.common;
    struct burst burst;

    open_burst(player, &burst);
    step_draw(step, rig, common, one_in(common, 80));
    step->number = ++player->steps;
    step->memory = one_in(common, 6) ? CF_MEMORY_HOST : rig_memory;
    step_place(step, rig, &player->dice.own, burst.room[step->memory == CF_MEMORY_HOST]);
    step_load(step, rig);
}
