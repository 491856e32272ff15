/* Built for host memory, for a GPU, and for the stand-in driver's imitation of the relay kernel. */
#include <limits.h>
#include <math.h>
#include <unistd.h>

#include "tests/gpu/build.h"

#define ARENA ((size_t)1 << 20)

static bool is_last(const struct rig *rig)
{
    return rig->rank == rig->ranks - 1;
}

/* Freeing waits for the whole context, in which other ranks may still be at work. */
static void destroy_together(const struct rig *rig, cf_comm *comm)
{
    rig_barrier(rig);
    CHECK(cf_comm_destroy(comm) == CF_OK, "%s", cf_last_error());
    rig_barrier(rig);
}

/* Queues a sum in which each rank of `comm` puts its rank in the job at its own place. */
static void begin_roll_call(const struct rig *rig, cf_comm *comm)
{
    int32_t roll[CF_TEAM_MAX] = {0};
    size_t count = (size_t)cf_comm_size(comm);

    roll[cf_comm_rank(comm)] = rig->rank + 1;
    cf_seat_write(&rig->seat, rig->arena[0], roll, count * sizeof *roll);
    CHECK(cf_allreduce(comm, rig->arena[0], rig->arena[1], count, CF_I32, CF_SUM, rig_memory,
                       rig->seat.stream) == CF_OK,
          "%s", cf_comm_error(comm));
}

/* That the ranks of `comm` are those of the job from `first` on, `step` apart, on the same nodes.
 */
static void expect_ranks(const struct rig *rig, cf_comm *comm, int first, int step, int count)
{
    const int *nodes = rig->seat.member->nodes;
    int32_t roll[CF_TEAM_MAX];

    CHECK(cf_comm_size(comm) == count, "rank %d is one of %d", rig->rank, cf_comm_size(comm));
    begin_roll_call(rig, comm);
    CHECK(cf_comm_sync(comm) == CF_OK, "%s", cf_comm_error(comm));
    cf_seat_read(&rig->seat, roll, rig->arena[1], (size_t)count * sizeof *roll);
    for (int i = 0; i < count; i++) {
        int rank = first + i * step;

        CHECK(roll[i] - 1 == rank, "new rank %d is rank %d, not %d", i, roll[i] - 1, rank);
        CHECK((cf_comm_node(comm, i) == cf_comm_node(comm, cf_comm_rank(comm))) ==
                  (nodes[rank] == nodes[rig->rank]),
              "ranks %d and %d have changed nodes", rank, rig->rank);
    }
}

static void expect_whole(const struct rig *rig)
{
    expect_ranks(rig, rig->comm, 0, 1, rig->ranks);
}

/* Each rank of `comm` sends the next its rank in the job. `before` is the one that should come. */
static void expect_ring(const struct rig *rig, cf_comm *comm, int32_t before)
{
    int count = cf_comm_size(comm);
    int rank = cf_comm_rank(comm);
    int32_t value = rig->rank;
    cf_transfer ring[] = {
        {sizeof *ring, CF_SEND, (rank + 1) % count, rig->arena[0], 1, CF_I32, NULL},
        {sizeof *ring, CF_RECV, (rank + count - 1) % count, rig->arena[1], 1, CF_I32, NULL},
    };

    cf_seat_write(&rig->seat, rig->arena[0], &value, sizeof value);
    CHECK(cf_sendrecv(comm, ring, CF_COUNT_OF(ring), rig_memory, rig->seat.stream) == CF_OK &&
              cf_comm_sync(comm) == CF_OK,
          "%s", cf_comm_error(comm));
    cf_seat_read(&rig->seat, &value, rig->arena[1], sizeof value);
    CHECK(value == before, "rank %d heard from rank %d, not %d", rig->rank, value, before);
}

