#include "tests/gpu/refusals.h"

#include <stdio.h>

static const struct layout apart = {0};

void rig_try_bad_calls(struct rig *rig, size_t allreduce_count, size_t other_count,
                       rig_refusal_check expect)
{
    struct cf_workload good = rig_workload(CF_ALLREDUCE, allreduce_count, 0);
    struct cf_workload bad;
    char words[64];

    rig_place(rig, &good, apart);
    bad = good;
    bad.send = NULL;
    expect(rig, good, bad, "send is NULL");
    bad.send = good.recv + 4;
    expect(rig, good, bad, "overlap");
    bad = good;
    bad.count = SIZE_MAX / 2;
    expect(rig, good, bad, "more than any memory");
    good = rig_workload(CF_GATHER, SMALL, 0);
    rig_place(rig, &good, apart);
    bad = good;
    bad.root = rig->ranks;
    snprintf(words, sizeof words, "the root is %d, but the ranks are 0 to", rig->ranks);
    expect(rig, good, bad, words);
    for (enum cf_collective each = CF_BROADCAST; each < CF_COLLECTIVES; each++) {
        good = rig_workload(each, other_count, 1);
        rig_place(rig, &good, apart);
        bad = good;
        bad.recv = NULL;
        expect(rig, good, bad, "recv is NULL");
        /* In place for rank 0, or one element off. */
        bad.recv = rig->rank == 1 ? good.send + (cf_collective_has_parts(each) ? 0 : 4) : NULL;
        expect(rig, good, bad, "overlap");
    }
}
