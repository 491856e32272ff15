/* Transfers that cannot go through: both ends hear of it, others do not, and nothing hangs. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/pairwise/scenarios.h"

/* Far below the timeout, but not the 2 s of the promise, which a loaded machine would miss. */
#define SOON_S 10

static int last(const struct rig *rig)
{
    return rig->ranks - 1;
}

static const char *naming(const char *before, int rank)
{
    static _Thread_local char text[64];

    snprintf(text, sizeof text, "%srank %d (", before, rank);
    return text;
}

static cf_status call_and_finish(const struct script *script)
{
    return script_finish(script, script_call(script, 0, script->count));
}

static void expect_recovery(struct script *script)
{
    script_clear(script);
    for (int rank = 0; rank < script->rig->ranks; rank++) {
        script_add(script, 0, rank, BLOCKS, CF_U8, 9);
        script_add(script, rank, last(script->rig), BLOCKS, CF_U8, 8);
    }
    script_run(script);
    rig_run(script->rig, rig_workload(CF_ALLREDUCE, PIECE, 0), (struct layout){0});
}

/* Rank 0 sends to rank 1 and to the last, which expects something else. */
static void expect_mismatch(struct script *script, size_t sent, size_t expected, cf_dtype dtype,
                            const char *words)
{
    struct rig *rig = script->rig;
    bool differs = rig->rank == last(rig);
    cf_status status;

    script_add(script, 0, last(rig), differs ? expected : sent, differs ? dtype : CF_I8, 0);
    script_add(script, 0, 1, BLOCKS, CF_U8, 0);
    script_add(script, 1, last(rig), BLOCKS, CF_U8, 0);
    script_load(script);
    status = call_and_finish(script);
    if (rig->rank == 0 || differs) {
        EXPECT(rig, status, CF_ERROR_MISMATCH, words);
        EXPECT(rig, status, CF_ERROR_MISMATCH, naming("type i8, but ", last(rig)));
    } else {
        OK(rig, status);
    }
    script_verify(script, differs ? 0 : NOBODY);
    expect_recovery(script);
}

void mismatch(struct rig *rig)
{
    struct script *script = script_new(rig);

    expect_mismatch(script, PIECES, 1, CF_I8, "sends count 5000011, type i8");
    expect_mismatch(script, 0, PIECES, CF_I8, "receives count 5000011, type i8");
    expect_mismatch(script, 8, 2, CF_F32, "receives count 2, type f32");
    free(script);
}

/* The last rank names the other kind of memory, which a communicator without GPUs refuses. */
void other_memory(struct rig *rig)
{
    struct script *script = script_new(rig);
    bool has_gpu = rig_memory == CF_MEMORY_GPU;
    cf_memory other = has_gpu ? CF_MEMORY_HOST : CF_MEMORY_GPU;
    cf_status wanted = has_gpu ? CF_ERROR_MISMATCH : CF_ERROR_REFUSED;
    const char *words = has_gpu ? "receives count 1, type u8, host memory" : "host memory only";
    char value = 1;

    script_add(script, 0, last(rig), 1, CF_U8, 0);
    script_load(script);
    if (rig->rank == last(rig))
        EXPECT(rig, cf_recv(rig->comm, &value, 1, CF_U8, 0, other, NULL), wanted, words);
    else if (rig->rank == 0)
        EXPECT(rig, call_and_finish(script), wanted, words);
    CHECK(value == 1, "the output was written");
    expect_recovery(script);
    if (rig->rank == 0)
        OK(rig, cf_send(rig->comm, "x", 1, CF_U8, last(rig), CF_MEMORY_HOST, NULL));
    if (rig->rank == last(rig)) {
        OK(rig, cf_recv(rig->comm, &value, 1, CF_U8, 0, CF_MEMORY_HOST, NULL));
        CHECK(value == 'x', "%d came", value);
    }
    free(script);
}

