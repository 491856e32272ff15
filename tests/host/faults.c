/* Calls that cannot go through: every rank hears of it, no output is touched, and nothing hangs. */
#include <stdio.h>

#include "tests/gpu/refusals.h"
#include "tests/host/scenarios.h"

static const struct layout apart = {0};

/* The call's error, whether it blocks or not. One that does not last is cleared. */
static cf_status call_and_finish(const struct rig *rig, const struct cf_workload *workload)
{
    cf_status status = cf_workload_call(workload, rig->comm, rig->seat.stream);

    return workload->memory == CF_MEMORY_HOST ? status : cf_comm_sync(rig->comm);
}

static bool is_last(const struct rig *rig)
{
    return rig->rank == rig->ranks - 1;
}

/* "rank 5" and what follows, for the last rank. */
static const char *last_rank(const struct rig *rig, const char *before)
{
    static _Thread_local char text[64];

    snprintf(text, sizeof text, "%srank %d (", before, rig->ranks - 1);
    return text;
}

static void expect_mismatch(struct rig *rig, struct cf_workload usual, struct cf_workload odd,
                            const char *usual_text, const char *odd_text)
{
    struct cf_workload workload = is_last(rig) ? odd : usual;
    cf_status status;

    rig_place(rig, &workload, apart);
    rig_prepare(rig, &workload);
    status = call_and_finish(rig, &workload);
    EXPECT(rig, status, CF_ERROR_MISMATCH, usual_text);
    EXPECT(rig, status, CF_ERROR_MISMATCH, odd_text);
    EXPECT(rig, status, CF_ERROR_MISMATCH, last_rank(rig, "but "));
    rig_verify_no_output(rig, &workload);
    OK(rig, cf_comm_status(rig->comm));
    rig_run(rig, usual, apart);
}

void mismatch(struct rig *rig)
{
    struct cf_workload small = rig_workload(CF_ALLREDUCE, NOTE, 0);
    struct cf_workload large = rig_workload(CF_ALLREDUCE, CHUNK, 0);
    struct cf_workload halved = rig_workload(CF_ALLREDUCE, HALVED, 0);
    struct cf_workload odd = small;

    expect_mismatch(rig, small, large, "call 1: rank 0", "called allreduce with count 20011");
    expect_mismatch(rig, large, small, "call 3: rank 0", "count 301");
    expect_mismatch(rig, small, rig_workload(CF_ALLREDUCE, NOTE + 1, 0), "count 301", "count 302");
    expect_mismatch(rig, small, rig_workload(CF_ALLREDUCE, 0, 0), "count 301", "count 0");
    expect_mismatch(rig, large, rig_workload(CF_GATHER, CHUNK, 0), "allreduce", "gather");
    expect_mismatch(rig, rig_workload(CF_SCATTER, NOTE, 0), rig_workload(CF_SCATTER, NOTE, 2),
                    "root 0", "root 2");
    expect_mismatch(rig, halved, small, "count 5003", "count 301");
    expect_mismatch(rig, large, halved, "count 20011", "count 5003");
    expect_mismatch(rig, halved, rig_workload(CF_ALLREDUCE, HALVED + 1, 0), "5003", "5004");
    odd.data.dtype = CF_F16;
    expect_mismatch(rig, small, odd, "type f32", "type f16");
    odd = large;
    odd.redop = CF_MAX;
    expect_mismatch(rig, large, odd, "reduction sum", "reduction max");
    for (enum cf_collective each = CF_BROADCAST; each < CF_COLLECTIVES; each++) {
        expect_mismatch(rig, rig_workload(each, CHUNK, 0), rig_workload(each, NOTE, 0),
                        "count 20011", "count 301");
        expect_mismatch(rig, rig_workload(each, NOTE, 0), small, cf_collective_names[each],
                        "allreduce");
        if (cf_collective_has_root(each))
            expect_mismatch(rig, rig_workload(each, CHUNK, 0), rig_workload(each, CHUNK, 2),
                            "root 0", "root 2");
    }
}

static void expect_refusal(struct rig *rig, struct cf_workload good, struct cf_workload bad,
                           const char *detail)
{
    bool latches = good.memory == CF_MEMORY_GPU;

    rig_prepare(rig, &good);
    if (rig->rank == 1)
        EXPECT(rig, cf_workload_call(&bad, rig->comm, rig->seat.stream), CF_ERROR_REFUSED, detail);
    else
        EXPECT(rig, cf_workload_call(&good, rig->comm, rig->seat.stream),
               latches ? CF_OK : CF_ERROR_REFUSED, latches ? "" : "rank 1 (");
    if (latches) {
        /* Behind the error, a good call moves nothing. */
        cf_workload_call(&good, rig->comm, rig->seat.stream);
        EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_REFUSED, "rank 1 (");
    }
    rig_verify_no_output(rig, &good);
    rig_run(rig, good, apart);
}

