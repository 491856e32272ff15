/*
 * A communicator reads its switch points at init, so each algorithm gets one on which the setting
 * forces it. What the points mean, and how far they can go, is in docs/internals.md.
 */
#include "tools/bench/tune.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tools/bench/crossover.h"
#include "tools/bench/measure.h"

#define SETTING "COLLFORGE_SWITCH_POINTS"

enum {
    KIB = 1024,
    ALL_MAILBOXES = 2048 * KIB, /* over the ranks, the most for one-shot */
    TWO_SHOT_MAX = 1024 * KIB,
    HOST_ONE_SHOT_MAX = 16 * KIB,
    HOST_HALVING_MAX = 192 * KIB, /* the last size that fits the largest slot of a link */
    FIRST_IN_KERNELS = KIB,
    FIRST_ON_HOST = 64,
    TEXT_MAX = 512
};

/* Only allreduce has a middle one: in its kernels, and on host memory between nodes. */
enum algorithm {
    SMALL,
    MIDDLE,
    LARGE,
    ALGORITHMS
};

struct tuner {
    struct cf_bench_options options;
    struct cf_seat seat;
    struct cf_contender forced[ALGORITHMS]; /* one with no state has yet to join */
    bool in_kernels;                        /* or else the calls run in the host's engine */
    char result[TEXT_MAX];
};

static bool is_tuned(const struct tuner *tuner, enum cf_collective op)
{
    return tuner->options.every_op || tuner->options.workload.collective == op;
}

/* Collective. Threads share the environment, so one sets it while the others wait. */
static void force(const struct tuner *tuner, enum algorithm algorithm)
{
    static const char *const points[] = {"1G:1G:1G", "0:1G:0:1G", "0:0:0:0"};
    const struct cf_member *member = tuner->seat.member;
    char text[TEXT_MAX] = "";

    for (int op = 0; op < CF_COLLECTIVES; op++)
        cf_text_append(text, sizeof text, "%s=%s,", cf_collective_names[op], points[algorithm]);
    cf_team_barrier(member);
    if (!member->threads || member->rank == 0)
        setenv(SETTING, text, 1);
    cf_team_barrier(member);
}

/* Collective. */
static const struct cf_contender *contender_for(struct tuner *tuner, enum algorithm algorithm)
{
    struct cf_contender *contender = &tuner->forced[algorithm];

    if (contender->state)
        return contender;
    force(tuner, algorithm);
    cf_contender_join(contender, &tuner->seat);
    contender->send = contender->new_buffer(contender, ALL_MAILBOXES, tuner->options.registered);
    contender->recv = contender->new_buffer(contender, ALL_MAILBOXES, tuner->options.registered);
    return contender;
}

static double time_of(struct tuner *tuner, enum cf_collective op, enum algorithm algorithm,
                      size_t bytes)
{
    const struct cf_method method = {
        .graph = tuner->options.graph, .least_samples = 3, .sampling_s = 0.05};
    struct cf_workload workload = tuner->options.workload;

    workload.collective = op;
    workload.count = bytes / cf_dtype_size(workload.data.dtype);
    return cf_measure_by(&method, contender_for(tuner, algorithm), workload);
}

/* Two sizes for each doubling: 64, 96, 128, 192 and so on. */
static size_t next_size(size_t bytes)
{
    return bytes % 3 == 0 ? bytes / 3 * 4 : bytes / 2 * 3;
}

/*
 * Collective. The most bytes of one rank's part, up to `last`, for which `small` is best. Its rival
 * is the middle algorithm up to `middle_max`, and then the large one.
 */
static size_t find_point(struct tuner *tuner, enum cf_collective op, enum algorithm small,
                         size_t last, size_t middle_max)
{
    bool prints = tuner->seat.member->rank == 0;
    const char *middle = tuner->in_kernels ? "flagged two-shot" : "halving";
    size_t sizes[CF_BENCH_SIZES_MAX];
    double small_us[CF_BENCH_SIZES_MAX] = {0};
    double rival_us[CF_BENCH_SIZES_MAX] = {0};
    size_t count = 0;

    if (prints)
        fprintf(stderr, "%s, %s against the next algorithm\n%12s %12s %12s\n",
                cf_collective_names[op], small == SMALL ? "one-shot" : middle, "bytes", "this_us",
                "next_us");
    for (size_t bytes = tuner->in_kernels ? FIRST_IN_KERNELS : FIRST_ON_HOST; bytes <= last;
         bytes = next_size(bytes), count++) {
        sizes[count] = bytes;
        small_us[count] = time_of(tuner, op, small, bytes);
        rival_us[count] = time_of(tuner, op, bytes <= middle_max ? MIDDLE : LARGE, bytes);
        if (prints)
            fprintf(stderr, "%12zu %12.2f %12.2f\n", bytes, small_us[count], rival_us[count]);
    }
    if (prints)
        cf_note_taking_turns(&tuner->seat, small_us[0]);
    count = cf_crossover(small_us, rival_us, count);
    return count > 0 ? sizes[count - 1] : 0;
}

