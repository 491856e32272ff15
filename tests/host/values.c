/* Results, bit for bit against the CPU reference, which follows the placement. */
#include <stdlib.h>
#include <string.h>

#include "runtime/communicator.h"
#include "tests/host/scenarios.h"

static const struct layout apart = {0};
static const struct layout in_place = {.in_place = true};
static const struct layout skewed = {.send_skew = 1, .recv_skew = 3};

void each_op(struct rig *rig)
{
    int nodes = rig->comm->layout.nodes;
    const char *transport = cf_comm_transport(rig->comm, rig_memory);
    const char *wanted = getenv("COLLFORGE_TRANSPORT");

    CHECK(nodes > 1
              ? strcmp(transport, wanted ? wanted : transport) == 0 && strstr("ib tcp", transport)
              : strcmp(transport, "shm") == 0,
          "%d nodes use %s", nodes, transport);
    for (enum cf_collective collective = 0; collective < CF_COLLECTIVES; collective++) {
        size_t parts = cf_collective_has_parts(collective) ? (size_t)rig->ranks : 1;
        /* With every part on every rank, the work grows with the square of the ranks. */
        size_t chunk =
            parts > 8 && !cf_collective_has_root(collective) ? 4 * (size_t)CHUNK / parts : CHUNK;

        rig_run(rig, rig_workload(collective, 0, 0), apart);
        rig_run(rig, rig_workload(collective, NOTE, 0), apart);
        rig_run(rig, rig_workload(collective, chunk, rig->ranks / 2), skewed);
        if (rig->ranks <= 8)
            rig_run(rig, rig_workload(collective, CHUNKS / 2 / parts, rig->ranks - 1), in_place);
    }
}

static void run_others(struct rig *rig, cf_dtype dtype)
{
    for (enum cf_collective collective = CF_SCATTER; collective < CF_COLLECTIVES; collective++) {
        struct cf_workload workload = rig_workload(collective, NOTE, 1);

        workload.data.dtype = dtype;
        workload.canonical_nan = true;
        do {
            workload.data.specials = (dtype + workload.redop) % 2;
            rig_run(rig, workload, workload.redop % 2 ? in_place : skewed);
        } while (cf_collective_reduces(collective) && cf_redop_name(++workload.redop));
    }
}

void types(struct rig *rig)
{
    for (cf_dtype dtype = 0; cf_dtype_name(dtype); dtype++) {
        struct cf_workload workload = rig_workload(CF_ALLREDUCE, 0, 0);

        workload.data.dtype = dtype;
        workload.canonical_nan = true;
        for (workload.redop = 0; cf_redop_name(workload.redop); workload.redop++) {
            for (int specials = 0; specials < 2; specials++) {
                workload.data.specials = specials;
                workload.count = NOTE;
                rig_run(rig, workload, specials ? in_place : skewed);
                workload.count = CHUNK;
                rig_run(rig, workload, specials ? skewed : in_place);
            }
        }
        run_others(rig, dtype);
    }
}

void roots(struct rig *rig)
{
    for (int root = 0; root < rig->ranks; root++) {
        for (enum cf_collective collective = CF_SCATTER; collective <= CF_REDUCE; collective++) {
            rig_run(rig, rig_workload(collective, 1, root), root % 2 ? apart : in_place);
            rig_run(rig, rig_workload(collective, CHUNK, root), root % 2 ? in_place : apart);
        }
    }
}

/* Bytes on both sides of each place where an algorithm, or a number of steps or slots, changes. */
void edges(struct rig *rig)
{
    const struct cf_flow *flow = &rig->comm->flow;
    size_t stage;

    rig_run(rig, rig_workload(CF_ALLREDUCE, 1, 0), apart);
    stage = flow->shape.stage_bytes;
    /* The scenario `cramped` has the edges of the later ones. */
    for (enum cf_collective collective = 0; collective <= CF_GATHER; collective++) {
        size_t sizes[] = {2, CF_NOTE_BYTES, flow->network.slot_bytes + 1, stage / CF_SLOTS, stage};
        struct cf_workload workload = rig_workload(collective, 0, rig->ranks - 1);

        cf_team_broadcast(rig->seat.member, sizes, sizeof sizes);
        workload.data.dtype = CF_U8;
        for (size_t i = 0; i < CF_COUNT_OF(sizes); i++)
            for (workload.count = sizes[i] - 1; workload.count <= sizes[i] + 1; workload.count++)
                rig_run(rig, workload, workload.count % 2 ? in_place : apart);
    }
}

