/* How calls cut their data between nodes, and what they send. */
#include "base/text.h"
#include "runtime/communicator.h"
#include "tests/host/scenarios.h"

/*
 * Stages as small, for their lanes, as those of a job too large to test. A few kilobytes then cross
 * each edge of a run, a section and a chunk, and with many nodes these take turns.
 */
void cramped(struct rig *rig)
{
    static const size_t bytes[] = {8, 248, 256, 264, 768, 1024, 1032, 2056, 5000};
    static const cf_dtype dtypes[] = {CF_U8, CF_BF16, CF_F32, CF_F8_E4M3, CF_F64};
    struct cf_flow *flow = &rig->comm->flow;
    size_t turn = 0;

    flow->stage_bytes = (size_t)flow->shape.lanes * 1024;
    rig_barrier(rig);
    for (size_t i = 0; i < CF_COUNT_OF(bytes); i++) {
        for (enum cf_collective each = CF_BROADCAST; each < CF_COLLECTIVES; each++, turn++) {
            struct cf_workload workload = rig_workload(each, 0, (int)(turn / 3) % rig->ranks);

            workload.data.dtype = dtypes[turn % CF_COUNT_OF(dtypes)];
            workload.redop = i % 3 == 0 ? CF_AVG : i % 3 == 1 ? CF_PREMUL_SUM : CF_SUM;
            /* A shorter reduce rides on the agreement. */
            workload.count = (bytes[i] + (each == CF_REDUCE ? CF_NOTE_BYTES : 0)) /
                                 cf_dtype_size(workload.data.dtype) -
                             (i > 0 && turn % 7 == 0);
            rig_run(rig, workload, (struct layout){i % 2 == 0, turn % 3, turn % 4});
        }
    }
}

/* Collective. The messages that one call sends between all nodes. */
static int64_t count_messages(struct rig *rig, struct cf_workload workload)
{
    const struct cf_flow *flow = &rig->comm->flow;
    int64_t messages = 0;

    for (int link = 0; link < CF_MAX_LINKS; link++)
        messages -= (int64_t)flow->links[link].sent;
    rig_run(rig, workload, (struct layout){0});
    for (int link = 0; link < CF_MAX_LINKS; link++)
        messages += (int64_t)flow->links[link].sent;
    OK(rig, cf_allreduce(rig->comm, &messages, &messages, 1, CF_I64, CF_SUM, CF_MEMORY_HOST, NULL));
    return messages;
}

/*
 * No algorithm does with less than the longer buffer once for each node but one. On two or four
 * equal nodes every message of this size is a full slot.
 */
void traffic(struct rig *rig)
{
    size_t bytes = (size_t)2 << 20;
    size_t least = (size_t)(rig->comm->layout.nodes - 1) * bytes;
    int64_t agreement = count_messages(rig, rig_workload(CF_BROADCAST, 0, 0));

    for (enum cf_collective each = CF_BROADCAST; each < CF_COLLECTIVES; each++) {
        size_t count = bytes / 4 / (cf_collective_has_parts(each) ? (size_t)rig->ranks : 1);
        int64_t messages = count_messages(rig, rig_workload(each, count, rig->ranks - 1));
        size_t sent = (size_t)(messages - agreement) * rig->comm->flow.network.slot_bytes;

        CHECK(sent == least, "%s sent %zu bytes, not %zu", cf_collective_names[each], sent, least);
    }
}

/* Beside the agreement's, a medium allreduce has only the messages that double its result. */
void halving(struct rig *rig)
{
    static const cf_dtype dtypes[] = {CF_U8, CF_BF16, CF_F32, CF_F8_E4M3, CF_F64};
    static const cf_redop redops[] = {CF_SUM, CF_AVG, CF_PREMUL_SUM};
    const cf_shape *shape = &rig->comm->flow.shape;
    int rounds = 31 - __builtin_clz((unsigned)shape->nodes);
    int64_t doubling = (rounds - 1) * (1 << rounds) + shape->nodes - (1 << rounds);

    for (size_t i = 0; i < CF_COUNT_OF(dtypes) * CF_COUNT_OF(redops); i++) {
        struct cf_workload workload = rig_workload(CF_ALLREDUCE, 1, 0);
        size_t size = cf_dtype_size(dtypes[i % CF_COUNT_OF(dtypes)]);
        int64_t agreement;
        size_t most;

        workload.data.dtype = dtypes[i % CF_COUNT_OF(dtypes)];
        workload.redop = redops[i / CF_COUNT_OF(dtypes)];
        rig_run(rig, workload, (struct layout){0});
        most = cf_smaller(shape->halving_bytes, (128 << 10) / (size_t)shape->most_local_ranks);
        agreement = count_messages(rig, workload);
        workload.count = CF_NOTE_BYTES / size + 1;
        CHECK(count_messages(rig, workload) == agreement + doubling, "it took further rounds");
        workload.count = most / size;
        rig_run(rig, workload, (struct layout){i % 2 == 0, i % 3, i % 4});
        workload.count++;
        CHECK(count_messages(rig, workload) > agreement + doubling, "it went beyond its limit");
    }
}