void refusal(struct rig *rig)
{
    rig_try_bad_calls(rig, CHUNK, NOTE, expect_refusal);
}

/* The last rank names the other kind of memory, which a communicator without GPUs refuses. */
void other_memory(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, 1, 0);
    bool has_gpu = rig_memory == CF_MEMORY_GPU;
    float value = 1;

    rig_place(rig, &workload, apart);
    if (is_last(rig))
        EXPECT(rig,
               cf_allreduce(rig->comm, &value, &value, 1, CF_F32, CF_SUM,
                            has_gpu ? CF_MEMORY_HOST : CF_MEMORY_GPU, NULL),
               has_gpu ? CF_ERROR_MISMATCH : CF_ERROR_REFUSED,
               has_gpu ? "f32, GPU memory, but" : "has no GPU: it asked for CF_DEVICE_NONE");
    else
        EXPECT(rig, call_and_finish(rig, &workload), has_gpu ? CF_ERROR_MISMATCH : CF_ERROR_REFUSED,
               "host memory");
    CHECK(value == 1, "the output was written");
    rig_run(rig, workload, apart);
    OK(rig, cf_allreduce(rig->comm, &value, &value, 1, CF_F32, CF_SUM, CF_MEMORY_HOST, NULL));
    CHECK(value == (float)rig->ranks, "the sum is %g", value);
}

/* Ranks on other nodes wait for those who wait for the last rank, and must still name that one. */
void absent_rank(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, CHUNK, 0);
    double start;

    rig_rejoin(rig, 2);
    rig_place(rig, &workload, apart);
    rig_prepare(rig, &workload);
    rig_barrier(rig);
    if (is_last(rig))
        rig_barrier(rig);
    start = cf_now();
    EXPECT(rig, call_and_finish(rig, &workload), CF_ERROR_TIMEOUT, last_rank(rig, "waiting for "));
    CHECK(is_last(rig) || cf_now() - start > 1, "gave up early");
    if (!is_last(rig))
        rig_barrier(rig);
    rig_verify_no_output(rig, &workload);
    EXPECT(rig, call_and_finish(rig, &workload), CF_ERROR_TIMEOUT, "raise COLLFORGE_TIMEOUT");
    rig_barrier(rig);
    rig_rejoin(rig, 20);
    rig_run(rig, workload, apart);
}

/* The last rank aborts, and its node's first rank, which holds the links, makes no call either. */
void abort_ends_waits(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_SCATTER, CHUNK, 0);

    rig_place(rig, &workload, apart);
    if (is_last(rig)) {
        cf_sleep(0.1);
        OK(rig, cf_comm_abort(rig->comm));
    } else if (rig->rank < rig->ranks - 2) {
        EXPECT(rig, call_and_finish(rig, &workload), CF_ERROR_ABORTED, last_rank(rig, ""));
    }
    rig_barrier(rig);
    EXPECT(rig, cf_comm_status(rig->comm), CF_ERROR_ABORTED, "aborted the communicator");
    rig_barrier(rig);
    rig_rejoin(rig, 20);
    rig_run(rig, workload, apart);
}

/* Leaving harms no call that the rank has made, and fails the next one without a wait. */
void leave_early(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_GATHER, CHUNKS / 8, 0);
    cf_status wanted = is_last(rig) ? CF_OK : CF_ERROR_PEER;

    rig_place(rig, &workload, apart);
    rig_prepare(rig, &workload);
    OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
    if (!is_last(rig)) {
        EXPECT(rig, call_and_finish(rig, &workload), wanted, last_rank(rig, "call 2: "));
        EXPECT(rig, cf_comm_sync(rig->comm), wanted, "has left");
    }
    CHECK(cf_comm_destroy(rig->comm) == wanted, "%s", cf_last_error());
    rig->comm = NULL;
    rig_verify(rig, &workload);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

/* Each other rank waits for the last in its own way: on a link, or for the verdict. */
void progress(struct rig *rig)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    int calls = 0;
    int sum = 1;

    config.device = cf_comm_device(rig->comm);
    config.progress = count_call;
    config.progress_context = &calls;
    cf_comm_destroy(rig->comm);
    OK(rig, cf_team_join(rig->seat.member, &config, &rig->comm));
    calls = 0;
    rig_barrier(rig);
    if (is_last(rig))
        cf_sleep(0.5);
    OK(rig, cf_allreduce(rig->comm, &sum, &sum, 1, CF_I32, CF_SUM, CF_MEMORY_HOST, NULL));
    CHECK(sum == rig->ranks && (is_last(rig) || calls > 0), "sum %d, %d calls", sum, calls);
    cf_comm_destroy(rig->comm);
    rig->comm = NULL;
}