/* Equal keys keep the old order, and others reverse it. Parts end before and after the parent. */
static void order(struct rig *rig)
{
    int odd = rig->rank % 2;
    int count = (rig->ranks + 1 - odd) / 2;
    cf_comm *part;
    cf_comm *reversed;

    begin_roll_call(rig, rig->comm);
    OK(rig, cf_comm_split(rig->comm, odd ? 0 : INT_MAX, 7, NULL, &part));
    CHECK(cf_comm_device(part) == cf_comm_device(rig->comm), "device %d", cf_comm_device(part));
    expect_ranks(rig, part, odd, 2, count);
    expect_whole(rig);
    CHECK(cf_comm_split(rig->comm, odd, rig->rank < 2 ? INT_MAX : INT_MIN + rig->ranks - rig->rank,
                        NULL, &reversed) == CF_OK,
          "%s", cf_last_error());
    expect_ranks(rig, reversed, odd + 2 * (count - 1), -2, count);
    destroy_together(rig, reversed);
    expect_whole(rig);

    destroy_together(rig, rig->comm);
    rig->comm = part;
    expect_ranks(rig, part, odd, 2, count);
    expect_ring(rig, part, odd + 2 * ((rig->rank / 2 + count - 1) % count));
}

/* The first rank stays out. The part is split in its turn, once its own parent is gone. */
static void no_color(struct rig *rig)
{
    cf_comm *part = rig->comm;
    cf_comm *alone = NULL;

    OK(rig, cf_comm_split(rig->comm, CF_NO_COLOR, 0, NULL, &part));
    CHECK(!part, "there is a part with no color");
    OK(rig, cf_comm_split(rig->comm, rig->rank == 0 ? CF_NO_COLOR : 3, 0, NULL, &part));
    CHECK(!part == (rig->rank == 0), "rank %d", rig->rank);
    destroy_together(rig, rig->comm);
    rig->comm = part;
    if (part) {
        expect_ranks(rig, part, 1, 1, rig->ranks - 1);
        OK(rig, cf_comm_split(part, rig->rank, 0, NULL, &alone));
        expect_ranks(rig, alone, rig->rank, 1, 1);
    }
    destroy_together(rig, alone);
}

/* On so crowded a node, the ids take more than one step. */
static void pairs(struct rig *rig)
{
    cf_comm *part;

    OK(rig, cf_comm_split(rig->comm, rig->rank / 2, 0, NULL, &part));
    expect_ranks(rig, part, rig->rank / 2 * 2, 1, 2);
    destroy_together(rig, part);
}

/* The last rank gives these arguments. All fail alike, and the parent works on. */
static void expect_failure(struct rig *rig, int color, const cf_comm_config *config, bool has_part,
                           cf_status status, const char *text)
{
    cf_comm *part = NULL;

    if (is_last(rig))
        EXPECT(rig, cf_comm_split(rig->comm, color, 0, config, has_part ? &part : NULL), status,
               text);
    else
        EXPECT(rig, cf_comm_split(rig->comm, rig->rank % 2, 0, NULL, &part), status, text);
    CHECK(!part, "rank %d has a part", rig->rank);
    expect_whole(rig);
}

static void errors(struct rig *rig)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_comm *part;

    CHECK(cf_comm_split(NULL, 0, 0, NULL, &part) == CF_ERROR_ARGUMENT, "NULL was split");
    expect_failure(rig, -2, NULL, true, CF_ERROR_REFUSED, "the color is -2");
    expect_failure(rig, 1, NULL, false, CF_ERROR_REFUSED, "part is NULL");
    config.timeout = -1;
    expect_failure(rig, 1, &config, true, CF_ERROR_REFUSED, "timeout is -1");
    if (rig_memory == CF_MEMORY_GPU) {
        config = (cf_comm_config){sizeof config, .device = 99};
        expect_failure(rig, 1, &config, true, CF_ERROR_ARGUMENT, "there is no GPU 99");
    }
    if (is_last(rig)) {
        cf_status status = cf_allreduce(rig->comm, rig->arena[0], rig->arena[1], 1, CF_U64, CF_SUM,
                                        rig_memory, rig->seat.stream);

        EXPECT(rig, rig_memory == CF_MEMORY_GPU ? cf_comm_sync(rig->comm) : status,
               CF_ERROR_MISMATCH, "called cf_comm_split, but");
    } else {
        EXPECT(rig, cf_comm_split(rig->comm, 0, 0, NULL, &part), CF_ERROR_MISMATCH,
               "called allreduce with count 1");
    }
    expect_whole(rig);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

