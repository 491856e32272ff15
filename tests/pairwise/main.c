/* Built for host memory, for a GPU, and for the stand-in driver's imitation of the relay kernel. */
#include "tests/gpu/build.h"
#include "tests/pairwise/scenarios.h"

#define ARENA ((size_t)16 << 20)
#define ON(run, ranks, placement, nodes)                                                           \
    {                                                                                              \
#run, run, ranks, placement, ARENA, nodes                                                  \
    }

/* What must hold for a pair whatever lies between its ranks. */
#define EACH(nodes)                                                                                \
    ON(ring, 2, THREADS, nodes), ON(full_group, 3, THREADS, nodes),                                \
        ON(together, 4, THREADS, nodes), ON(mismatch, 3, THREADS, nodes),                          \
        ON(other_memory, 3, THREADS, nodes), ON(refusal, 3, THREADS, nodes),                       \
        ON(absent_peer, 3, THREADS, nodes), ON(abort_ends_waits, 3, THREADS, nodes),               \
        ON(third_rank_leaves, 3, PROCESSES, nodes), ON(peer_dies, 3, PROCESSES, nodes)

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        EACH("!a"),
        EACH("abc"),
        ON(ring, 1, THREADS, "!a"),
        ON(bad_groups, 3, THREADS, "aab"),
        ON(all_to_all, 12, THREADS, "!a"),
        ON(all_to_all, 9, THREADS, "aabcdbeaf"),
        ON(random_program, 4, THREADS, "!a"),
        ON(random_program, 5, THREADS, "abaca"),
        ON(stranger_dies, 3, PROCESSES, "aab"),
        ON(stranger_dies, 4, PROCESSES, "aabb"),
#ifdef KERNELS
        /* With no pretend nodes, the op's own kernel runs these. */
        EACH(NULL),
        ON(ring, 1, THREADS, NULL),
        ON(ring, 3, PROCESSES, NULL),
        ON(bad_groups, 3, THREADS, NULL),
        ON(all_to_all, 3, THREADS, NULL),
        ON(all_to_all, 7, THREADS, NULL),
        ON(all_to_all, 16, THREADS, NULL),
        ON(random_program, 2, THREADS, NULL),
        ON(random_program, 5, THREADS, NULL),
        {"behind_broadcast", behind_broadcast, 4, THREADS, RIG_ARENA, NULL},
        ON(in_graphs, 4, THREADS, NULL),
        ON(in_graphs, 4, THREADS, "aabc"),
#endif
    };

    rig_set_up_as_built();
    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
