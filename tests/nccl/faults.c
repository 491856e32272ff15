/* Errors, and aborts. Where a scenario shows that a wait ends, that wait has no timeout to speak
 * of. */
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/nccl/comm.h"
#include "tests/nccl/crew.h"

static ncclResult_t reduce(int rank, size_t count, ncclDataType_t type, ncclRedOp_t op)
{
    struct member *m = &crew[rank];

    return ncclAllReduce(m->send, m->recv, count, type, op, m->comm, m->stream);
}

static ncclResult_t reduce_well(int rank)
{
    return reduce(rank, COUNT, ncclInt32, ncclSum);
}

static void abort_rank(int rank)
{
    OK(ncclCommAbort(crew[rank].comm));
    crew[rank].comm = NULL;
}

static void join_with_timeout(const char *seconds)
{
    ncclComm_t comms[RANKS];

    setenv("COLLFORGE_TIMEOUT", seconds, 1);
    crew_join(comms);
    setenv("COLLFORGE_TIMEOUT", crew_timeout(), 1);
    EACH_RANK (r)
        crew[r].comm = comms[r];
}

static void join_patiently(void)
{
    join_with_timeout(on_stand_in ? "9999" : "20");
}

/* Later calls fail too, without hanging or writing, and not even finalize clears the error. */
static void check_that_it_lasts(ncclResult_t error, const char *text)
{
    crew_finish();
    EACH_RANK (r) {
        EXPECT(crew_async_error(crew[r].comm), error, text);
        EXPECT(reduce_well(r), error, text);
    }
    EACH_RANK (r) {
        EXPECT(ncclCommFinalize(crew[r].comm), error, text);
        EXPECT(crew_async_error(crew[r].comm), error, text);
        VALUES(crew[r].recv, COUNT, UNTOUCHED);
    }
    EXPECT(ncclGroupEnd(), ncclInvalidUsage, "ncclGroupStart");
    CHECK(strstr(ncclGetLastError(crew[0].comm), text));
}

static void the_runtime_refuses(void)
{
    OK(reduce_well(0));
    OK(reduce_well(1));
    EXPECT(
        ncclAllReduce(NULL, crew[2].recv, COUNT, ncclInt32, ncclSum, crew[2].comm, crew[2].stream),
        ncclInvalidArgument, "send is NULL");
    CHECK(!strstr(ncclGetLastError(NULL), "cf_comm_sync"));
    check_that_it_lasts(ncclInvalidArgument, "send is NULL");
}

static void a_bad_type_in_a_group(void)
{
    OK(ncclGroupStart());
    OK(reduce_well(0));
    EXPECT(reduce(1, COUNT, ncclNumTypes, ncclSum), ncclInvalidArgument, "no ncclDataType_t");
    OK(reduce_well(2));
    EXPECT(ncclGroupEnd(), ncclInvalidArgument, "no ncclDataType_t");
    check_that_it_lasts(ncclInvalidArgument, "no ncclDataType_t");
}

static void a_reduction_for_another_type(void)
{
    ncclRedOp_t op;

    OK(ncclRedOpCreatePreMulSum(&op, &(float){2}, ncclFloat32, ncclScalarHostImmediate,
                                crew[0].comm));
    OK(reduce_well(1));
    OK(reduce_well(2));
    EXPECT(reduce(0, COUNT, ncclInt32, op), ncclInvalidArgument, "another type");
    check_that_it_lasts(ncclInvalidArgument, "another type");
    EXPECT(reduce(1, COUNT, ncclFloat32, op), ncclInvalidArgument, "");
}

static void a_mismatch(void)
{
    EACH_RANK (r)
        OK(reduce(r, COUNT - (r == 1), ncclInt32, ncclSum));
    check_that_it_lasts(ncclInvalidUsage, "count 999");
}

static void a_refused_send_concerns_its_pair(void)
{
    OK(ncclRecv(crew[1].recv, 1, ncclInt32, 0, crew[1].comm, crew[1].stream));
    EXPECT(ncclSend(crew[0].send, 1, ncclNumTypes, 1, crew[0].comm, crew[0].stream),
           ncclInvalidArgument, "ncclSend: the type");
    crew_finish();
    EXPECT(crew_async_error(crew[1].comm), ncclInvalidArgument, "no ncclDataType_t");
    OK(crew_async_error(crew[2].comm));
}

