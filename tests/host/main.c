/* Built for host memory, for a GPU, and for the stand-in driver's imitation of the relay kernel. */
#include "tests/gpu/build.h"
#include "tests/host/scenarios.h"

#define ARENA ((size_t)40 << 20)
#define HOST_ONLY 4 /* the last scenarios */

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"types", types, 3, THREADS, ARENA, "!a"},
        {"types", types, 5, THREADS, ARENA, "abbbc"},
        {"cluster", each_op, 5, PROCESSES, ARENA, "abcab"},
        {"each_op", each_op, 1, THREADS, ARENA, "!a"},
        {"each_op", each_op, 4, PROCESSES, ARENA, "!a"},
        {"each_op", each_op, 2, THREADS, ARENA, "ab"},
        {"each_op", each_op, 7, THREADS, ARENA, "abcdefg"},
        {"each_op", each_op, 8, THREADS, ARENA, "!aaabbbbb"},
        {"roots", roots, 11, THREADS, ARENA, "abcdefaabfc"},
        {"roots", roots, 3, THREADS, ARENA, "!a"},
        {"edges", edges, 2, THREADS, ARENA, "!a"},
        {"edges", edges, 5, THREADS, ARENA, "aabbb"},
        {"pipelines", pipelines, 3, THREADS, ARENA, "!a"},
        {"pipelines", pipelines, 7, THREADS, ARENA, "aabbccc"},
        {"pipelines", pipelines, 4, THREADS, ARENA, "abcd"},
        {"same_bits_at_any_size", same_bits_at_any_size, 8, THREADS, ARENA, "abcdefab"},
        {"burst", burst, 2, THREADS, ARENA, "!a"},
        {"burst", burst, 4, THREADS, ARENA, "!a"},
        {"burst", burst, 6, THREADS, ARENA, "abc"},
        {"cramped", cramped, 3, THREADS, ARENA, "!a"},
        {"cramped", cramped, 7, THREADS, ARENA, "abcabca"},
        {"cramped", cramped, 10, THREADS, ARENA, "abcdefgbgg"},
        {"traffic", traffic, 8, THREADS, ARENA, "abcd"},
        {"parts", parts, 1, THREADS, ARENA, "!a"},
        {"parts", parts, 3, THREADS, ARENA, "!a"},
        {"parts", parts, 7, THREADS, ARENA, "abcaebe"},
        {"parts", parts, 6, THREADS, ARENA, "abcdeb"},
        {"bad_parts", bad_parts, 3, THREADS, ARENA, "!a"},
        {"bad_parts", bad_parts, 5, THREADS, ARENA, "aabcb"},
        {"own_reason", own_reason, 5, THREADS, ARENA, "abcab"},
        {"mismatch", mismatch, 3, THREADS, ARENA, "!a"},
        {"mismatch", mismatch, 6, THREADS, ARENA, "abcabc"},
        {"mismatch", mismatch, 3, THREADS, ARENA, "acb"},
        {"mismatch", mismatch, 5, THREADS, ARENA, "abcde"},
        {"refusal", refusal, 3, THREADS, ARENA, "!a"},
        {"refusal", refusal, 4, THREADS, ARENA, "abca"},
        {"other_memory", other_memory, 3, THREADS, ARENA, "aab"},
        {"absent_rank", absent_rank, 3, THREADS, ARENA, "!a"},
        {"absent_rank", absent_rank, 6, THREADS, ARENA, "aabbcc"},
        {"abort_ends_waits", abort_ends_waits, 3, PROCESSES, ARENA, "!a"},
        {"abort_ends_waits", abort_ends_waits, 5, THREADS, ARENA, "abcdd"},
        {"leave_early", leave_early, 3, PROCESSES, ARENA, "!a"},
        {"leave_early", leave_early, 4, PROCESSES, ARENA, "aabb"},
        {"leave_early", leave_early, 3, PROCESSES, ARENA, "abc"},
        {"progress", progress, 3, THREADS, ARENA, "aab"},
        {"both_memories", both_memories, 4, THREADS, ARENA, "aabb"},
        {"each_op", each_op, 20, THREADS, ARENA, "aaaaaaaaaaaaaaaaaabb"},
#ifdef KERNELS
        /* With no pretend nodes, the ops' own kernels run these. */
        {"parts", parts, 1, THREADS, ARENA, NULL},
        {"parts", parts, 2, THREADS, ARENA, NULL},
        {"parts", parts, 5, THREADS, ARENA, NULL},
        {"parts", parts, 16, THREADS, ARENA, NULL},
        {"parts_in_graphs", parts_in_graphs, 3, THREADS, ARENA, NULL},
        {"parts_in_graphs", parts_in_graphs, 4, THREADS, ARENA, "abca"},
        {"bad_parts", bad_parts, 3, THREADS, ARENA, NULL},
        {"own_reason", own_reason, 3, THREADS, ARENA, NULL},
        {"other_memory", other_memory, 3, THREADS, ARENA, NULL},
        {"other_memory", other_memory, 2, PROCESSES, ARENA, NULL},
#endif
        /* HOST_ONLY: GPU memory is never halved beside the agreement, nor takes so many ranks. */
        {"halving", halving, 2, THREADS, ARENA, "ab"},
        {"halving", halving, 11, THREADS, ARENA, "abcdefghijk"},
        {"halving", halving, 10, THREADS, ARENA, "abcdebbeab"},
        {"crowd", each_op, 144, PROCESSES, ARENA, "a"},
    };
    size_t count = CF_COUNT_OF(scenarios);

    rig_set_up_as_built();
    return rig_main(argc, argv, scenarios,
                    rig_memory == CF_MEMORY_HOST ? count : count - HOST_ONLY);
}
