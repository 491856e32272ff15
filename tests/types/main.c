/* Built for host memory, for a GPU, and for the stand-in driver's imitation of the relay kernel. */
#include <string.h>

#include "tests/gpu/build.h"
#include "tests/types/scenarios.h"

#define ARENA ((size_t)40 << 20)

struct cf_workload reducing(const struct rig *rig, struct cf_workload allreduce, size_t which)
{
    static const enum cf_collective collectives[] = {CF_ALLREDUCE, CF_REDUCE, CF_REDUCE_SCATTER};

    allreduce.collective = collectives[which % CF_COUNT_OF(collectives)];
    if (allreduce.collective == CF_REDUCE)
        allreduce.root = rig->ranks / 2;
    if (allreduce.collective == CF_REDUCE_SCATTER)
        allreduce.count /= (size_t)rig->ranks;
    return allreduce;
}

void also_registered(struct rig *rig, void (*run)(struct rig *rig))
{
    cf_region *regions[2];

    run(rig);
    if (strcmp(cf_comm_transport(rig->comm, rig_memory), "gpu") != 0)
        return;
    rig_register(rig, true, regions);
    run(rig);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"f8_pairs", f8_pairs, 2, THREADS, ARENA, "!a"},
        {"f8_pairs", f8_pairs, 2, THREADS, ARENA, "ab"},
        {"f8_factors", f8_factors, 1, THREADS, ARENA, "!a"},
        {"f8_known", f8_known, 3, THREADS, ARENA, "!a"},
        {"f8_known", f8_known, 3, THREADS, ARENA, "abc"},
        {"f8_sizes", f8_sizes, 3, THREADS, ARENA, "abc"},
        {"f8_sizes", f8_sizes, 4, THREADS, ARENA, "abab"},
        {"factors", factors, 1, THREADS, ARENA, "!a"},
        {"factors", factors, 3, THREADS, ARENA, "!a"},
        {"factors", factors, 4, THREADS, ARENA, "aabc"},
        {"gpu_factors", gpu_factors, 3, THREADS, ARENA, "!a"},
        {"gpu_factors", gpu_factors, 3, THREADS, ARENA, "aba"},
        {"bad_factors", bad_factors, 3, THREADS, ARENA, "!a"},
        {"bad_factors", bad_factors, 3, THREADS, ARENA, "abb"},
#ifdef KERNELS
        /* With no pretend nodes, the ops' own kernels run these. */
        {"f8_pairs", f8_pairs, 2, THREADS, ARENA, NULL},
        {"f8_factors", f8_factors, 1, THREADS, ARENA, NULL},
        {"f8_known", f8_known, 3, THREADS, ARENA, NULL},
        {"f8_sizes", f8_sizes, 1, THREADS, ARENA, NULL},
        {"f8_sizes", f8_sizes, 5, THREADS, ARENA, NULL},
        {"factors", factors, 1, THREADS, ARENA, NULL},
        {"factors", factors, 2, THREADS, ARENA, NULL},
        {"factors", factors, 9, THREADS, ARENA, NULL},
        {"gpu_factors", gpu_factors, 3, THREADS, ARENA, NULL},
        {"factors_in_graphs", factors_in_graphs, 3, THREADS, ARENA, NULL},
        {"factors_in_graphs", factors_in_graphs, 3, THREADS, ARENA, "aab"},
        {"bad_factors", bad_factors, 3, THREADS, ARENA, NULL},
#endif
    };

    rig_set_up_as_built();
    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