/* `places` is what stands between the op's name and the point. */
static void add_point(struct tuner *tuner, const char *name, const char *places, size_t bytes)
{
    bool in_kib = bytes > 0 && bytes % KIB == 0;

    cf_text_append(tuner->result, sizeof tuner->result, "%s%s%s%zu%s",
                   *name && *tuner->result ? "," : "", name, places, in_kib ? bytes / KIB : bytes,
                   in_kib ? "K" : "");
}

static void tune_kernels(struct tuner *tuner, enum cf_collective op)
{
    size_t mailbox = ALL_MAILBOXES / (size_t)tuner->options.ranks;
    size_t two_shot = op == CF_ALLREDUCE ? find_point(tuner, op, MIDDLE, TWO_SHOT_MAX, 0) : 0;

    add_point(tuner, cf_collective_names[op], "=", find_point(tuner, op, SMALL, mailbox, two_shot));
    if (op == CF_ALLREDUCE)
        add_point(tuner, "", ":", two_shot);
}

static size_t most_on_a_node(const struct cf_member *member)
{
    size_t most = 0;

    for (int node = 0; node < member->ranks; node++) {
        size_t ranks = 0;

        for (int rank = 0; rank < member->ranks; rank++)
            ranks += member->nodes[rank] == node;
        most = ranks > most ? ranks : most;
    }
    return most;
}

/* For host memory on one node, and when halving, a point counts what a rank reads from its node. */
static void tune_host_allreduce(struct tuner *tuner)
{
    size_t most = most_on_a_node(tuner->seat.member);
    bool one_node = most == (size_t)tuner->seat.member->ranks;
    bool on_host = tuner->options.workload.memory == CF_MEMORY_HOST;
    bool halves = on_host && !one_node;
    size_t readings = on_host && one_node ? most - 1 : 1;
    size_t halved = halves ? find_point(tuner, CF_ALLREDUCE, MIDDLE, HOST_HALVING_MAX, 0) : 0;
    size_t whole = find_point(tuner, CF_ALLREDUCE, SMALL, HOST_ONE_SHOT_MAX, halved);

    add_point(tuner, cf_collective_names[CF_ALLREDUCE], "=::", whole * readings);
    if (halves)
        add_point(tuner, "", ":", halved * most);
}

static void tune_host_engine(struct tuner *tuner, enum cf_collective op)
{
    if (op == CF_ALLREDUCE)
        tune_host_allreduce(tuner);
    if (op == CF_REDUCE)
        add_point(tuner, cf_collective_names[op],
                  "=:", find_point(tuner, op, SMALL, HOST_ONE_SHOT_MAX, 0));
}

int cf_tune(const struct cf_member *member, void *context)
{
    struct cf_bench_options asked = *(const struct cf_bench_options *)context;
    struct tuner tuner = {0};

    if (member->ranks == 1)
        cf_bench_reject("one rank has nothing to tune: give --ranks 2 or more, or use a launcher");
    asked.max = HOST_ONE_SHOT_MAX;
    tuner.options = cf_bench_settle(&asked, member);
    cf_seat_take(&tuner.seat, member, tuner.options.workload.memory);
    tuner.in_kernels = strcmp(contender_for(&tuner, SMALL)->transport, "gpu") == 0;
    for (int op = 0; op < CF_COLLECTIVES; op++)
        if (is_tuned(&tuner, op))
            (tuner.in_kernels ? tune_kernels : tune_host_engine)(&tuner, op);
    if (!*tuner.result)
        cf_team_die(member, "these calls pass through the host, where only allreduce and reduce "
                            "have a switch point: name one of those, or no op");
    if (member->rank == 0)
        printf(SETTING "=%s\n", tuner.result);
    fflush(stdout);
    for (int i = 0; i < ALGORITHMS; i++)
        if (tuner.forced[i].state)
            tuner.forced[i].close(&tuner.forced[i]);
    cf_seat_leave(&tuner.seat);
    return 0;
}
