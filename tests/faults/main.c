/*
 * Fault x transport x memory, on the public API, with a process for each rank.
 *
 *     fault_table [--timed] [--verbs] [--verbose] [--list] [--jobs=N] [FILTER...]
 *
 * A case, such as kill_during/tcp/lane/host, runs if a filter matches a part of its name; filters
 * may have wildcards. --timed asserts that errors come within 2 s, --verbs puts verbs in the place
 * of TCP, and --verbose prints rank 0's or 1's messages.
 */
#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/table.h"

enum {
    SKIPPED = 77
};

static const struct fault faults[] = {
    {"stop", stops, IS_STOPPED, .on_gpu = EAGER | GRAPH},
    {"stop_during", stops_during, IS_STOPPED, .everywhere = true},
    {"missing_at_init", misses_init, LIVES, .on_gpu = EAGER},
    {"slow", is_slow, LIVES, .on_gpu = EAGER},
    {"mismatch", mismatch, LIVES, .on_gpu = EAGER | GRAPH},
    {"refusal", refusal, LIVES, .on_gpu = EAGER | GRAPH},
    {"abort", aborts, LIVES, .on_gpu = EAGER | GRAPH},
    {"child_destroys", child_destroys, LIVES, .on_gpu = EAGER},
    {"orphan", leaves_orphan, IS_KILLED, .on_gpu = EAGER, .everywhere = true},
    {"exit_after_last", leaves_after_last, EXITS, .on_gpu = EAGER, .everywhere = true},
    {"exit_before", dies_before, EXITS, .on_gpu = EAGER},
    {"exit_during", dies_during, EXITS, .on_gpu = GRAPH},
    {"kill_before", dies_before, IS_KILLED, .on_gpu = GRAPH, .everywhere = true},
    {"kill_during", dies_during, IS_KILLED, .on_gpu = EAGER | GRAPH, .everywhere = true},
    {"kill_before_one_late", dies_before_slow, IS_KILLED, .on_gpu = EAGER, .everywhere = true},
    {"kill_during_one_late", dies_during_slow, IS_KILLED, .on_gpu = EAGER, .everywhere = true},
    {"kill_and_all_exit", dies_before, IS_KILLED, .hasty = true},
    {"stop_and_all_exit", stops, IS_STOPPED, .hasty = true},
    {"abort_and_all_exit", aborts, LIVES, .hasty = true},
};

/* A node has as many lanes, ranks with links, as the smallest node has ranks. */
static const struct place places[] = {
    {"node", "last", "aaa", .victim = 2, .bystander = 1, .usual = true},
    {"node", "first", "aaa", .victim = 0, .bystander = 2},
    {"relay", "last", "aaa", .victim = 2, .bystander = 1, .usual = true},
    {"relay", "first", "aaa", .victim = 0, .bystander = 2},
    {"tcp", "unlinked", "aabbc", .victim = 3, .bystander = 1, .usual = true},
    {"tcp", "first", "aabbcc", .victim = 2, .bystander = 5},
    {"tcp", "lane", "aabb", .victim = 3, .bystander = 1},
    {"tcp", "alone", "aabc", .victim = 2, .bystander = 3},
};

static const struct {
    const char *name;
    enum mode mode;
} modes[] = {
#ifdef STAND_IN
    {"host", HOST},
    {"stand-in", STAND_IN_GPU},
#else
    {"eager", EAGER},
    {"graph", GRAPH},
#endif
};

struct run {
    int timed;
    int verbs;
    int verbose;
    int list;
    long jobs;
    char **filters;
    int running;
    int passed;
    int failed;
};

static bool is_in_table(const struct fault *fault, const struct place *place, enum mode mode)
{
    /* The stand-in runs no kernel but the relay's, and host memory takes no notice of the relay. */
    if (strcmp(place->transport, mode == HOST ? "relay" : "node") == 0 && mode <= STAND_IN_GPU)
        return false;
    if (mode <= STAND_IN_GPU)
        return place->usual || fault->everywhere;
    if (place->usual)
        return fault->on_gpu & mode;
    return mode == EAGER && fault->play == dies_during && fault->everywhere;
}

