/* Ranks that die, leave, fork, stop, dawdle or abort. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/table.h"

/* Time for a rank to get into its call, and for the others to hear of a death. */
#define SETTLE_S 0.3

enum {
    SHORT_TIMEOUT = 2,
    QUEUED_CALLS = 20
};

static struct {
    const struct player *player;
    char *page;
    size_t bytes;
} trap;

static bool has_real_gpu(const struct player *player)
{
    return player->test->mode >= EAGER;
}

static _Noreturn void die(const struct player *player)
{
    player_mark(player, cf_now());
    if (player->test->fault->fate == IS_KILLED)
        raise(SIGKILL);
    /* On a real GPU the driver's exit handlers are part of the test. */
    if (has_real_gpu(player))
        exit(0);
    _exit(0);
}

/* Has `handler` run at the very point where a call gets to that address. */
static void set_trap(const struct player *player, char *address, void (*handler)(int))
{
    trap.player = player;
    trap.bytes = (size_t)sysconf(_SC_PAGESIZE);
    trap.page = address - (uintptr_t)address % trap.bytes;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler}, NULL);
    CHECK(player, mprotect(trap.page, trap.bytes, PROT_NONE) == 0, "cannot set the trap");
}

static void die_in_trap(int signal)
{
    (void)signal;
    die(trap.player);
}

/* Where the victim cannot finish without this rank, it gives in. */
static void linger_in_trap(int signal)
{
    (void)signal;
    for (double end = cf_now() + 2 * SETTLE_S;
         !trap.player->board->victim_is_out && cf_now() < end;)
        cf_sleep(0.01);
    cf_sleep(SETTLE_S);
    mprotect(trap.page, trap.bytes, PROT_READ | PROT_WRITE);
}

static struct order prepare_large(struct player *player)
{
    struct order order = player_order(player, CF_ALLREDUCE, LARGE);

    player_prepare(player, &order);
    player_barrier(player);
    return order;
}

static void expect_lasting(struct player *player, const struct order *order, cf_status status,
                           cf_status wanted, const char *text)
{
    player_expect(player, status, wanted, text);
    if (player->test->fault->hasty)
        _exit(0);
    CHECK(player, player_call(player, order) == wanted, "the error did not last: %s",
          cf_comm_error(player->comm));
}

static void expect_death(struct player *player, const struct order *order, cf_status status)
{
    expect_lasting(player, order, status, CF_ERROR_PEER, "has left or died");
}

/* The bystander stays away until that many others have their error, which so cannot need it. */
static void hang_back(const struct player *player, int others)
{
    if (!player->is_bystander)
        return;
    while (player->board->errors < others)
        cf_sleep(0.01);
    player_mark(player, cf_now());
}

static void outlive(struct player *player, bool one_is_late)
{
    struct order order = prepare_large(player);

    if (player->is_victim)
        die(player);
    if (one_is_late)
        hang_back(player, player->ranks - 2);
    expect_death(player, &order, player_call(player, &order));
    player_verify_untouched(player, &order);
}

void dies_before(struct player *player)
{
    player_join(player);
    outlive(player, false);
}

void dies_before_slow(struct player *player)
{
    player_join(player);
    outlive(player, true);
}

/* No trap works in a GPU's memory, so there the victim dies with a long queue of calls under way.
 */
static void die_in_call(struct player *player, const struct order *order)
{
    if (!has_real_gpu(player)) {
        set_trap(player, player->send + LARGE * sizeof(int32_t) / 8 * 7, die_in_trap);
        player_call(player, order);
        player_fail(player, "the call never read its input: %s", cf_comm_error(player->comm));
    }
    for (int i = 0; i < QUEUED_CALLS; i++)
        player_start(player, order);
    cf_sleep(0.03);
    die(player);
}

void dies_during(struct player *player)
{
    struct order order;
    cf_status status;

    player_join(player);
    order = prepare_large(player);
    if (player->is_victim)
        die_in_call(player, &order);
    while ((status = player_call(player, &order)) == CF_OK) {
        player_verify(player, &order, status);
        cf_seat_fill(&player->seat, player->recv, POISON, LARGE * sizeof(int32_t));
    }
    expect_death(player, &order, status);
}

static void *die_soon(void *player)
{
    cf_sleep(SETTLE_S);
    die(player);
}

static void *abort_soon(void *argument)
{
    const struct player *player = argument;

    cf_sleep(SETTLE_S);
    player_mark(player, cf_now());
    CHECK(player, cf_comm_abort(player->comm) == CF_OK, "%s", cf_last_error());
    return NULL;
}

void dies_during_slow(struct player *player)
{
    struct order order;
    cf_status status;

    player_join(player);
    order = prepare_large(player);
    if (player->is_victim)
        pthread_detach(player_start_thread(player, die_soon, player));
    hang_back(player, player->ranks - 2);
    status = player_call(player, &order);
    CHECK(player, !player->is_victim, "the call ended early: %s", cf_comm_error(player->comm));
    expect_death(player, &order, status);
}

/* The victim has nothing to send in a long gatherv, whose root is held up in the middle of it. */
void leaves_after_last(struct player *player)
{
    const size_t part = LARGE * sizeof(int32_t);
    const struct place *place = &player->test->place;
    struct order whole = player_order(player, CF_GATHER, LARGE);
    struct order last;
    size_t counts[MAX_PLAYERS];
    int sender = 0;

    player_join(player);
    whole.load.root = place->bystander;
    player_prepare(player, &whole);
    player_verify(player, &whole, player_call(player, &whole));
    for (int rank = 0; rank < player->ranks; rank++) {
        counts[rank] = rank == place->victim ? 0 : LARGE;
        if (rank != place->victim && player->is_bystander)
            cf_seat_fill(&player->seat, player->recv + (size_t)rank * part, POISON, part);
    }
    last = whole;
    last.counts = counts;
    last.load.count = counts[player->rank];
    while (sender == place->victim || sender == place->bystander)
        sender++;
    if (player->is_bystander && !has_real_gpu(player))
        set_trap(player, player->recv + (size_t)sender * part + part / 16, linger_in_trap);
    player_verify(player, player->is_victim ? &last : &whole, player_call(player, &last));
    if (player->is_victim)
        die(player);
    player_await(&player->board->victim_is_out);
    cf_sleep(SETTLE_S);
    CHECK(player, cf_comm_sync(player->comm) == CF_OK, "%s", cf_comm_error(player->comm));
}

