/* The ways to make a communicator, and to end it in good order. */
#include <stdlib.h>
#include <string.h>

#include "tests/nccl/crew.h"
#include "tests/runtime/fake_cuda.h"

static void check_seat(ncclComm_t comm, int rank, int ranks, int device)
{
    int found[3] = {-1, -1, -1};

    OK(ncclCommUserRank(comm, &found[0]));
    OK(ncclCommCount(comm, &found[1]));
    OK(ncclCommCuDevice(comm, &found[2]));
    CHECK(found[0] == rank && found[1] == ranks && found[2] == device);
}

static void try_and_destroy(const ncclComm_t *comms, int count)
{
    for (int r = 0; r < count; r++)
        check_seat(comms[r], r, count, 0);
    crew_try(comms, count);
    for (int r = 0; r < count; r++)
        OK(ncclCommDestroy(comms[r]));
}

static ncclUniqueId shared_id;

/* This thread has no CUDA context. */
static void *join_alone(void *member)
{
    struct member *m = member;

    OK(ncclCommInitRank(&m->comm, RANKS, shared_id, (int)(m - crew)));
    return NULL;
}

static void a_thread_for_each_rank(void)
{
    pthread_t threads[RANKS];

    OK(ncclGetUniqueId(&shared_id));
    EACH_RANK (r)
        threads[r] = crew_start_thread(join_alone, &crew[r]);
    EACH_RANK (r)
        pthread_join(threads[r], NULL);
    crew_try((ncclComm_t[]){crew[0].comm, crew[1].comm, crew[2].comm}, RANKS);
}

static void init_all(void)
{
    ncclComm_t comms[RANKS];

    OK(ncclCommInitAll(comms, RANKS, (int[RANKS]){0}));
    try_and_destroy(comms, RANKS);
    EXPECT(ncclCommInitAll(comms, 2, (int[]){0, 999}), ncclInvalidArgument, "there is no GPU 999");
    CHECK(!comms[0] && !comms[1]);
}

/* The GPU is the one that was current at the call. Each has a default stream of its own. */
static void several_gpus(void)
{
    struct fake_cuda *driver;
    ncclComm_t comms[RANKS];
    ncclUniqueId id;
    int live;

    cf_cuda_load("fake_cuda", (void *)&driver);
    driver->gpus = RANKS;
    OK(ncclGetUniqueId(&id));
    OK(ncclGroupStart());
    EACH_RANK (r) {
        CUcontext context;

        CF_CUDA(cf_cuda.retain_context(&context, RANKS - 1 - r));
        CF_CUDA(cf_cuda.set_context(context));
        OK(ncclCommInitRank(&crew[r].comm, RANKS, id, r));
    }
    OK(ncclGroupEnd());

    live = driver->live;
    OK(ncclCommInitAll(comms, RANKS, NULL));
    ALL(ncclAllReduce(m->send, m->recv, COUNT, ncclInt32, ncclSum, m->comm, NULL));
    ALL(ncclAllReduce(m->recv, m->recv, COUNT, ncclInt32, ncclSum, m->comm, NULL));
    ALL(ncclCommFinalize(m->comm));
    EACH_RANK (r) {
        VALUES(crew[r].recv, COUNT, RANKS * sum_of_inputs(i));
        check_seat(crew[r].comm, r, RANKS, RANKS - 1 - r);
        check_seat(comms[r], r, RANKS, r);
        OK(ncclCommDestroy(comms[r]));
    }
    CHECK(driver->live == live);
    driver->gpus = 1;
}

static void one_rank_on_the_default_stream(void)
{
    OK(ncclCommInitAll(&crew[0].comm, 1, NULL));
    OK(ncclAllReduce(crew[0].send, crew[0].recv, COUNT, ncclInt32, ncclSum, crew[0].comm, NULL));
    CF_CUDA(cf_cuda.finish(NULL));
    VALUES(crew[0].recv, COUNT, input(0, i));
}

