/* Transfers that go through. */
#include <stdlib.h>

#include "tests/pairwise/scenarios.h"

static void add_ring(struct script *script, size_t count, cf_dtype dtype, uint64_t tag)
{
    for (int rank = 0; rank < script->rig->ranks; rank++)
        script_add(script, rank, (rank + 1) % script->rig->ranks, count, dtype, tag);
}

void ring(struct rig *rig)
{
    static const size_t sizes[] = {0, 1, 17, 16383, 16384, 32768, BLOCKS, 1 << 20, PIECES};
    struct script *script = script_new(rig);

    for (size_t i = 0; i < CF_COUNT_OF(sizes); i++) {
        add_ring(script, sizes[i], CF_U8, i);
        script_run(script);
    }
    for (cf_dtype dtype = 0; cf_dtype_name(dtype); dtype++)
        add_ring(script, BLOCKS / 8, dtype, dtype);
    script_run(script);
    free(script);
}

void all_to_all(struct rig *rig)
{
    struct script *script = script_new(rig);
    size_t sizes[] = {PIECE, PIECES / (size_t)rig->ranks, 0};

    for (size_t i = 0; i < CF_COUNT_OF(sizes); i++) {
        for (int from = 0; from < rig->ranks; from++)
            for (int to = 0; to < rig->ranks; to++)
                script_add(script, from, to, sizes[i] + (size_t)from * 16, CF_U8, i);
        script_run(script);
    }
    free(script);
}

void full_group(struct rig *rig)
{
    struct script *script = script_new(rig);

    for (size_t i = 0; i < (SCRIPT_MAX - 1) / 2; i++)
        add_ring(script, i % 500 == 7 ? BLOCKS : i % 50, CF_U8, i);
    script_run(script);
    free(script);
}

/* Rank 0 is in one group with all others, of which each waits until the next has been served. */
void together(struct rig *rig)
{
    struct script *script = script_new(rig);

    for (int rank = rig->ranks - 1; rank > 0; rank--) {
        script_add(script, 0, rank, PIECES / 4, CF_U8, 0);
        script_add(script, rank, 0, PIECES / 4, CF_U8, 0);
        if (rank > 1)
            script_add(script, rank, rank - 1, 1, CF_U8, 0);
    }
    script_load(script);
    for (size_t i = 0; i < script->count && rig->rank > 0; i++) {
        const cf_transfer *one = &script->transfers[i];

        if (one->direction == CF_SEND)
            OK(rig, cf_send(rig->comm, one->buffer, one->count, one->dtype, one->peer,
                            rig->seat.memory, rig->seat.stream));
        else
            OK(rig, cf_recv(rig->comm, one->buffer, one->count, one->dtype, one->peer,
                            rig->seat.memory, rig->seat.stream));
    }
    if (rig->rank == 0)
        OK(rig, script_call(script, 0, script->count));
    OK(rig, cf_comm_sync(rig->comm));
    script_verify(script, NOBODY);
    free(script);
}

static uint64_t draw(uint64_t *state, uint64_t below)
{
    ++*state;
    return (CF_MIX(CF_MIX(*state)) >> 20) % below;
}

/* Any cut of one order of the messages into groups works, so each rank makes its own. */
static void call_in_groups(const struct script *script, uint64_t *own)
{
    for (size_t first = 0, end = 1; first < script->count; end++) {
        const cf_transfer *last = &script->transfers[end - 1];

        if (end < script->count &&
            ((last->peer == script->rig->rank && last->direction == CF_RECV) || draw(own, 3) > 0))
            continue;
        OK(script->rig, script_call(script, first, end));
        first = end;
    }
}