static pid_t fork_child(const struct player *player)
{
    pid_t child = fork();

    CHECK(player, child >= 0, "cannot fork");
    return child;
}

void leaves_orphan(struct player *player)
{
    player_join(player);
    if (player->is_victim && fork_child(player) == 0) {
        player_await(&player->board->is_over);
        _exit(0);
    }
    outlive(player, false);
}

void child_destroys(struct player *player)
{
    player_join(player);
    if (player->is_victim) {
        pid_t child = fork_child(player);
        int state;

        if (child == 0) {
            CHECK(player, cf_comm_abort(player->comm) == CF_ERROR_ARGUMENT, "a child may abort");
            _exit(cf_comm_destroy(player->comm) != CF_OK);
        }
        CHECK(player, waitpid(child, &state, 0) == child && state == 0, "the child failed");
        cf_sleep(SETTLE_S);
    }
    player_call_well(player, CF_ALLREDUCE, LARGE);
}

static bool holds_for_all(const struct player *player, bool holds)
{
    int before = player->board->objections;

    player_barrier(player);
    player->board->objections += !holds;
    player_barrier(player);
    return player->board->objections == before;
}

static bool large_call_fits(struct player *player, double seconds)
{
    struct order order = prepare_large(player);
    double end = cf_now() + seconds;

    return holds_for_all(player, player_call(player, &order) == CF_OK && cf_now() < end);
}

/*
 * Returns a timeout that sufficed for init, which a busy machine may miss. If `moves_data`, a whole
 * call also fits well within it: a rank that is still moving data when it ends is rightly named.
 */
static int join_impatiently(struct player *player, bool moves_data)
{
    for (int timeout = SHORT_TIMEOUT;; timeout *= 2) {
        if (holds_for_all(player, player_try_join(player, timeout) == CF_OK) &&
            (!moves_data || large_call_fits(player, timeout / 2.0)))
            return timeout;
        CHECK(player, timeout < LONG_TIMEOUT / 2, "too slow for a timeout of %d s. %s", timeout,
              cf_comm_error(player->comm));
        cf_comm_destroy(player->comm);
        player->comm = NULL;
    }
}

static struct order prepare_to_time_out(struct player *player)
{
    struct order order = prepare_large(player);

    if (!player->is_victim)
        player_start_pulse(player);
    return order;
}

void stops(struct player *player)
{
    const struct place *place = &player->test->place;
    int timeout = join_impatiently(player, false);
    double earliest = cf_now() + timeout;
    struct order order = prepare_to_time_out(player);

    if (player->is_victim) {
        /* It is continued once the others have gone. */
        raise(SIGSTOP);
        CHECK(player, player_call(player, &order) != CF_OK, "a call succeeded with no peers");
        return;
    }
    player_await(&player->board->victim_is_out);
    /* The first to give up then waits for a live rank, and must still name the victim. */
    if (place->nodes[player->rank] == place->nodes[place->victim] && !player->is_bystander)
        cf_sleep(timeout / 2.0);
    else
        player_mark(player, cf_now() + timeout);
    expect_lasting(player, &order, player_call(player, &order), CF_ERROR_TIMEOUT,
                   "timed out waiting for");
    CHECK(player, cf_now() >= earliest, "gave up before the timeout");
}

static void stop_in_trap(int signal)
{
    (void)signal;
    raise(SIGSTOP);
    mprotect(trap.page, trap.bytes, PROT_READ | PROT_WRITE);
}

/* All others are left waiting at about the same time, and most of them for each other. */
void stops_during(struct player *player)
{
    int timeout = join_impatiently(player, true);
    struct order order = prepare_to_time_out(player);
    cf_status status;

    if (player->is_victim)
        set_trap(player, player->send + LARGE * sizeof(int32_t) / 8 * 7, stop_in_trap);
    player_mark(player, cf_now() + timeout);
    status = player_call(player, &order);
    if (player->is_victim)
        CHECK(player, status != CF_OK, "a call succeeded with no peers");
    else
        expect_lasting(player, &order, status, CF_ERROR_TIMEOUT, "timed out waiting for");
}

void is_slow(struct player *player)
{
    player_join(player);
    if (player->is_victim)
        cf_sleep(1);
    player_call_well(player, CF_ALLREDUCE, LARGE);
}

void aborts(struct player *player)
{
    struct order order;
    pthread_t thread = {0};

    player_join(player);
    order = prepare_large(player);
    if (player->is_victim)
        thread = player_start_thread(player, abort_soon, player);
    hang_back(player, player->ranks - 1);
    expect_lasting(player, &order, player_call(player, &order), CF_ERROR_ABORTED,
                   "aborted the communicator");
    if (player->is_victim)
        pthread_join(thread, NULL);
}

void misses_init(struct player *player)
{
    cf_status status;

    player_barrier(player);
    player_mark(player, cf_now() + SHORT_TIMEOUT);
    status = player_try_join(player, SHORT_TIMEOUT);
    if (!player->is_victim)
        player_expect(player, status, CF_ERROR_TIMEOUT, "every rank must make this call");
}