static void scalable_init(void)
{
    ncclConfig_t config = crew_config(NCCL_CONFIG_UNDEF_INT);
    ncclComm_t comms[RANKS];
    ncclUniqueId ids[2];

    OK(ncclGetUniqueId(&ids[0]));
    OK(ncclGetUniqueId(&ids[1]));
    OK(ncclGroupStart());
    EACH_RANK (r)
        OK(ncclCommInitRankScalable(&comms[r], RANKS, r, 2, ids, &config));
    OK(ncclGroupEnd());
    try_and_destroy(comms, RANKS);
}

/* No group is needed, since nothing waits. */
static void non_blocking(void)
{
    ncclConfig_t config = crew_config(0);
    ncclComm_t comms[RANKS];
    ncclComm_t parts[RANKS];
    ncclUniqueId id;

    OK(ncclGetUniqueId(&id));
    EACH_RANK (r) {
        CHECK(r == 0 || crew_async_error(comms[0]) == ncclInProgress);
        EXPECT(ncclCommInitRankConfig(&comms[r], RANKS, id, r, &config), ncclInProgress, "");
    }
    EACH_RANK (r)
        OK(crew_await_change(comms[r], ncclInProgress));
    EACH_RANK (r) {
        CHECK(r == 0 || crew_async_error(comms[0]) == ncclInProgress);
        EXPECT(ncclCommSplit(comms[r], 0, r, &parts[r], NULL), ncclInProgress, "");
    }
    EACH_RANK (r)
        OK(crew_await_change(comms[r], ncclInProgress));
    try_and_destroy(parts, RANKS);

    EACH_RANK (r) {
        CHECK(r == 0 || crew_async_error(comms[0]) == ncclInProgress);
        OK(ncclAllGather(crew[r].send, crew[r].recv, 1, ncclInt32, comms[r], crew[r].stream));
        EXPECT(ncclCommFinalize(comms[r]), ncclInProgress, "");
    }
    EACH_RANK (r) {
        OK(crew_await_change(comms[r], ncclInProgress));
        VALUES(crew[r].recv, RANKS, input((int)i, 0));
        OK(ncclCommDestroy(comms[r]));
    }
}

static void blocking_by_variable(void)
{
    ncclConfig_t config = crew_config(1);
    ncclUniqueId id;

    OK(ncclGetUniqueId(&id));
    setenv("NCCL_COMM_BLOCKING", "0", 1);
    OK(ncclGroupStart());
    OK(ncclCommInitRankConfig(&crew[0].comm, 1, id, 0, &config));
    EXPECT(ncclGroupEnd(), ncclInProgress, "");
    unsetenv("NCCL_COMM_BLOCKING");
}

/* Two splits in one group: the first turns ranks 0 and 2 round, and leaves rank 1 out. */
static void split(void)
{
    ncclComm_t parts[RANKS];
    ncclComm_t singles[RANKS];

    OK(ncclGroupStart());
    ALL(ncclCommSplit(m->comm, r == 1 ? NCCL_SPLIT_NOCOLOR : 5, -r, &parts[r], NULL));
    ALL(ncclCommSplit(m->comm, r, 0, &singles[r], NULL));
    EXPECT(ncclCommCount(parts[0], &(int){0}), ncclInvalidUsage, "end the group");
    OK(ncclGroupEnd());
    CHECK(parts[1] == NULL);
    try_and_destroy((ncclComm_t[]){parts[2], parts[0]}, 2);
    EACH_RANK (r)
        try_and_destroy(&singles[r], 1);
}

/* PyTorch before 2.6 cuts a 64-bit hash down to its color. */
static void split_by_negative_color(void)
{
    ncclComm_t parts[RANKS];

    ALL(ncclCommSplit(m->comm, r == 2 ? 2 : -2, 0, &parts[r], NULL));
    try_and_destroy(parts, 2);
    try_and_destroy(&parts[2], 1);
}

/* The excluded rank takes no part. The same parent serves twice. */
static void shrink(void)
{
    ncclComm_t rest[2];

    for (int excluded = 2; excluded >= 0; excluded--) {
        OK(ncclGroupStart());
        EACH_RANK (r)
            if (r != excluded)
                OK(ncclCommShrink(crew[r].comm, &excluded, 1, &rest[r - (r > excluded)], NULL, 0));
        OK(ncclGroupEnd());
        try_and_destroy(rest, 2);
    }
    EXPECT(ncclCommShrink(crew[1].comm, &(int){1}, 1, rest, NULL, 0), ncclInvalidArgument,
           "others");
    EXPECT(ncclCommShrink(crew[1].comm, &(int){3}, 1, rest, NULL, 0), ncclInvalidArgument,
           "0 to 2");
}

