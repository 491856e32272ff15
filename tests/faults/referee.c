/* Runs one case: starts its ranks, sees that each ends as it should, and prints the result. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/table.h"

enum {
    ATTEMPTS = 4
};

struct match {
    const struct test_case *test;
    struct board *board;
    int ranks;
    int living;
    pid_t stopped;              /* to be continued once: a further SIGCONT hangs the leak checker */
    pid_t players[MAX_PLAYERS]; /* 0 once reaped */
};

static void start_player(struct match *match, int rank)
{
    pid_t player = fork();

    if (player < 0)
        cf_die("%s: cannot start rank %d", match->test->name, rank);
    if (player == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        player_run(match->test, match->board, rank);
        exit(0);
    }
    match->players[rank] = player;
    match->living++;
}

/* False if the rank has ended in a way that the case does not call for. */
static bool look_at(struct match *match, int rank)
{
    bool is_victim = rank == match->test->place.victim;
    int wanted = is_victim && match->test->fault->fate == IS_KILLED ? SIGKILL : 0;
    int state;

    if (!match->players[rank] || waitpid(match->players[rank], &state, WNOHANG | WUNTRACED) <= 0)
        return true;
    if (is_victim)
        match->board->victim_is_out = true;
    if (WIFSTOPPED(state)) {
        match->stopped = match->players[rank];
        return true;
    }
    match->players[rank] = 0;
    match->living--;
    if (state != wanted && WIFSIGNALED(state))
        fprintf(stderr, "%s: rank %d died of signal %d\n", match->test->name, rank,
                WTERMSIG(state));
    return state == wanted;
}

static bool watch(struct match *match)
{
    const struct test_case *test = match->test;

    for (double end = cf_now() + CASE_LIMIT; match->living > 0; cf_sleep(0.01)) {
        for (int rank = 0; rank < match->ranks; rank++)
            if (!look_at(match, rank))
                return false;
        if (match->stopped && match->living == 1) {
            kill(match->stopped, SIGCONT);
            match->stopped = 0;
        }
        if (cf_now() > end) {
            fprintf(stderr, "%s: %d ranks hang\n", test->name, match->living);
            return false;
        }
    }
    return true;
}

static void clear_up(const struct match *match)
{
    match->board->is_over = true;
    for (int rank = 0; rank < match->ranks; rank++)
        if (match->players[rank])
            kill(match->players[rank], SIGKILL);
    while (wait(NULL) > 0)
        ;
}

static bool play(const struct test_case *test, struct board *board)
{
    struct match match = {test, board, .ranks = (int)strlen(test->place.nodes)};
    bool passed;

    memset(board, 0, sizeof *board);
    for (int rank = 0; rank < match.ranks; rank++)
        start_player(&match, rank);
    passed = watch(&match);
    clear_up(&match);
    return passed;
}

/* To the others, a rank that gets no CPU is stopped, so such a run shows nothing either way. */
static bool play_fairly(const struct test_case *test, struct board *board)
{
    for (int attempt = 1; !play(test, board); attempt++) {
        if (!board->misnamed || !board->starved || test->timed || attempt == ATTEMPTS)
            return false;
        printf("     %s: the machine starved a rank, so the case runs again\n", test->name);
    }
    return true;
}

bool referee_run(const struct test_case *test)
{
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char outcome[32] = "no error";
    double start = cf_now();
    double delay = 0;
    bool passed;

    if (board == MAP_FAILED)
        cf_die("%s: cannot share memory between the ranks", test->name);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    setenv("COLLFORGE_PEER_ACCESS", strcmp(test->place.transport, "relay") == 0 ? "off" : "on", 1);
    passed = play_fairly(test, board);
    for (int rank = 0; rank < MAX_PLAYERS; rank++)
        delay = board->delays[rank] > delay ? board->delays[rank] : delay;
    if (board->errors > 0)
        snprintf(outcome, sizeof outcome, "error after %.3f s", delay);
    passed = passed && !(test->timed && delay > PROMISED);
    printf("%-4s %-46s %-20s (%.1f s)\n", passed ? "ok" : "FAIL", test->name, outcome,
           cf_now() - start);
    return passed;
}
