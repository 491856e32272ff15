#include "runtime/net/network.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/net/choice.h"
#include "runtime/net/stream.h"

#ifdef CF_HAVE_IB
#define IB_TRANSPORT (&cf_ib_transport)
#else
#define IB_TRANSPORT NULL
#endif

#define TEST_NS (30 * CF_SECOND)
#define TEST_BYTES 32768 /* several jumbo frames, to find a path that drops large packets */

static cf_status map_pool(struct cf_network *network, int links)
{
    size_t bytes = cf_round_up((size_t)links * 2 * CF_SLOTS * network->slot_bytes,
                               (size_t)sysconf(_SC_PAGESIZE));
    char *pool = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pool == MAP_FAILED)
        return cf_fail_errno("cannot map %zu bytes for the network's buffers", bytes);
    network->pool = pool;
    network->pool_bytes = bytes;
    /* Copy-on-write after a fork would part this process from the pages that a device has pinned.
     */
    if (madvise(pool, bytes, MADV_DONTFORK) != 0)
        return cf_fail_errno("cannot keep the network's buffers from child processes");
    return CF_OK;
}

cf_status cf_network_lay_out(struct cf_network *network, const struct cf_network_plan *plan)
{
    size_t ring_bytes = CF_SLOTS * plan->slot_bytes;
    cf_status status;

    if (plan->count > CF_MAX_LINKS)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "%d links to other nodes are more than the limit of %d", plan->count,
                       CF_MAX_LINKS);
    network->slot_bytes = plan->slot_bytes;
    status = plan->count > 0 ? map_pool(network, plan->count) : CF_OK;
    if (status != CF_OK)
        return status;
    for (int i = 0; i < plan->count; i++) {
        char *out = network->pool + (size_t)i * 2 * ring_bytes;
        char *in = out + ring_bytes;

        network->links[i] =
            (struct cf_link){.peer = plan->peers[i], .out = {out, out}, .in = {in, in}};
    }
    network->link_count = plan->count;
    return CF_OK;
}

static size_t test_words(const struct cf_network *network)
{
    return cf_smaller(network->slot_bytes, TEST_BYTES) / sizeof(uint64_t);
}

static uint64_t test_word(int from, int to, size_t index)
{
    return ((uint64_t)from << 40 | (uint64_t)to << 16 | index) ^ UINT64_C(0xa5c3a5c3a5c3a5c3);
}

static uint64_t *slot_of(const struct cf_network *network, char *ring, uint64_t message)
{
    return (void *)(ring + message % CF_SLOTS * network->slot_bytes);
}

static void post_test(struct cf_network *network, struct cf_link *link, int rank)
{
    uint64_t *words = slot_of(network, link->out[CF_SPACE_HOST], link->posted);

    for (size_t i = 0; i < test_words(network); i++)
        words[i] = test_word(rank, link->peer, i);
    cf_link_post(network, link, CF_SPACE_HOST, test_words(network) * sizeof *words);
}

static bool holds_test(const struct cf_network *network, const struct cf_link *link, int rank)
{
    const uint64_t *words = slot_of(network, link->in[CF_SPACE_HOST], link->released);

    for (size_t i = 0; i < test_words(network); i++)
        if (words[i] != test_word(link->peer, rank, i))
            return false;
    return link->length[link->released % CF_SLOTS] == test_words(network) * sizeof *words;
}

static cf_status fail_test(const struct cf_network *network, const struct cf_job *job,
                           const struct cf_link *link, cf_status status, const char *why)
{
    char ends[CF_MESSAGE_MAX] = "";

    cf_layout_name(job->layout, job->layout->rank, ends);
    cf_text_append(ends, sizeof ends, " and ");
    cf_layout_name(job->layout, link->peer, ends);
    return cf_fail(status, "the %s link between %s failed its test: %s; %s",
                   cf_network_name(network), ends, why,
                   network->transport == &cf_tcp_transport
                       ? "check the firewall and the MTU, or choose another interface with "
                         "COLLFORGE_IFNAME"
                       : "choose another adapter with COLLFORGE_IB_DEVICE, or set "
                         "COLLFORGE_TRANSPORT=tcp");
}

struct link_test {
    uint64_t message; /* the number of the one that this rank has to send */
    bool is_heard;
    bool is_damaged;
};

/* True once there is nothing more to wait for. */
static bool step_test(struct cf_network *network, struct cf_link *link, int rank,
                      struct link_test *test)
{
    if (link->posted == test->message && link->posted < link->freed + CF_SLOTS)
        post_test(network, link, rank);
    if (!test->is_heard && link->arrived > link->released) {
        test->is_heard = true;
        test->is_damaged = !holds_test(network, link, rank);
        cf_link_release(network, link);
    }
    return link->lost || (test->is_heard && link->posted > test->message);
}

