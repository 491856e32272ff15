/*
 * usage: [CF_TEST_SEED=N] [CF_TEST_CALLS=N] [CF_TEST_PLACEMENT=processes] PROGRAM [NODES...]
 *
 * NODES has a letter for each rank's pretend node, as in "aabc". A "!" in front keeps the GPUs from
 * mapping each other. The steps, each a collective or an exchange of messages, are divided among
 * the NODES, and each of those has the next seed.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/gpu/build.h"
#include "tests/stress/step.h"
#include "tests/stress/stress.h"
#include "tests/stress/variables.h"

enum {
    SKIPPED = 77
};

#ifdef KERNELS
static const char *const usual[] = {"aa", "aaa", "aaaa", "aaaaaaaa", "!aaa", "aabb", "abcab"};
#else
static const char *const usual[] = {"!aa", "!aaaaa", "aabb", "abcab"};
#endif

static int run_on(char *program, const char *nodes)
{
    const char *placement = getenv("CF_TEST_PLACEMENT");
    int ranks = (int)strlen(nodes + (nodes[0] == '!'));
    struct scenario scenario = {"stress", stress, ranks, THREADS, STRESS_ARENA, nodes};
    int status;

    CHECK(ranks >= 1 && ranks <= RANKS_MAX, "\"%s\": give 1 to %d letters", nodes, RANKS_MAX);
    status = rig_main(1, &program, &scenario, 1);
    if (status != 0 && status != SKIPPED)
        printf("to repeat it: CF_TEST_SEED=%" PRIu64 " CF_TEST_CALLS=%ld CF_TEST_PLACEMENT=%s "
               "COLLFORGE_IFNAME=%s %s '%s'\n",
               stress_plan.seed, stress_plan.calls, placement ? placement : "threads",
               getenv("COLLFORGE_IFNAME"), program, nodes);
    return status;
}

int main(int argc, char **argv)
{
    const char *const *nodes = argc > 1 ? (const char *const *)argv + 1 : usual;
    long count = argc > 1 ? argc - 1 : (long)CF_COUNT_OF(usual);
    int status = 0;

    rig_set_up_as_built();
    stress_plan.seed = (uint64_t)number_from("CF_TEST_SEED", 1);
    stress_plan.calls = (number_from("CF_TEST_CALLS", 180 * count) + count - 1) / count;
#ifdef KERNELS
    stress_plan.real_gpu = true;
#endif
    for (long i = 0; i < count && status != SKIPPED; i++, stress_plan.seed++) {
        int own = run_on(argv[0], nodes[i]);

        status = status ? status : own;
    }
    return status;
}