static void grow(void)
{
    ncclComm_t grown[RANKS];
    ncclComm_t old[2];
    ncclUniqueId id;

    OK(ncclCommInitAll(old, 2, (int[2]){0}));
    OK(ncclCommGetUniqueId(old[1], &id));
    OK(ncclGroupStart());
    OK(ncclCommGrow(old[0], RANKS, NULL, -1, &grown[0], NULL));
    OK(ncclCommGrow(old[1], RANKS, &id, -1, &grown[1], NULL));
    OK(ncclCommGrow(NULL, RANKS, &id, 2, &grown[2], NULL));
    OK(ncclGroupEnd());
    try_and_destroy(old, 2);
    try_and_destroy(grown, RANKS);
}

/* The new communicator's config decides whether it blocks, not the parent's. */
static void non_blocking_grow(void)
{
    ncclConfig_t config = crew_config(0);
    ncclComm_t grown[2];
    ncclUniqueId id;

    OK(ncclCommInitAll(&crew[0].comm, 1, NULL));
    OK(ncclCommGetUniqueId(crew[0].comm, &id));
    EXPECT(ncclCommGrow(crew[0].comm, 2, &id, -1, &grown[0], &config), ncclInProgress, "");
    CHECK(crew_async_error(grown[0]) == ncclInProgress);
    EXPECT(ncclCommGrow(NULL, 2, &id, 1, &grown[1], &config), ncclInProgress, "");
    for (int r = 0; r < 2; r++)
        OK(crew_await_change(grown[r], ncclInProgress));
    try_and_destroy(grown, 2);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void finalize_waits_for_calls(void)
{
    crew_later(crew[0].stream, do_nothing, crew);
    OK(ncclGroupStart());
    ALL(ncclAllReduce(m->send, m->recv, COUNT, ncclInt32, ncclSum, m->comm, m->stream));
    ALL(ncclCommFinalize(m->comm));
    OK(ncclGroupEnd());
    EACH_RANK (r)
        VALUES(crew[r].recv, COUNT, sum_of_inputs(i));
    EXPECT(ncclBcast(crew[0].send, 1, ncclInt32, 0, crew[0].comm, crew[0].stream), ncclInvalidUsage,
           "ncclBcast: the communicator was finalized");
}

static void properties(void)
{
    struct {
        ncclCommProperties_t known;
        char later[24];
        char beyond[8];
    } answer;

    memset(&answer, 1, sizeof answer);
    EXPECT(ncclCommQueryProperties(crew[2].comm, &answer.known), ncclInvalidArgument,
           "INITIALIZER");
    answer.known.size = sizeof answer - sizeof answer.beyond;
    answer.known.magic = NCCL_API_MAGIC;
    OK(ncclCommQueryProperties(crew[2].comm, &answer.known));
    CHECK(answer.known.rank == 2 && answer.known.nRanks == RANKS && answer.known.cudaDev == 0);
    VALUES(answer.later, sizeof answer.later, 0);
    VALUES(answer.beyond, sizeof answer.beyond, 1);
}

const struct scenario life_scenarios[] = {
    {"a_thread_for_each_rank", a_thread_for_each_rank, 0},
    {"init_all", init_all, 0},
    {"several_gpus", several_gpus, NEEDS_STAND_IN},
    {"one_rank_on_the_default_stream", one_rank_on_the_default_stream, 0},
    {"scalable_init", scalable_init, 0},
    {"non_blocking", non_blocking, 0},
    {"blocking_by_variable", blocking_by_variable, 0},
    {"split", split, JOINED},
    {"split_by_negative_color", split_by_negative_color, JOINED},
    {"shrink", shrink, JOINED},
    {"grow", grow, 0},
    {"non_blocking_grow", non_blocking_grow, 0},
    {"finalize_waits_for_calls", finalize_waits_for_calls, JOINED},
    {"properties", properties, JOINED},
    {0},
};