/* A config sets the host id and the progress function, and a part of that part keeps them. */
static void heritage(struct rig *rig)
{
    cf_comm_config config = {sizeof config, CF_DEVICE_NONE, 20,
                             count_call,    &(int){0},      .host_id = "one"};
    int *calls = config.progress_context;
    cf_comm *parent;
    cf_comm *part;
    int sum = 1;

    OK(rig, cf_comm_split(rig->comm, 0, 0, &config, &parent));
    CHECK(cf_comm_node(parent, rig->ranks - 1) == 0, "there are still several nodes");
    CHECK(cf_comm_split(parent, 0, 0, NULL, &part) == CF_OK, "%s", cf_last_error());
    destroy_together(rig, parent);
    CHECK(cf_comm_node(part, rig->ranks - 1) == 0, "the nodes are back");
    *calls = 0;
    if (is_last(rig))
        cf_sleep(0.3);
    CHECK(cf_allreduce(part, &sum, &sum, 1, CF_I32, CF_SUM, CF_MEMORY_HOST, NULL) == CF_OK, "%s",
          cf_last_error());
    CHECK(is_last(rig) || *calls > 0, "the progress function was not called");
    destroy_together(rig, part);
}

static void die(void *context)
{
    (void)context;
    _exit(0);
}

/* The last rank dies as it starts to host its part, whose other ranks would wait for ever. */
static void death(struct rig *rig)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_comm *part;

    config.timeout = INFINITY;
    config.progress = is_last(rig) ? die : NULL;
    EXPECT(rig, cf_comm_split(rig->comm, rig->rank % 2, -rig->rank, &config, &part), CF_ERROR_PEER,
           "has left or died");
    CHECK(!part, "rank %d has a part", rig->rank);
    cf_comm_destroy(rig->comm);
    _exit(0);
}

static void cancel(struct rig *rig)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_comm *part;

    rig_rejoin(rig, INFINITY);
    config.cancel = &(uint64_t){1};
    if (!is_last(rig))
        EXPECT(rig, cf_comm_split(rig->comm, 0, 0, &config, &part), CF_ERROR_TIMEOUT, "timed out");
    rig_barrier(rig);
    rig_rejoin(rig, 20);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"order", order, 1, THREADS, ARENA, "!a"},
        {"order", order, 4, PROCESSES, ARENA, "!a"},
        {"order", order, 7, THREADS, ARENA, "!abcaebe"},
        {"no_color", no_color, 4, THREADS, ARENA, "!abba"},
        {"errors", errors, 4, THREADS, ARENA, "!aabc"},
#ifdef KERNELS
        /* The ops' own kernels run in parent and parts, or only in the parts. */
        {"own_kernels", order, 4, THREADS, ARENA, NULL},
        {"own_kernels", order, 4, PROCESSES, ARENA, NULL},
        {"own_kernels", order, 4, THREADS, ARENA, "ab"},
        {"pairs", pairs, 8, THREADS, ARENA, NULL},
        {"errors", errors, 3, THREADS, ARENA, NULL},
#elif !defined(STAND_IN)
        {"pairs", pairs, 64, THREADS, ARENA, "a"},
        {"heritage", heritage, 3, THREADS, ARENA, "abc"},
        {"death", death, 4, PROCESSES, ARENA, "a"},
        {"death", death, 5, PROCESSES, ARENA, "aabcd"},
        {"cancel", cancel, 3, THREADS, ARENA, "aab"},
#endif
    };

    (void)pairs, (void)heritage, (void)death, (void)cancel;
    rig_set_up_as_built();
    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