/* The last rank exchanges with rank 0, and has `bad` in the same group. Rank 1 is unaffected. */
static void expect_refusal(struct script *script, cf_transfer bad, const char *words)
{
    struct rig *rig = script->rig;
    bool refuses = rig->rank == last(rig);
    cf_status status;

    script_add(script, 0, last(rig), BLOCKS, CF_U8, 0);
    script_add(script, last(rig), 0, BLOCKS, CF_U8, 0);
    script_add(script, 1, 0, BLOCKS, CF_U8, 0);
    script_load(script);
    bad.size = sizeof bad;
    script->transfers[script->count] = bad;
    if (rig->rank == 0 && bad.peer == 0)
        script->transfers[script->count] = (cf_transfer){sizeof bad, CF_SEND, .peer = last(rig)};
    status = script_call(script, 0, script->count + (refuses || (rig->rank == 0 && bad.peer == 0)));
    if (refuses)
        EXPECT(rig, status, CF_ERROR_REFUSED, words);
    status = script_finish(script, status);
    if (rig->rank == 0 || refuses) {
        EXPECT(rig, status, CF_ERROR_REFUSED, words);
        EXPECT(rig, status, CF_ERROR_REFUSED, naming("", last(rig)));
    } else {
        OK(rig, status);
    }
    script_verify(script, refuses ? EVERYBODY : last(rig));
    expect_recovery(script);
}

/* A call behind a latched error is refused to its peer, so the two stay in step. */
static void expect_refusal_behind_error(struct script *script)
{
    struct rig *rig = script->rig;

    script_add(script, 0, last(rig), BLOCKS, CF_U8, 0);
    script_load(script);
    if (rig->rank == 0)
        EXPECT(rig, cf_send(rig->comm, NULL, 0, CF_U8, -1, CF_MEMORY_GPU, rig->seat.stream),
               CF_ERROR_REFUSED, "the peer is -1");
    if (script->count > 0)
        EXPECT(rig, call_and_finish(script), CF_ERROR_REFUSED,
               rig->rank == 0 ? "the peer is -1" : "has yet to report an earlier error");
    script_verify(script, EVERYBODY);
    expect_recovery(script);
}

/* NOLINTBEGIN(*EnumCastOutOfRange,*invalid-enum-default-initialization): the subject */
void refusal(struct rig *rig)
{
    struct script *script = script_new(rig);
    char *buffer = rig->arena[1] + rig->arena_bytes / 2;

    expect_refusal(script, (cf_transfer){0, CF_RECV, 0, NULL, .count = 5}, "recv is NULL");
    expect_refusal(script, (cf_transfer){0, CF_RECV, 0, buffer + 1, 5, .dtype = CF_F32},
                   "not aligned");
    expect_refusal(script, (cf_transfer){0, CF_RECV, 0, buffer, SIZE_MAX / 2, .dtype = CF_F32},
                   "more than any memory");
    expect_refusal(script, (cf_transfer){0, CF_RECV, 0, buffer, 5, .dtype = 99},
                   "99 is no cf_dtype");
    expect_refusal(script, (cf_transfer){0, CF_RECV, 0, .refusal = "not today"},
                   "transfer 2: not today");
    expect_refusal(script, (cf_transfer){0, CF_SEND, .peer = rig->ranks}, "but the ranks are 0 to");
    expect_refusal(script, (cf_transfer){.peer = 1}, "0 is no cf_direction");
    expect_refusal(script, (cf_transfer){0, CF_SEND, last(rig), buffer, .count = 5},
                   "send to itself");
    if (rig_memory == CF_MEMORY_GPU)
        expect_refusal_behind_error(script);
    free(script);
}
/* NOLINTEND(*EnumCastOutOfRange,*invalid-enum-default-initialization) */

