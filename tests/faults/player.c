/* What every rank does in every case, before and after the fault. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/faults/table.h"

#define POLL_S 0.003
#define PULSE_S 0.02
/* A few such gaps in a row use up the time in which ranks must pass the blame on. */
#define STARVED_S 0.1

void player_fail(const struct player *player, const char *format, ...)
{
    char message[2 * CF_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: rank %d: %s\n", player->test->name, player->rank, message);
    _Exit(1);
}

pthread_t player_start_thread(const struct player *player, void *(*body)(void *), void *argument)
{
    pthread_t thread;

    CHECK(player, pthread_create(&thread, NULL, body, argument) == 0, "cannot start a thread");
    return thread;
}

static bool takes_part(const struct player *player, int rank)
{
    return !player->without_victim || rank != player->test->place.victim;
}

void player_barrier(const struct player *player)
{
    int step = ++player->board->steps[player->rank];

    for (int rank = 0; rank < player->ranks; rank++)
        while (takes_part(player, rank) && player->board->steps[rank] < step)
            cf_sleep(POLL_S);
}

void player_await(const atomic_bool *flag)
{
    for (double end = cf_now() + CASE_LIMIT; !*flag && cf_now() < end;)
        cf_sleep(POLL_S);
}

cf_status player_try_join(struct player *player, int timeout)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    struct cf_member *member = &player->member;
    char host[] = {player->test->place.nodes[player->rank], '\0'};
    char seconds[16];

    snprintf(seconds, sizeof seconds, "%d", timeout);
    setenv("COLLFORGE_TIMEOUT", seconds, 1);
    config.host_id = host;
    config.device = player->test->mode == HOST ? CF_DEVICE_NONE : CF_DEVICE_AUTO;
    member->ranks = player->ranks - player->without_victim;
    member->rank =
        player->rank - (player->without_victim && player->rank > player->test->place.victim);
    player_barrier(player);
    if (member->rank == 0)
        CHECK(player, cf_unique_id_create(&player->board->id) == CF_OK, "%s", cf_last_error());
    player_barrier(player);
    if (player->is_victim && player->test->fault->play == misses_init && timeout < LONG_TIMEOUT)
        return CF_OK;
    return cf_comm_init(&player->board->id, member->rank, member->ranks, &config, &player->comm);
}

static void check_transport(const struct player *player)
{
    const char *transport = player->test->place.transport;
    const char *used = cf_comm_transport(player->comm, player->seat.memory);
    const char *wanted = strcmp(transport, "verbs") == 0 ? "ib" : transport;

    if (strcmp(transport, "node") == 0 || strcmp(transport, "relay") == 0)
        wanted = strcmp(transport, "node") == 0 && player->test->mode != HOST ? "gpu" : "shm";
    CHECK(player, used && strcmp(used, wanted) == 0, "the transport is not %s", wanted);
}

void player_join(struct player *player)
{
    CHECK(player, player_try_join(player, LONG_TIMEOUT) == CF_OK, "init: %s", cf_last_error());
    for (int rank = 0; rank < player->member.ranks; rank++)
        player->nodes[rank] = cf_comm_node(player->comm, rank);
    check_transport(player);
    player_call_well(player, CF_ALLREDUCE, MEDIUM);
    player_barrier(player);
}

struct order player_order(const struct player *player, enum cf_collective collective, size_t count)
{
    return (struct order){.load = {.collective = collective,
                                   .data.dtype = CF_I32,
                                   .count = count,
                                   .memory = player->seat.memory,
                                   .send = player->send,
                                   .recv = player->recv}};
}

static cf_status issue(const struct player *player, const struct order *order)
{
    const struct cf_workload *load = &order->load;
    size_t starts[MAX_PLAYERS];
    CUstream stream = player->seat.stream;

    if (order->refusal)
        return cf_comm_refuse(player->comm, order->refusal, load->memory, stream);
    if (!order->counts)
        return cf_workload_call(load, player->comm, stream);
    for (int rank = 0; rank < player->ranks; rank++)
        starts[rank] = (size_t)rank * order->counts[load->root];
    if (load->collective == CF_SCATTER)
        return cf_scatterv(player->comm, load->send, order->counts, starts, load->recv, load->count,
                           load->data.dtype, load->root, load->memory, stream);
    return cf_gatherv(player->comm, load->send, load->count, load->recv, order->counts, starts,
                      load->data.dtype, load->root, load->memory, stream);
}

static bool is_captured(const struct player *player, const struct order *order)
{
    return player->test->mode == GRAPH && order->load.memory == CF_MEMORY_GPU;
}

static void drop_graph(struct player *player)
{
    if (player->graph)
        CF_CUDA(cf_cuda.free_replay(player->graph));
    player->graph = NULL;
}

/* The output, and what follows it. */
static size_t guarded_bytes(const struct player *player, const struct order *order)
{
    return cf_workload_recv_bytes(&order->load, &player->member) + SMALL;
}