static bool is_wanted(char **filters, const char *name)
{
    for (char **filter = filters; *filter; filter++) {
        char pattern[128];

        snprintf(pattern, sizeof pattern, "*%s*", *filter);
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return !*filters;
}

static void finish_one(struct run *run)
{
    int state;

    ++*(wait(&state) > 0 && state == 0 ? &run->passed : &run->failed);
    run->running--;
}

static void start(struct run *run, const struct test_case *test)
{
    pid_t referee;

    if (run->running == run->jobs)
        finish_one(run);
    referee = fork();
    if (referee < 0)
        cf_die("cannot start %s", test->name);
    if (referee == 0)
        _exit(!referee_run(test));
    run->running++;
}

static void run_modes(struct run *run, const struct fault *fault, const struct place *place)
{
    for (size_t i = 0; i < CF_COUNT_OF(modes); i++) {
        struct test_case test = {fault, *place, modes[i].mode, run->timed, run->verbose, ""};

        if (run->verbs && strcmp(place->transport, "tcp") == 0)
            test.place.transport = "verbs";
        snprintf(test.name, sizeof test.name, "%s/%s/%s/%s", fault->name, test.place.transport,
                 place->role, modes[i].name);
        if (!is_in_table(fault, place, test.mode) || !is_wanted(run->filters, test.name))
            continue;
        if (run->list)
            puts(test.name);
        else
            start(run, &test);
    }
}

static void read_options(int argc, char **argv, struct run *run)
{
    const struct option options[] = {
        {"timed", no_argument, &run->timed, 1},     {"verbs", no_argument, &run->verbs, 1},
        {"verbose", no_argument, &run->verbose, 1}, {"list", no_argument, &run->list, 1},
        {"jobs", required_argument, NULL, 'j'},     {0},
    };
    int option;

    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
        if (option == 'j')
            run->jobs = strtol(optarg, NULL, 10);
        if (option == '?' || run->jobs < 1)
            cf_die("give [--timed] [--verbs] [--verbose] [--list] [--jobs=N] [FILTER...]");
    }
    run->filters = argv + optind;
}

static int find_gpu(const struct cf_member *member, void *context)
{
    (void)member;
    (void)context;
    if (cf_cuda_open() > 0)
        return 0;
    printf("skipped: %s\n", cf_failure());
    return SKIPPED;
}

int main(int argc, char **argv)
{
    bool on_gpu = modes[0].mode == EAGER;
    struct run run = {.jobs = on_gpu ? 1 : 8};
    int status;

    setvbuf(stdout, NULL, _IOLBF, 0);
    read_options(argc, argv, &run);
    /* Going through the host draws a warning, which other tests look for. */
    setenv("COLLFORGE_LOG", "error", 0);
    setenv("COLLFORGE_IFNAME", "lo", 0);
    setenv("COLLFORGE_TRANSPORT", run.verbs ? "ib" : "tcp", 1);
#ifdef STAND_IN
    setenv("COLLFORGE_LIBCUDA", STAND_IN, 1);
    setenv("CF_TEST_MULTIPROCESSORS", "40", 1);
#endif
    status = on_gpu && !run.list ? cf_team_run(1, false, find_gpu, NULL) : 0;
    if (status != 0)
        return status;
    for (size_t fault = 0; fault < CF_COUNT_OF(faults); fault++)
        for (size_t place = 0; place < CF_COUNT_OF(places); place++)
            run_modes(&run, &faults[fault], &places[place]);
    while (run.running > 0)
        finish_one(&run);
    if (run.list)
        return 0;
    printf("%d passed, %d failed\n", run.passed, run.failed);
    return run.failed > 0 || run.passed == 0;
}