/* Collectives come between with no wait on either side, as they use the same scratch. */
void random_program(struct rig *rig)
{
    static const size_t longest[] = {64, 64, 20000, 20000, 400000};
    const char *wanted = getenv("CF_TEST_ROUNDS");
    struct script *script = script_new(rig);
    uint64_t shared = 0;
    uint64_t own = (uint64_t)(rig->rank + 1) << 32;
    uint64_t rounds = 12;
    struct rig far_half = *rig;

    CHECK(!wanted || cf_text_to_number(wanted, &rounds), "CF_TEST_ROUNDS is %s", wanted);
    far_half.arena_bytes /= 2;
    far_half.arena[0] += far_half.arena_bytes;
    far_half.arena[1] += far_half.arena_bytes;
    for (uint64_t round = 0; round < rounds; round++) {
        struct cf_workload workload = rig_workload((enum cf_collective)(round % CF_COLLECTIVES),
                                                   draw(&shared, 2) ? PIECE : 2 * BLOCKS,
                                                   (int)draw(&shared, (uint64_t)rig->ranks));

        for (int i = 0; i < 24; i++) {
            int from = (int)draw(&shared, (uint64_t)rig->ranks);
            int to = (int)draw(&shared, (uint64_t)rig->ranks);
            size_t most = longest[draw(&shared, CF_COUNT_OF(longest))];

            script_add(script, from, to, draw(&shared, most), i % 2 ? CF_U8 : CF_F16, shared + i);
        }
        rig_place(&far_half, &workload, (struct layout){0});
        rig_prepare(&far_half, &workload);
        script_load(script);
        OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
        call_in_groups(script, &own);
        OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
        OK(rig, cf_comm_sync(rig->comm));
        script_verify(script, NOBODY);
        rig_verify(&far_half, &workload);
        script_clear(script);
    }
    free(script);
}

/* The root is sending to the others while the last rank, whose output is slow, has yet to finish.
 */
void behind_broadcast(struct rig *rig)
{
    struct script *script = script_new(rig);
    struct rig far_half = *rig;
    void *pinned = NULL;

    far_half.arena_bytes /= 2;
    far_half.arena[0] += far_half.arena_bytes;
    far_half.arena[1] += far_half.arena_bytes;
    if (rig->rank == rig->ranks - 1) {
        CF_CUDA(cf_cuda.alloc_pinned(&pinned, far_half.arena_bytes, CU_MEMHOSTALLOC_DEVICEMAP));
        far_half.arena[1] = pinned;
    }
    rig_barrier(rig);
    for (size_t round = 0; round < 4; round++) {
        struct cf_workload workload = rig_workload(CF_BROADCAST, (5 + round) << 20, 0);

        for (int to = 1; to < rig->ranks - 1; to++)
            script_add(script, 0, to, PIECES, CF_U8, round);
        rig_place(&far_half, &workload, (struct layout){0});
        rig_prepare(&far_half, &workload);
        script_load(script);
        OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
        OK(rig, script_call(script, 0, script->count));
        OK(rig, cf_comm_sync(rig->comm));
        script_verify(script, NOBODY);
        rig_verify(&far_half, &workload);
        script_clear(script);
    }
    rig_barrier(rig);
    if (pinned)
        CF_CUDA(cf_cuda.free_pinned(pinned));
    free(script);
}

/* The first transfers of the communicator are captured, and half the ranks make theirs eagerly. */
void in_graphs(struct rig *rig)
{
    struct script *script = script_new(rig);
    CUgraphExec graph;

    for (size_t i = 0; i < 40; i++)
        add_ring(script, i % 8 ? PIECE : 4 * BLOCKS, CF_U8, i);
    CF_CUDA(cf_cuda.begin_capture(rig->seat.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    OK(rig, script_call(script, 0, 2));
    OK(rig, script_call(script, 2, script->count));
    graph = cf_cuda_end_capture(rig->seat.stream);
    rig_barrier(rig);
    for (int launch = 0; launch < 4; launch++) {
        for (size_t i = 0; i < script->count; i++)
            script->tags[i]++;
        script_load(script);
        if ((launch + rig->rank) % 2 == 0 || launch == 0)
            CF_CUDA(cf_cuda.replay(graph, rig->seat.stream));
        else
            OK(rig, script_call(script, 0, script->count));
        OK(rig, cf_comm_sync(rig->comm));
        script_verify(script, NOBODY);
    }
    free(script);
}