static void destroy_tells_what_no_one_has_asked(void)
{
    EACH_RANK (r)
        OK(reduce(r, COUNT, ncclInt32, r ? ncclSum : ncclMax));
    crew_finish();
    EXPECT(crew_async_error(crew[1].comm), ncclInvalidUsage, "max");
    EXPECT(ncclCommDestroy(crew[0].comm), ncclInvalidUsage, "max");
    OK(ncclCommDestroy(crew[1].comm));
    crew[0].comm = crew[1].comm = NULL;
}

static void a_timeout(void)
{
    join_with_timeout("3");
    OK(reduce_well(0));
    OK(reduce_well(1));
    EXPECT(crew_await_change(crew[0].comm, ncclSuccess), ncclRemoteError, "waiting for rank 2");
}

static void abort_ends_calls(void)
{
    join_patiently();
    OK(reduce_well(0));
    OK(reduce_well(1));
    crew_pause();
    CHECK(crew_is_busy(crew[0].stream) && crew_is_busy(crew[1].stream));
    abort_rank(0);
    crew_finish();
    EXPECT(crew_async_error(crew[1].comm), ncclRemoteError, "aborted the communicator");
    EXPECT(reduce_well(1), ncclRemoteError, "rank 0");
}

/* As PyTorch leaves if the program does not destroy its groups. */
static void an_idle_rank_that_aborts_only_leaves(void)
{
    ALL(ncclAllReduce(m->send, m->recv, COUNT, ncclInt32, ncclSum, m->comm, m->stream));
    crew_finish();
    abort_rank(0);
    crew_pause();
    OK(crew_async_error(crew[1].comm));
    OK(reduce_well(1));
    EXPECT(crew_await_change(crew[1].comm, ncclSuccess), ncclRemoteError, "has left");
}

/* Or an abort that follows at once would take it for busy, and fail the peers. */
static void a_rank_is_idle_once_it_says_so(void)
{
    ncclConfig_t config = crew_config(0);
    ncclUniqueId id;
    ncclComm_t comm;
    ncclComm_t none;

    OK(ncclGetUniqueId(&id));
    EXPECT(ncclCommInitRankConfig(&crew[0].comm, 1, id, 0, &config), ncclInProgress, "");
    comm = crew[0].comm;
    for (int i = 0; i < 2000; i++) {
        bool busy = true;

        EXPECT(ncclCommSplit(comm, NCCL_SPLIT_NOCOLOR, 0, &none, NULL), ncclInProgress, "");
        while (busy) {
            pthread_mutex_lock(&comm->lock);
            busy = comm->jobs > 0;
            CHECK(busy || comm->turn == comm->tickets);
            pthread_mutex_unlock(&comm->lock);
            sched_yield();
        }
    }
}

static void *abort_soon(void *place)
{
    ncclComm_t comm;

    do
        crew_pause();
    while (!(comm = __atomic_load_n((ncclComm_t *)place, __ATOMIC_ACQUIRE)));
    OK(ncclCommAbort(comm));
    return NULL;
}

/* If the other thread is quicker, the handle is invalid already. */
static void expect_interruption(ncclResult_t (*wait)(ncclComm_t))
{
    pthread_t thread = crew_start_thread(abort_soon, &crew[0].comm);
    ncclResult_t result = wait(crew[0].comm);

    pthread_join(thread, NULL);
    CHECK(result != ncclSuccess || wait == ncclCommDestroy);
    EXPECT(ncclCommCount(crew[0].comm, &(int){0}), ncclInvalidArgument, "is no communicator");
    crew[0].comm = NULL;
    abort_rank(1);
    abort_rank(2);
}

static ncclResult_t split_alone(ncclComm_t comm)
{
    ncclComm_t part;

    return ncclCommSplit(comm, 0, 0, &part, NULL);
}

static ncclResult_t shrink_alone(ncclComm_t comm)
{
    ncclComm_t rest;

    return ncclCommShrink(comm, &(int){2}, 1, &rest, NULL, NCCL_SHRINK_ABORT);
}

