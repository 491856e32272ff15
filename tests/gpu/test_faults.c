/* Calls that cannot go through: every rank hears of it, no output is touched, and nothing hangs. */
#include <pthread.h>

#include "tests/gpu/refusals.h"
#include "tests/gpu/rig.h"

static const struct layout apart = {0};

/* The last rank makes the odd call. The good call behind it must fail on every rank. */
static void expect_mismatch(struct rig *rig, struct cf_workload usual, struct cf_workload odd,
                            const char *usual_text, const char *odd_text)
{
    struct cf_workload workload = rig->rank == rig->ranks - 1 ? odd : usual;
    struct cf_workload next = rig_workload(CF_ALLREDUCE, SMALL, 0);
    cf_status status;

    rig_place(rig, &workload, apart);
    rig_place(rig, &next, (struct layout){false, 4000000, 4000000});
    rig_prepare(rig, &workload);
    rig_prepare(rig, &next);
    /* Late enough for the others to have seen the difference before they have every signature. */
    if (rig->rank == 1)
        cf_sleep(0.02);
    OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
    if (rig->rank == 0)
        CF_CUDA(cf_cuda.finish(rig->seat.stream));
    status = cf_workload_call(&next, rig->comm, rig->seat.stream);
    CHECK(status == CF_ERROR_MISMATCH || (status == CF_OK && rig->rank != 0), "%d", status);
    CF_CUDA(cf_cuda.finish(rig->seat.stream));
    EXPECT(rig, cf_comm_status(rig->comm), CF_ERROR_MISMATCH, usual_text);
    EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_MISMATCH, odd_text);
    rig_verify_no_output(rig, &workload);
    rig_verify_no_output(rig, &next);
    OK(rig, cf_comm_status(rig->comm));
    rig_run_each(rig, apart);
}

static void mismatch(struct rig *rig)
{
    struct cf_workload small = rig_workload(CF_ALLREDUCE, SMALL, 0);
    struct cf_workload large = rig_workload(CF_ALLREDUCE, LARGE, 0);
    struct cf_workload odd = small;
    cf_region *regions[2];

    expect_mismatch(rig, small, large, "call 1: rank 0", "called allreduce with count 1100009");
    expect_mismatch(rig, large, small, "count 1100009", "but rank 2");
    expect_mismatch(rig, rig_workload(CF_ALLREDUCE, MEDIUM_BYTES / 4, 0), small, "75001", "301");
    expect_mismatch(rig, small, rig_workload(CF_ALLREDUCE, 0, 0), "count 301", "count 0");
    expect_mismatch(rig, large, rig_workload(CF_GATHER, LARGE, 0), "allreduce", "gather");
    expect_mismatch(rig, rig_workload(CF_SCATTER, SMALL, 0), rig_workload(CF_SCATTER, SMALL, 2),
                    "root 0", "root 2");
    odd.data.dtype = CF_I32;
    expect_mismatch(rig, small, odd, "type f32", "type i32");
    for (enum cf_collective each = CF_BROADCAST; each < CF_COLLECTIVES; each++) {
        expect_mismatch(rig, rig_workload(each, SMALL, 0), rig_workload(each, LARGE, 0),
                        "count 301", "count 1100009");
        expect_mismatch(rig, rig_workload(each, LARGE, 0), small, cf_collective_names[each],
                        "allreduce");
        if (cf_collective_has_root(each))
            expect_mismatch(rig, rig_workload(each, SMALL, 0), rig_workload(each, SMALL, 2),
                            "root 0", "root 2");
    }
    rig_register(rig, true, regions);
    expect_mismatch(rig, rig_workload(CF_ALLGATHER, LARGE, 0), rig_workload(CF_BROADCAST, LARGE, 0),
                    "allgather", "broadcast");
    odd = large;
    odd.redop = CF_MAX;
    expect_mismatch(rig, large, odd, "reduction sum", "reduction max");
}

static void expect_refusal(struct rig *rig, struct cf_workload good, struct cf_workload bad,
                           const char *detail)
{
    rig_prepare(rig, &good);
    /* Its one small block comes last, and must still find room beside the others' full grids. */
    if (rig->rank == 1)
        cf_sleep(0.02);
    if (rig->rank == 1)
        EXPECT(rig, cf_workload_call(&bad, rig->comm, rig->seat.stream), CF_ERROR_REFUSED, detail);
    else
        OK(rig, cf_workload_call(&good, rig->comm, rig->seat.stream));
    EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_REFUSED, "rank 1");
    rig_verify_no_output(rig, &good);
    rig_run(rig, good, apart);
}

static void refusal(struct rig *rig)
{
    rig_try_bad_calls(rig, LARGE, LARGE, expect_refusal);
}

/* Rank 1 clears its error at once, and rank 0 a call later. No call may meet the wrong partner. */
static void sync_apart(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, SMALL, 0);

    rig_place(rig, &workload, apart);
    rig_prepare(rig, &workload);
    if (rig->rank == 1) {
        EXPECT(rig,
               cf_allreduce(rig->comm, workload.send, workload.recv, SMALL, CF_F32, CF_SUM,
                            CF_MEMORY_GPU, NULL),
               CF_ERROR_REFUSED, "a stream of its own");
        EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_REFUSED, "call 1: rank 1");
    } else {
        OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
    }
    cf_workload_call(&workload, rig->comm, rig->seat.stream);
    EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_REFUSED,
           rig->rank == 1 ? "call 2: rank 0" : "call 1: rank 1");
    rig_verify_no_output(rig, &workload);
    rig_run_each(rig, apart);
}

