/* A case is a fault, at a place, on a kind of memory. Its referee starts a player for each rank. */
#ifndef CF_TESTS_FAULTS_TABLE_H
#define CF_TESTS_FAULTS_TABLE_H

#include <pthread.h>
#include <stdatomic.h>

#include <collforge.h>

#include "base/text.h"
#include "tools/kit/workload.h"

/* Counts of 32-bit integers that ride on the agreement, take one chunk, and take several. */
enum {
    SMALL = 301,
    MEDIUM = 20011,
    LARGE = 700001
};

enum {
    MAX_PLAYERS = 6,
    POISON = 0xa5,
    /* In seconds. No case but those that test it may get as far as the timeout. */
    LONG_TIMEOUT = 60,
    CASE_LIMIT = 150,
    PROMISED = 2
};

enum mode {
    HOST = 1,
    STAND_IN_GPU = 2,
    EAGER = 4,
    GRAPH = 8
};

struct place {
    const char *transport; /* "node", "relay" (one node with no peer access), "tcp" or "verbs" */
    const char *role;
    const char *nodes; /* a letter per rank */
    int victim;        /* the rank at fault */
    int bystander;     /* the rank that is slow, where one is */
    bool usual;        /* every fault is tried here, and deaths elsewhere too */
};

enum fate {
    LIVES,
    EXITS,
    IS_KILLED,
    IS_STOPPED
};

struct player;

struct fault {
    const char *name;
    void (*play)(struct player *player);
    enum fate fate;
    unsigned on_gpu; /* the modes that it takes on a real GPU, where cases are dear */
    bool everywhere;
    bool hasty; /* ranks exit as soon as they have their error */
};

struct test_case {
    const struct fault *fault;
    struct place place;
    enum mode mode;
    bool timed;
    bool verbose;
    char name[64];
};

/* In memory that the referee and its players share. */
struct board {
    cf_unique_id id;
    atomic_int steps[MAX_PLAYERS];
    atomic_int errors;
    atomic_int objections;
    atomic_bool victim_is_out; /* dead or stopped */
    atomic_bool is_over;
    atomic_bool starved;                /* some rank but the victim was kept off the CPU */
    atomic_bool misnamed;               /* a timeout named another rank than the victim */
    _Atomic double pulses[MAX_PLAYERS]; /* when each last ran, or 0 */
    _Atomic double marks[MAX_PLAYERS];
    _Atomic double delays[MAX_PLAYERS]; /* the longest from the last mark to an error */
};

struct player {
    const struct test_case *test;
    struct board *board;
    int rank; /* in the first communicator */
    int ranks;
    bool is_victim;
    bool is_bystander;
    bool without_victim; /* in barriers and communicators from now on */
    struct cf_member member;
    int nodes[MAX_PLAYERS];
    struct cf_seat seat;
    cf_comm *comm;
    char *send;
    char *recv;
    uint64_t seed;
    CUgraphExec graph; /* the latest, which outlives its communicator */
};

/* A call: the workload's, its uneven form if there are counts, or a refusal in its place. */
struct order {
    struct cf_workload load;
    const size_t *counts;
    const char *refusal;
};

bool referee_run(const struct test_case *test);
void player_run(const struct test_case *test, struct board *board, int rank);

#define CHECK(player, condition, ...) ((condition) ? (void)0 : player_fail(player, __VA_ARGS__))
_Noreturn void player_fail(const struct player *player, const char *format, ...) CF_PRINTF(2, 3);

pthread_t player_start_thread(const struct player *player, void *(*body)(void *), void *argument);
void player_barrier(const struct player *player);
void player_await(const atomic_bool *flag);

/* Collective. Makes a communicator with that COLLFORGE_TIMEOUT. */
cf_status player_try_join(struct player *player, int timeout);

/* Collective. The same, which must succeed, and one good call. */
void player_join(struct player *player);

struct order player_order(const struct player *player, enum cf_collective collective, size_t count);

/* Loads the input and poisons the output. In graph mode it also captures the call. */
void player_prepare(struct player *player, struct order *order);
cf_status player_start(const struct player *player, const struct order *order);

/* Starts a prepared call and waits for it. Returns its error, however that is reported. */
cf_status player_call(const struct player *player, const struct order *order);

void player_verify(const struct player *player, const struct order *order, cf_status status);
void player_verify_untouched(const struct player *player, const struct order *order);
void player_call_well(struct player *player, enum cf_collective collective, size_t count);

/* From now on, the board shows whether this rank is starved. */
void player_start_pulse(const struct player *player);

/* Errors are timed from the latest mark of any rank. */
void player_mark(const struct player *player, double time);

/* Checks an error that has just come, and that the message has `text` and names the victim. */
void player_expect(const struct player *player, cf_status status, cf_status wanted,
                   const char *text);

void mismatch(struct player *player);
void refusal(struct player *player);

void dies_before(struct player *player);
void dies_during(struct player *player);
void dies_before_slow(struct player *player);
void dies_during_slow(struct player *player);
void leaves_after_last(struct player *player);
void leaves_orphan(struct player *player);
void child_destroys(struct player *player);
void stops(struct player *player);
void stops_during(struct player *player);
void is_slow(struct player *player);
void aborts(struct player *player);
void misses_init(struct player *player);

#endif