static ncclResult_t flood(ncclComm_t comm)
{
    ncclResult_t result;

    do
        result = ncclBcast(crew[0].send, 1, ncclInt32, 1, comm, crew[0].stream);
    while (result == ncclSuccess);
    return result;
}

static void abort_from_another_thread(void)
{
    ncclResult_t (*const waits[])(ncclComm_t) = {ncclCommFinalize, ncclCommDestroy, flood};

    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++) {
        join_patiently();
        OK(reduce_well(0));
        expect_interruption(waits[i]);
    }
    join_patiently();
    expect_interruption(split_alone);
}

/* A second rank has failed, and the watchdog knows only the parent. */
static void abort_during_shrink(void)
{
    join_patiently();
    expect_interruption(shrink_alone);
}

static void abort_during_init(void)
{
    ncclConfig_t config = crew_config(0);
    pthread_t thread = crew_start_thread(abort_soon, &crew[0].comm);
    ncclUniqueId id;

    OK(ncclGetUniqueId(&id));
    EXPECT(ncclCommInitRank(&crew[0].comm, 2, id, 0), ncclRemoteError, "was aborted");
    pthread_join(thread, NULL);
    CHECK(!crew[0].comm);
    EXPECT(ncclCommInitRankConfig(&crew[0].comm, 2, id, 1, &config), ncclInProgress, "");
}

static atomic_bool watching;

static void *watch(void *comm)
{
    ncclResult_t error = ncclSuccess;

    watching = true;
    while (ncclCommGetAsyncError(comm, &error) == ncclSuccess)
        CHECK(error == ncclSuccess);
    return NULL;
}

static void a_watchdog_outlives_the_communicator(void)
{
    pthread_t thread = crew_start_thread(watch, crew[0].comm);

    while (!watching)
        crew_pause();
    for (int i = 0; i < 5; i++)
        crew_try((ncclComm_t[]){crew[0].comm, crew[1].comm, crew[2].comm}, RANKS);
    OK(ncclCommDestroy(crew[0].comm));
    pthread_join(thread, NULL);
    crew[0].comm = NULL;
}

/* As PyTorch gives up on a call that hangs. */
static void deregister_and_abort_in_a_group(void)
{
    ncclWindow_t windows[RANKS][2];

    join_patiently();
    for (int i = 0; i < 2; i++)
        ALL(ncclCommWindowRegister(m->comm, m->send, COUNT, &windows[r][i], 0));
    OK(reduce_well(0));
    OK(ncclGroupStart());
    OK(ncclCommWindowDeregister(crew[0].comm, windows[0][0]));
    OK(ncclCommWindowDeregister(crew[0].comm, windows[0][1]));
    CHECK(crew_is_busy(crew[0].stream));
    abort_rank(0);
    OK(ncclGroupEnd());
    CHECK(!crew_is_busy(crew[0].stream));
}

static void survivors_shrink(void)
{
    ncclComm_t rest[2];

    join_patiently();
    OK(reduce_well(1));
    OK(reduce_well(2));
    abort_rank(0);
    EXPECT(crew_await_change(crew[1].comm, ncclSuccess), ncclRemoteError, "rank 0");
    OK(ncclCommRevoke(crew[2].comm, 0));
    OK(ncclGroupStart());
    OK(ncclCommShrink(crew[1].comm, &(int){0}, 1, &rest[0], NULL, NCCL_SHRINK_ABORT));
    OK(ncclCommShrink(crew[2].comm, &(int){0}, 1, &rest[1], NULL, 0));
    OK(ncclGroupEnd());
    crew_finish();
    crew_try(rest, 2);
    for (int r = 1; r < RANKS; r++) {
        OK(crew_async_error(crew[r].comm));
        EXPECT(reduce_well(r), ncclInvalidUsage, "revoked");
        OK(ncclCommDestroy(rest[r - 1]));
    }
}

