/*
 * The transport on a real libibverbs, with one rank per pretend node. It needs an active port, so
 * test_guest.py runs it in a guest. The argument is a pattern for the names of the tests to run.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/gpu/gpu.h"
#include "runtime/net/verbs/links.h"
#include "tests/bootstrap/ranks.h"
#include "tests/runtime/fake_cuda.h"
#include "tests/unit.h"

enum {
    SLOT_BYTES = 65536,
    MESSAGES = 60
};

#define NAP_NS (40 * CF_SECOND)

struct scene {
    int ranks;
    unsigned with_gpu;       /* a bit per rank that asks for GPUDirect */
    unsigned with_gpudirect; /* and that must get it */
    cf_status (*play)(struct cf_network *network, const struct cf_job *job);
};

/* Around the limit for inline data, the MTU and the slot. */
static size_t length_of(uint64_t message)
{
    static const size_t lengths[] = {1, 256, 257, SLOT_BYTES, 1024, 1025, SLOT_BYTES - 1};

    return lengths[message % CF_COUNT_OF(lengths)];
}

static enum cf_space space_of(uint64_t message)
{
    return message % 3 ? CF_SPACE_GPU : CF_SPACE_HOST;
}

static char byte_of(int from, int to, uint64_t message, size_t at)
{
    return (char)((size_t)(from * 31 + to * 7) + message * 13 + at + (at >> 8));
}

static bool try_post(struct cf_network *network, struct cf_link *link, int rank)
{
    uint64_t message = link->posted;
    char *slot = link->out[space_of(message)] + message % CF_SLOTS * SLOT_BYTES;

    if (message >= link->freed + CF_SLOTS)
        return false;
    for (size_t i = 0; i < length_of(message); i++)
        slot[i] = byte_of(rank, link->peer, message, i);
    cf_link_post(network, link, space_of(message), length_of(message));
    return true;
}

static cf_status take(struct cf_network *network, struct cf_link *link, int rank)
{
    uint64_t message = link->released;
    const char *slot = link->in[space_of(message)] + message % CF_SLOTS * SLOT_BYTES;

    if (link->length[message % CF_SLOTS] != length_of(message))
        return cf_fail(CF_ERROR_MISMATCH, "message %d has the wrong length", (int)message);
    for (size_t i = 0; i < length_of(message); i++)
        if (slot[i] != byte_of(link->peer, rank, message, i))
            return cf_fail(CF_ERROR_MISMATCH, "message %d differs at byte %zu", (int)message, i);
    cf_link_release(network, link);
    return CF_OK;
}

/* A sleep that lasts to its limit has missed its wake-up. */
static cf_status nap(struct cf_network *network)
{
    struct cf_wait wait = cf_wait_begin(&(struct cf_patience){.timeout_ns = NAP_NS});

    cf_network_sleep(network, NAP_NS);
    if (cf_wait_left(&wait) == 0)
        return cf_fail(CF_ERROR_TIMEOUT, "nothing woke the rank");
    cf_network_poll(network);
    return CF_OK;
}

/* Goes on until each link has posted and released messages up to these numbers. */
static cf_status stream(struct cf_network *network, int rank, uint64_t posted, uint64_t released)
{
    cf_status status = CF_OK;

    while (status == CF_OK) {
        bool done = true;

        for (int i = 0; i < network->link_count; i++) {
            struct cf_link *link = &network->links[i];

            while (link->posted < posted && try_post(network, link, rank))
                continue;
            while (status == CF_OK && link->released < link->arrived && link->released < released)
                status = take(network, link, rank);
            if (link->posted >= posted && link->released >= released)
                continue;
            if (link->lost)
                return cf_fail(CF_ERROR_PEER, "lost: %s", link->lost);
            done = false;
        }
        if (status != CF_OK || (done && cf_network_is_flushed(network)))
            break;
        status = nap(network);
    }
    return status;
}

static cf_status open_and_play(const struct cf_job *job, const struct scene *scene,
                               const struct cf_gpu *gpu)
{
    int rank = job->layout->rank;
    int peers[CF_MAX_LINKS];
    struct cf_network_plan plan = {peers, 0, SLOT_BYTES, gpu, true};
    struct cf_network network;
    cf_status status;

    for (int peer = 0; peer < scene->ranks; peer++)
        if (peer != rank)
            peers[plan.count++] = peer;
    status = cf_network_open(&network, job, &plan);
    if (status == CF_OK && network.gpudirect != (scene->with_gpudirect >> rank & 1))
        status = cf_fail(CF_ERROR_MISMATCH, "GPUDirect is %d", network.gpudirect);
    if (status == CF_OK &&
        network.gpudirect == (network.links[0].in[CF_SPACE_GPU] == network.links[0].in[0]))
        status = cf_fail(CF_ERROR_MISMATCH, "the GPU's slots are in the wrong place");
    if (status == CF_OK)
        status = scene->play(&network, job);
    cf_network_close(&network);
    return status;
}