/* A message that is stuck on its way out is for its receiver to report. */
static cf_status judge_test(const struct cf_network *network, const struct cf_job *job,
                            const struct cf_link *link, const struct link_test *test)
{
    if (test->is_damaged)
        return fail_test(network, job, link, CF_ERROR_SYSTEM, "a message arrived damaged");
    if (link->lost)
        return fail_test(network, job, link, CF_ERROR_PEER, link->lost);
    if (!test->is_heard)
        return fail_test(network, job, link, CF_ERROR_TIMEOUT, "no message came through in time");
    return CF_OK;
}

/* Goes on after one link has failed, or the peers on the others would blame those. */
static cf_status test_links(struct cf_network *network, const struct cf_job *job)
{
    struct cf_wait wait = cf_wait_begin(job->world->patience);
    struct link_test tests[CF_MAX_LINKS] = {0};
    cf_status status = CF_OK;
    bool is_over;

    /* The ranks whose links work are waiting meanwhile, and must stay to hear the cause. */
    cf_wait_shorten(&wait, wait.limit / 2 < TEST_NS ? wait.limit / 2 : TEST_NS);
    for (int i = 0; i < network->link_count; i++)
        tests[i].message = network->links[i].posted;
    do {
        is_over = true;
        cf_network_poll(network);
        for (int i = 0; i < network->link_count; i++)
            is_over &= step_test(network, &network->links[i], job->layout->rank, &tests[i]);
    } while (!(is_over && cf_network_is_flushed(network)) && cf_wait_pause(&wait));
    for (int i = 0; i < network->link_count && status == CF_OK; i++)
        status = judge_test(network, job, &network->links[i], &tests[i]);
    return status;
}

cf_status cf_network_open_on(struct cf_network *network, const struct cf_job *job,
                             const struct cf_network_plan *plan,
                             const struct cf_transport *transport)
{
    cf_status status;

    *network = (struct cf_network){0};
    status = cf_bootstrap_agree(job->world, cf_network_lay_out(network, plan));
    if (status != CF_OK)
        return status;
    network->transport = transport;
    status = transport->open(network, job, plan);
    if (status != CF_OK)
        return status;
    return cf_bootstrap_agree(job->world, test_links(network, job));
}

cf_status cf_network_open(struct cf_network *network, const struct cf_job *job,
                          const struct cf_network_plan *plan)
{
    const struct cf_transport *transport;
    cf_status status;

    *network = (struct cf_network){0};
    if (job->layout->nodes == 1)
        return CF_OK;
    status = cf_transport_choose(job, plan, IB_TRANSPORT, &transport);
    if (status != CF_OK)
        return status;
    return cf_network_open_on(network, job, plan, transport);
}

void cf_network_close(struct cf_network *network)
{
    if (network->transport)
        network->transport->close(network);
    if (network->pool)
        munmap(network->pool, network->pool_bytes);
    *network = (struct cf_network){0};
}

void cf_network_hang_up(struct cf_network *network)
{
    if (network->link_count > 0)
        network->transport->hang_up(network);
}

const char *cf_network_name(const struct cf_network *network)
{
    return network->transport ? network->transport->name : NULL;
}

void cf_link_post(struct cf_network *network, struct cf_link *link, enum cf_space space,
                  size_t bytes)
{
    network->transport->post(network, link, space, bytes);
    link->posted++;
}

void cf_link_lend(struct cf_network *network, struct cf_link *link, const void *from, size_t bytes)
{
    if (network->transport->lend) {
        network->transport->lend(network, link, from, bytes);
        link->posted++;
    } else {
        memcpy(slot_of(network, link->out[CF_SPACE_HOST], link->posted), from, bytes);
        cf_link_post(network, link, CF_SPACE_HOST, bytes);
    }
}

void cf_link_land(struct cf_network *network, struct cf_link *link, void *to, size_t bytes)
{
    if (network->transport->land && !link->landing && link->arrived == link->released)
        network->transport->land(network, link, to, bytes);
}

void cf_link_reclaim(struct cf_network *network, struct cf_link *link)
{
    if (network->transport->reclaim)
        network->transport->reclaim(network, link);
}

void cf_link_release(struct cf_network *network, struct cf_link *link)
{
    network->transport->release(network, link);
    link->released++;
    link->landing = NULL;
}

void cf_network_poll(struct cf_network *network)
{
    if (network->link_count > 0)
        network->transport->poll(network);
}

bool cf_network_is_flushed(const struct cf_network *network)
{
    return network->link_count == 0 || network->transport->is_flushed(network);
}

void cf_network_sleep(struct cf_network *network, uint64_t ns)
{
    if (network->link_count > 0)
        network->transport->sleep(network, ns);
    else
        cf_stream_await(NULL, 0, ns);
}