/* More than the stages, rings and slots hold at once. */
void pipelines(struct rig *rig)
{
    struct cf_workload halves = rig_workload(CF_ALLREDUCE, CHUNKS * 3 / 2, 0);

    rig_run(rig, rig_workload(CF_ALLREDUCE, CHUNKS, 0), in_place);
    halves.data.dtype = CF_BF16;
    halves.redop = CF_AVG;
    rig_run(rig, halves, skewed);
    rig_run(rig, rig_workload(CF_SCATTER, CHUNKS / 2, 1), skewed);
    rig_run(rig, rig_workload(CF_GATHER, CHUNKS / 2, 1), skewed);
    for (halves.collective = CF_BROADCAST; halves.collective < CF_COLLECTIVES;
         halves.collective++) {
        halves.count =
            CHUNKS * 3 / 2 / (cf_collective_has_parts(halves.collective) ? (size_t)rig->ranks : 1);
        halves.root = 1;
        rig_run(rig, halves, rig->ranks % 2 ? skewed : in_place);
    }
}

/* With no reference: the start of a long message sums to what the start alone does. */
void same_bits_at_any_size(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, CHUNKS / 8, 0);
    float results[2][NOTE];

    rig_place(rig, &workload, apart);
    rig_prepare(rig, &workload);
    for (int i = 0; i < 2; i++) {
        OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
        cf_seat_read(&rig->seat, results[i], workload.recv, sizeof *results);
        cf_seat_fill(&rig->seat, workload.recv, 0, sizeof *results);
        workload.count = NOTE;
    }
    CHECK(memcmp((char *)results[0], (char *)results[1], sizeof *results) == 0, "the bits differ");
}

/* With nothing between them, a fast rank's next call overlaps the end of a slow rank's last. */
void burst(struct rig *rig)
{
    enum {
        CALLS = 41,
        SLOT = 200000
    };
    struct cf_workload calls[CALLS];
    uint32_t random = 7;

    for (int round = 0; round < 4; round++) {
        for (size_t i = 0; i < CALLS; i++) {
            random = random * 1664525 + 1013904223;
            calls[i] = rig_workload((random >> 8) % CF_COLLECTIVES,
                                    random >> 31 ? NOTE : CHUNK - (random >> 20),
                                    (int)(random >> 16 & 0xff) % rig->ranks);
            rig_place(rig, &calls[i], (struct layout){false, i * SLOT, i * SLOT});
            rig_prepare(rig, &calls[i]);
        }
        for (size_t i = 0; i < CALLS; i++) {
            if ((int)i % 7 == rig->rank)
                cf_sleep(1e-3);
            OK(rig, cf_workload_call(&calls[i], rig->comm, rig->seat.stream));
        }
        OK(rig, cf_comm_sync(rig->comm));
        for (size_t i = 0; i < CALLS; i++)
            rig_verify(rig, &calls[i]);
    }
}

/* A call on host memory comes after the GPU calls before it, which nothing else waits for here. */
void both_memories(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, CHUNK, 0);

    rig_place(rig, &workload, apart);
    for (int round = 0; round < 20; round++) {
        int sum = rig->rank + round;

        rig_prepare(rig, &workload);
        OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
        OK(rig, cf_allreduce(rig->comm, &sum, &sum, 1, CF_I32, CF_SUM, CF_MEMORY_HOST, NULL));
        CHECK(sum == rig->ranks * (rig->ranks - 1) / 2 + rig->ranks * round, "the sum is %d", sum);
        rig_verify(rig, &workload);
    }
}