/* Rank 1 gives up at the first error, while rank 0 has queued another call. */
static void leave_after_error(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, SMALL + (size_t)rig->rank, 0);

    rig_place(rig, &workload, apart);
    OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
    if (rig->rank == 0) {
        cf_workload_call(&workload, rig->comm, rig->seat.stream);
        EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_PEER, "call 2: rank 1");
        EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_PEER, "has left");
    }
    CHECK(cf_comm_destroy(rig->comm) == (rig->rank == 0 ? CF_ERROR_PEER : CF_ERROR_MISMATCH), "%s",
          cf_last_error());
    rig->comm = NULL;
}

static void absent_rank(struct rig *rig)
{
    static const size_t counts[] = {SMALL, LARGE};

    for (size_t i = 0; i < CF_COUNT_OF(counts); i++) {
        struct cf_workload workload = rig_workload(CF_ALLREDUCE, counts[i], 0);
        double start;

        rig_rejoin(rig, 1);
        rig_place(rig, &workload, apart);
        rig_prepare(rig, &workload);
        if (rig->rank == 2)
            rig_barrier(rig);
        start = cf_now();
        OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
        /* The rank that comes too late hears of it too. */
        EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_TIMEOUT, "waiting for rank 2");
        CHECK(rig->rank == 2 || cf_now() - start > 0.5, "gave up early");
        if (rig->rank != 2)
            rig_barrier(rig);
        rig_verify_no_output(rig, &workload);
        EXPECT(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream), CF_ERROR_TIMEOUT,
               "call 1");
        rig_barrier(rig);
    }
    rig_rejoin(rig, 20);
    rig_run_each(rig, apart);
}

static void *abort_soon(void *comm)
{
    cf_sleep(0.1);
    CHECK(cf_comm_abort(comm) == CF_OK, "%s", cf_last_error());
    return NULL;
}

/* Rank 2 never calls. First a waiting rank aborts, from another thread; then rank 2 itself. */
static void abort_ends_waits(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_SCATTER, LARGE, 0);

    rig_place(rig, &workload, apart);
    for (int culprit = 0; culprit <= 2; culprit += 2) {
        pthread_t thread = pthread_self();

        if (rig->rank != 2)
            OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
        rig_barrier(rig);
        if (rig->rank == culprit)
            CHECK(pthread_create(&thread, NULL, abort_soon, rig->comm) == 0, "no thread");
        if (rig->rank != 2)
            EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_ABORTED, culprit ? "rank 2" : "rank 0");
        if (rig->rank == culprit)
            pthread_join(thread, NULL);
        rig_barrier(rig);
        rig_rejoin(rig, 20);
    }
    rig_run_each(rig, apart);
}

/* Its scratch outlives a rank, so a slower one can still read its results from there. */
static void leave_early(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, 10000000, 0);

    rig_place(rig, &workload, apart);
    rig_prepare(rig, &workload);
    OK(rig, cf_workload_call(&workload, rig->comm, rig->seat.stream));
    CHECK(cf_comm_destroy(rig->comm) == CF_OK, "%s", cf_last_error());
    rig->comm = NULL;
    rig_verify(rig, &workload);
}

static cf_status sum_on_host(const struct rig *rig, void *buffer)
{
    return cf_allreduce(rig->comm, buffer, buffer, 1, CF_I32, CF_SUM, CF_MEMORY_HOST, NULL);
}

/* A blocking call fails behind a latched error, and GPU memory under the wrong name is no crash. */
static void host_calls(struct rig *rig)
{
    struct cf_workload odd = rig_workload(CF_ALLREDUCE, SMALL + (size_t)rig->rank, 0);
    int sum = 1;

    rig_place(rig, &odd, apart);
    OK(rig, cf_workload_call(&odd, rig->comm, rig->seat.stream));
    EXPECT(rig, sum_on_host(rig, &sum), CF_ERROR_MISMATCH, "call 1: rank 0");
    EXPECT(rig, cf_comm_sync(rig->comm), CF_ERROR_MISMATCH, "call 1: rank 0");
    EXPECT(rig, sum_on_host(rig, rig->rank == 1 ? (void *)rig->arena[0] : &sum), CF_ERROR_REFUSED,
           rig->rank == 1 ? "is GPU memory: give CF_MEMORY_GPU" : "rank 1");
    OK(rig, sum_on_host(rig, &sum));
    CHECK(sum == rig->ranks, "the sum is %d", sum);
    rig_run_each(rig, apart);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"mismatch", mismatch, 3, THREADS, 0, NULL},
        {"refusal", refusal, 3, THREADS, 0, NULL},
        {"sync_apart", sync_apart, 2, THREADS, 0, NULL},
        {"leave_after_error", leave_after_error, 2, PROCESSES, 0, NULL},
        {"absent_rank", absent_rank, 3, THREADS, 0, NULL},
        {"abort_ends_waits", abort_ends_waits, 3, PROCESSES, 0, NULL},
        {"leave_early", leave_early, 3, PROCESSES, 0, NULL},
        {"host_calls", host_calls, 2, THREADS, 0, NULL},
        {"host_calls", host_calls, 3, THREADS, 0, "aab"},
    };

    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