void player_prepare(struct player *player, struct order *order)
{
    struct cf_workload input;

    order->load.data.seed = ++player->seed;
    input = order->load;
    input.send = player->send;
    input.memory = player->seat.memory;
    cf_seat_fill(&player->seat, player->recv, POISON, guarded_bytes(player, order));
    cf_workload_load(&input, &player->seat);
    cf_seat_finish(&player->seat);
    if (!is_captured(player, order))
        return;
    drop_graph(player);
    CF_CUDA(cf_cuda.begin_capture(player->seat.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    /* A call that is refused here is captured all the same, and its replay tells the others. */
    issue(player, order);
    player->graph = cf_cuda_end_capture(player->seat.stream);
}

cf_status player_start(const struct player *player, const struct order *order)
{
    if (!is_captured(player, order))
        return issue(player, order);
    CF_CUDA(cf_cuda.replay(player->graph, player->seat.stream));
    return CF_OK;
}

cf_status player_call(const struct player *player, const struct order *order)
{
    cf_status status = player_start(player, order);
    cf_status latched;

    if (order->load.memory == CF_MEMORY_HOST || player->test->mode == HOST)
        return status;
    /* The kernels must end by themselves, with no help from cf_comm_sync. */
    cf_seat_finish(&player->seat);
    latched = cf_comm_status(player->comm);
    status = cf_comm_sync(player->comm);
    CHECK(player, latched == status || latched == CF_OK, "the status was %s, but sync gives: %s",
          cf_status_string(latched), cf_comm_error(player->comm));
    return status;
}

void player_verify(const struct player *player, const struct order *order, cf_status status)
{
    CHECK(player, status == CF_OK, "%s", cf_comm_error(player->comm));
    CHECK(player, cf_workload_output_is_right(&order->load, &player->seat), "%s", cf_failure());
}

void player_verify_untouched(const struct player *player, const struct order *order)
{
    size_t bytes = guarded_bytes(player, order);
    const char *seen = cf_seat_view(&player->seat, player->recv, bytes);

    CHECK(player, seen[0] == (char)POISON && memcmp(seen, seen + 1, bytes - 1) == 0,
          "the output was written");
}

void player_call_well(struct player *player, enum cf_collective collective, size_t count)
{
    struct order order = player_order(player, collective, count);

    player_prepare(player, &order);
    player_verify(player, &order, player_call(player, &order));
}

/* The pulse outlives its player. */
static struct {
    struct board *board;
    int rank;
} pulse;

static void take_pulse(struct board *board, int rank)
{
    double last = board->pulses[rank];

    if (last > 0 && cf_now() - last > STARVED_S)
        board->starved = true;
}

static void *beat(void *unused)
{
    while (!pulse.board->starved) {
        pulse.board->pulses[pulse.rank] = cf_now();
        cf_sleep(PULSE_S);
        take_pulse(pulse.board, pulse.rank);
    }
    return unused;
}

void player_start_pulse(const struct player *player)
{
    pulse.board = player->board;
    pulse.rank = player->rank;
    pthread_detach(player_start_thread(player, beat, NULL));
}

/* A rank may still be starving, and then cannot say so itself. */
static void note_misnaming(const struct player *player)
{
    for (int rank = 0; rank < player->ranks; rank++)
        take_pulse(player->board, rank);
    player->board->misnamed = true;
}

void player_mark(const struct player *player, double time)
{
    player->board->marks[player->rank] = time;
}

static void time_error(const struct player *player)
{
    struct board *board = player->board;
    double mark = 0;
    double delay;

    for (int rank = 0; rank < player->ranks; rank++)
        mark = board->marks[rank] > mark ? board->marks[rank] : mark;
    delay = cf_now() - mark;
    if (delay > board->delays[player->rank])
        board->delays[player->rank] = delay;
    board->errors++;
}

void player_expect(const struct player *player, cf_status status, cf_status wanted,
                   const char *text)
{
    const struct place *place = &player->test->place;
    const char *message = cf_comm_error(player->comm);
    char name[32];

    time_error(player);
    /* A rank that never joined has no host. */
    snprintf(name, sizeof name, player->comm ? "%srank %d (%c)" : "%srank %d",
             wanted == CF_ERROR_TIMEOUT ? "for " : "", place->victim, place->nodes[place->victim]);
    if (status == CF_ERROR_TIMEOUT && status == wanted && !strstr(message, name))
        note_misnaming(player);
    CHECK(player, status == wanted && strstr(message, text) && strstr(message, name),
          "wanted \"%s\" with \"%s\" and \"%s\", and got \"%s\": %s", cf_status_string(wanted),
          name, text, cf_status_string(status), message);
    if (player->test->verbose && player->rank == (place->victim == 0))
        printf("     %s\n", message);
}

static void destroy(struct player *player)
{
    cf_status left = cf_comm_status(player->comm);
    cf_status status = cf_comm_destroy(player->comm);

    CHECK(player, !player->comm || (left == CF_OK) == (status == CF_OK),
          "the status was \"%s\", but destroy gives \"%s\"", cf_status_string(left),
          cf_status_string(status));
    player->comm = NULL;
    drop_graph(player);
}

void player_run(const struct test_case *test, struct board *board, int rank)
{
    struct player player = {test,
                            board,
                            rank,
                            (int)strlen(test->place.nodes),
                            .is_victim = rank == test->place.victim,
                            .is_bystander = rank == test->place.bystander};
    size_t bytes = ((size_t)player.ranks * LARGE + SMALL) * sizeof(int32_t);

    player.member = (struct cf_member){.rank = rank, .ranks = player.ranks, .nodes = player.nodes};
    cf_seat_take(&player.seat, &player.member, test->mode == HOST ? CF_MEMORY_HOST : CF_MEMORY_GPU);
    player.send = cf_seat_alloc(&player.seat, bytes);
    player.recv = cf_seat_alloc(&player.seat, bytes);
    test->fault->play(&player);
    destroy(&player);

    player.without_victim = test->fault->fate != LIVES;
    if (takes_part(&player, rank)) {
        /* The ranks may have got unequally far. */
        player.seed = UINT32_MAX;
        player_join(&player);
        player_call_well(&player, CF_GATHER, SMALL);
        destroy(&player);
    }
    cf_seat_free(&player.seat, player.recv);
    cf_seat_free(&player.seat, player.send);
    cf_seat_leave(&player.seat);
}