void bad_groups(struct rig *rig)
{
    struct script *script = script_new(rig);

    script_add(script, rig->rank, rig->rank, 8, CF_U8, 0);
    script_load(script);
    EXPECT(rig, script_finish(script, script_call(script, 0, 1)), CF_ERROR_REFUSED, "hold both");
    script->transfers[0].count = 7;
    EXPECT(rig, call_and_finish(script), CF_ERROR_REFUSED, "another count or type");
    script->transfers[0].count = 8;
    script->transfers[1].buffer = (char *)script->transfers[0].buffer + 1;
    EXPECT(rig, call_and_finish(script), CF_ERROR_REFUSED, "overlaps");
    script_verify(script, EVERYBODY);
    EXPECT(rig, script_call(script, 0, SCRIPT_MAX), CF_ERROR_ARGUMENT, "up to 4096 transfers");
    script->transfers[0].size = 0;
    EXPECT(rig, script_call(script, 0, 1), CF_ERROR_ARGUMENT, "sizeof(cf_transfer)");
    EXPECT(rig, cf_sendrecv(rig->comm, NULL, 1, rig_memory, NULL), CF_ERROR_ARGUMENT, "sizeof");
    OK(rig, cf_sendrecv(rig->comm, NULL, 0, rig_memory, NULL));
    expect_recovery(script);
    free(script);
}

/* A slow peer is no error. One that never comes is named, though another has been served. */
void absent_peer(struct rig *rig)
{
    struct script *script = script_new(rig);

    script_add(script, last(rig), 0, BLOCKS, CF_U8, 0);
    if (rig->rank == last(rig))
        cf_sleep(0.7);
    script_run(script);
    rig_barrier(rig);
    rig_rejoin(rig, 2);
    script_add(script, 1, 0, BLOCKS, CF_U8, 0);
    script_add(script, last(rig), 0, BLOCKS, CF_U8, 0);
    script_load(script);
    rig_barrier(rig);
    if (rig->rank == 0) {
        EXPECT(rig, call_and_finish(script), CF_ERROR_TIMEOUT, naming("waiting for ", last(rig)));
        script_verify(script, last(rig));
    } else if (rig->rank == 1) {
        call_and_finish(script);
    }
    rig_barrier(rig);
    rig_rejoin(rig, 20);
    expect_recovery(script);
    free(script);
}

void abort_ends_waits(struct rig *rig)
{
    struct script *script = script_new(rig);

    script_add(script, 0, 1, BLOCKS, CF_U8, 0);
    if (rig->rank == 0)
        EXPECT(rig, call_and_finish(script), CF_ERROR_ABORTED, naming("", last(rig)));
    if (rig->rank == last(rig)) {
        cf_sleep(0.1);
        OK(rig, cf_comm_abort(rig->comm));
    }
    rig_barrier(rig);
    rig_rejoin(rig, 20);
    expect_recovery(script);
    free(script);
}

/* Nor does it matter that a sender leaves as soon as it can. */
void third_rank_leaves(struct rig *rig)
{
    struct script *script = script_new(rig);

    script_add(script, 0, last(rig), PIECES, CF_U8, 0);
    script_load(script);
    if (script->count > 0) {
        cf_sleep(rig->rank == 0 ? 1.2 : 0);
        OK(rig, script_call(script, 0, 1));
    }
    CHECK(cf_comm_destroy(rig->comm) == CF_OK, "%s", cf_last_error());
    rig->comm = NULL;
    script_verify(script, NOBODY);
    free(script);
}

/* The ranks must be processes, and all end here. */
static void expect_death(struct rig *rig, int victim, int mourner, bool acquainted)
{
    struct script *script = script_new(rig);
    double start;

    script_add(script, victim, mourner, BLOCKS, CF_U8, 0);
    if (acquainted)
        OK(rig, call_and_finish(script));
    script_load(script);
    rig_barrier(rig);
    start = cf_now();
    if (rig->rank == victim) {
        cf_sleep(0.3);
    } else if (rig->rank == mourner) {
        EXPECT(rig, call_and_finish(script), CF_ERROR_PEER, naming("", victim));
        CHECK(cf_now() - start < SOON_S, "it took %.1f s", cf_now() - start);
        printf("     the death was reported after %.2f s\n", cf_now() - start - 0.3);
        fflush(stdout);
        script_verify(script, EVERYBODY);
    }
    if (rig->rank != victim)
        cf_comm_destroy(rig->comm);
    _exit(0);
}

void peer_dies(struct rig *rig)
{
    expect_death(rig, last(rig), 0, true);
}

/* Between nodes the two have no link yet. */
void stranger_dies(struct rig *rig)
{
    expect_death(rig, rig->ranks % 2 ? 0 : last(rig), rig->ranks % 2 ? last(rig) : 0, false);
}