/* Rank 0 revokes in the midst of a call. Ranks 2 and 0 go on, twice over. */
static void split_after_revoke(void)
{
    ncclComm_t parts[RANKS];

    join_patiently();
    OK(reduce_well(0));
    ALL(ncclCommRevoke(m->comm, 0));
    for (int round = 0; round < 2; round++) {
        ALL(ncclCommSplit(m->comm, r == 1 ? NCCL_SPLIT_NOCOLOR : 0, -r, &parts[r], NULL));
        crew_try((ncclComm_t[]){parts[2], parts[0]}, 2);
        EACH_RANK (r)
            OK(ncclCommDestroy(parts[r]));
    }
    expect_interruption(split_alone);
}

static void a_bad_split_fails_on_all_ranks(void)
{
    ncclConfig_t config = crew_config(7);
    ncclComm_t parts[RANKS];

    OK(ncclGroupStart());
    OK(ncclCommSplit(crew[0].comm, 0, 0, &parts[0], NULL));
    OK(ncclCommSplit(crew[1].comm, 0, 0, &parts[1], NULL));
    EXPECT(ncclCommSplit(crew[2].comm, 0, 0, &parts[2], &config), ncclInvalidArgument, "is 7");
    EXPECT(ncclGroupEnd(), ncclInvalidArgument, "");
    EXPECT(crew_async_error(parts[0]), ncclInvalidArgument, "rank 2");
    EACH_RANK (r)
        OK(ncclCommDestroy(parts[r]));
}

static void bad_inits(void)
{
    ncclConfig_t config = crew_config(0);
    ncclUniqueId id = {{0}};
    ncclComm_t comm;

    EXPECT(ncclCommInitRank(&comm, 1, id, 0), ncclInvalidArgument, "no unique id");
    CHECK(!comm);
    EXPECT(ncclCommInitRank(&comm, 2, id, 2), ncclInvalidArgument, "no rank 2 among 2");
    EXPECT(ncclCommInitRank(NULL, 1, id, 0), ncclInvalidArgument, "is NULL");
    EXPECT(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInProgress, "");
    EXPECT(crew_await_change(comm, ncclInProgress), ncclInvalidArgument, "no unique id");
    EXPECT(ncclBcast(NULL, 0, ncclInt8, 0, comm, NULL), ncclInvalidArgument, "no unique id");
    OK(ncclCommDestroy(comm));
    config.magic = 0;
    EXPECT(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument, "INITIALIZER");
    EXPECT(reduce_well(0), ncclInvalidArgument, "ncclAllReduce: the communicator is NULL");
    EXPECT(ncclCommDestroy((ncclComm_t)&id), ncclInvalidArgument, "another NCCL library");
}

const struct scenario fault_scenarios[] = {
    {"the_runtime_refuses", the_runtime_refuses, JOINED},
    {"a_bad_type_in_a_group", a_bad_type_in_a_group, JOINED},
    {"a_reduction_for_another_type", a_reduction_for_another_type, JOINED},
    {"a_mismatch", a_mismatch, JOINED},
    {"a_refused_send_concerns_its_pair", a_refused_send_concerns_its_pair, JOINED},
    {"destroy_tells_what_no_one_has_asked", destroy_tells_what_no_one_has_asked, JOINED},
    {"a_timeout", a_timeout, 0},
    {"abort_ends_calls", abort_ends_calls, 0},
    {"an_idle_rank_that_aborts_only_leaves", an_idle_rank_that_aborts_only_leaves, JOINED},
    {"a_rank_is_idle_once_it_says_so", a_rank_is_idle_once_it_says_so, NEEDS_STAND_IN},
    {"abort_from_another_thread", abort_from_another_thread, 0},
    {"abort_during_shrink", abort_during_shrink, 0},
    {"abort_during_init", abort_during_init, 0},
    {"a_watchdog_outlives_the_communicator", a_watchdog_outlives_the_communicator, JOINED},
    {"deregister_and_abort_in_a_group", deregister_and_abort_in_a_group, 0},
    {"survivors_shrink", survivors_shrink, 0},
    {"split_after_revoke", split_after_revoke, 0},
    {"a_bad_split_fails_on_all_ranks", a_bad_split_fails_on_all_ranks, JOINED},
    {"bad_inits", bad_inits, 0},
    {0},
};