static cf_status act(const struct cf_job *job, void *context)
{
    const struct scene *scene = context;
    struct cf_gpu gpu = {.bus_id = "0000:1A:00.0"};
    cf_status status;

    if (!scene->with_gpu)
        return open_and_play(job, scene, NULL);
    status = cf_driver_open(FAKE_CUDA_PATH, &(bool){false});
    if (status == CF_OK)
        status = open_and_play(job, scene, &gpu);
    if (status == CF_OK && fake_cuda.live != 0)
        return cf_fail(CF_ERROR_MISMATCH, "GPU memory was left allocated");
    return status;
}

static void adjust(int rank, struct cf_settings *settings, void *context)
{
    const struct scene *scene = context;

    settings->transport = CF_TRANSPORT_IB;
    settings->gpudirect = scene->with_gpu >> rank & 1;
}

static const struct rank_result *perform(struct scene scene, enum rank_kind kind)
{
    return job_run(&(struct job_plan){.ranks = scene.ranks,
                                      .per_node = 1,
                                      .kind = kind,
                                      .adjust = adjust,
                                      .body = act,
                                      .context = &scene});
}

static cf_status both_ways(struct cf_network *network, const struct cf_job *job)
{
    return stream(network, job->layout->rank, MESSAGES, MESSAGES);
}

TEST(links_carry_messages_between_threads)
{
    int before = descriptors_open();

    ranks_expect(perform((struct scene){3, .play = both_ways}, RANK_THREADS), 3, CF_OK, NULL);
    assert_int_equal(descriptors_open(), before);
}

static cf_status one_way(struct cf_network *network, const struct cf_job *job)
{
    int rank = job->layout->rank;

    return stream(network, rank, rank ? 0 : MESSAGES, rank ? MESSAGES : 0);
}

TEST(links_return_slots_with_no_message_to_ride_on)
{
    ranks_expect(perform((struct scene){2, .play = one_way}, RANK_PROCESSES), 2, CF_OK, NULL);
}

/* Rank 0 fills the ring and closes at once. Rank 1 looks only then, and wants one more. */
static cf_status leave_early(struct cf_network *network, const struct cf_job *job)
{
    struct cf_link *link = &network->links[0];
    uint64_t last = link->released + CF_SLOTS - 1;
    cf_status status;

    if (job->layout->rank == 0) {
        while (link->posted < last && try_post(network, link, 0))
            continue;
        cf_network_close(network);
        return cf_bootstrap_agree(job->world, CF_OK);
    }
    status = cf_bootstrap_agree(job->world, CF_OK);
    if (status == CF_OK)
        status = stream(network, 1, 0, last);
    if (status != CF_OK)
        return cf_fail(CF_ERROR_MISMATCH, "too early: %s", cf_last_error());
    return stream(network, 1, 0, last + 1);
}

TEST(links_outlive_a_peer_that_has_closed)
{
    const struct rank_result *results =
        perform((struct scene){2, .play = leave_early}, RANK_PROCESSES);

    ranks_expect(results, 1, CF_OK, NULL);
    ranks_expect(results + 1, 1, CF_ERROR_PEER, "it has closed its end");
}

/* Rank 0's queue goes without a goodbye, as at its death, and before rank 1 sends. */
static cf_status vanish(struct cf_network *network, const struct cf_job *job)
{
    struct cf_ib *ib = network->state;
    int rank = job->layout->rank;
    cf_status status;

    if (rank == 0) {
        ib->connected = false;
        cf_network_close(network);
    }
    status = cf_bootstrap_agree(job->world, CF_OK);
    return status == CF_OK && rank == 1 ? stream(network, rank, MESSAGES, 0) : status;
}

TEST(links_to_a_dead_peer_are_lost)
{
    ranks_expect(perform((struct scene){2, .play = vanish}, RANK_PROCESSES) + 1, 1, CF_ERROR_PEER,
                 "it has exited or failed");
}

static cf_status fork_midway(struct cf_network *network, const struct cf_job *job)
{
    pid_t child = fork();
    int ending;

    if (child == 0) {
        cf_network_close(network);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &ending, 0) != child || ending != 0)
        return cf_fail(CF_ERROR_SYSTEM, "the child failed");
    return both_ways(network, job);
}

TEST(links_survive_a_child_that_closes_its_copy)
{
    ranks_expect(perform((struct scene){2, .play = fork_midway}, RANK_PROCESSES), 2, CF_OK, NULL);
}

/* Ranks 0 and 1 have it and rank 2 has not, so that there are all pairings. */
TEST(gpudirect_is_each_ranks_own_choice)
{
    ranks_expect(perform((struct scene){3, 3, 3, both_ways}, RANK_PROCESSES), 3, CF_OK, NULL);
}

TEST(no_peermem_leaves_host_slots)
{
    ranks_expect(perform((struct scene){2, 3, 0, both_ways}, RANK_PROCESSES), 2, CF_OK, NULL);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(links_carry_messages_between_threads),
        cmocka_unit_test(links_return_slots_with_no_message_to_ride_on),
        cmocka_unit_test(links_outlive_a_peer_that_has_closed),
        cmocka_unit_test(links_to_a_dead_peer_are_lost),
        cmocka_unit_test(links_survive_a_child_that_closes_its_copy),
        cmocka_unit_test(gpudirect_is_each_ranks_own_choice),
        cmocka_unit_test(no_peermem_leaves_host_slots),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
