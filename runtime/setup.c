/* The ranks' steps from having met to being ready for calls. Every rank comes to the same limits.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/communicator.h"

enum {
    /* A rank with a GPU to itself leaves most of a large one to the program's own kernels. */
    BLOCKS_ALONE = 32,
    BLOCKS_PER_SHARED_GPU = 128,
    /* What a block moves in one step, over all peers. Small enough for the stages to stay in L2. */
    STEP_BYTES = 128 * 1024,
    PIECE_MAX = 40 * 1024,
    DEFAULT_CONNECTIONS = 8
};

/* All ranks launch the test right after a step together, so it need not wait for long. */
#define TEST_TIMEOUT_NS (60 * CF_SECOND)

struct profile {
    struct cf_placement placement;
    uint64_t granularity;
    uint32_t multiprocessors;
    uint32_t wanted_blocks; /* 0 for the default */
    char ops[CF_EXCHANGE_MAX - 128];
};

_Static_assert(sizeof(struct profile) <= CF_EXCHANGE_MAX, "a profile is one packet");

static uint64_t process_nonce;

static void draw_process_nonce(void)
{
    cf_random_fill(&process_nonce, sizeof process_nonce);
}

bool cf_comm_shares_process(const cf_comm *comm, int rank)
{
    const struct cf_placement *own = &comm->placements[comm->bootstrap.rank];

    return memcmp(own->process, comm->placements[rank].process, sizeof own->process) == 0;
}

bool cf_comm_shares_context(const cf_comm *comm, int rank)
{
    return cf_comm_shares_process(comm, rank) &&
           comm->placements[rank].context == comm->gpu.context;
}

static uint32_t mailbox_words(int ranks)
{
    /* Two flagged words carry one word, and each sender's share starts on a cache line. */
    return CF_FLAGGED_DATA_WORDS / 2 / (uint32_t)ranks / 8 * 8;
}

static cf_status prepare_profile(cf_comm *comm, const struct cf_settings *settings,
                                 struct profile *profile)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int ranks = comm->bootstrap.ranks;
    size_t granularity = 0;
    cf_status status = cf_gpu_open(&comm->gpu);

    if (status == CF_OK)
        status = cf_order_open(&comm->order);
    if (status == CF_OK)
        status = cf_modules_load(&comm->modules, &comm->gpu);
    if (status == CF_OK)
        status = cf_modules_set_switch_points(&comm->modules, settings->switch_points, ranks);
    if (status == CF_OK)
        status = cf_window_granularity(&comm->gpu, &granularity);

    /* Ids repeat between containers, and a forked child inherits the nonce: it takes both. */
    pthread_once(&once, draw_process_nonce);
    *profile = (struct profile){
        .placement = {{process_nonce, (uint64_t)getpid()}, comm->gpu.context, comm->gpu.uuid},
        .granularity = granularity,
        .multiprocessors = comm->gpu.multiprocessors,
        .wanted_blocks = settings->max_blocks,
    };
    cf_modules_describe(&comm->modules, profile->ops, sizeof profile->ops);
    return status;
}

static cf_status compare_ops(const cf_comm *comm, const struct profile *profiles)
{
    char first[CF_MESSAGE_MAX] = "";
    char other[CF_MESSAGE_MAX] = "";

    for (int rank = 1; rank < comm->bootstrap.ranks; rank++) {
        if (strncmp(profiles[0].ops, profiles[rank].ops, sizeof profiles->ops) == 0)
            continue;
        cf_bootstrap_name(&comm->bootstrap, 0, first);
        cf_bootstrap_name(&comm->bootstrap, rank, other);
        return cf_fail(CF_ERROR_MISMATCH,
                       "%s has the ops and switch points %.800s but %s has %.800s: load the same "
                       "ops, with the same COLLFORGE_SWITCH_POINTS, on every rank",
                       first, profiles[0].ops, other, profiles[rank].ops);
    }
    return CF_OK;
}

/*
 * Ranks that share a GPU wait for each other on it, so each block counts as a whole multiprocessor.
 * It is not enough that all blocks fit: a multiprocessor with even one waiting block cannot take a
 * kernel that splits its shared memory differently, so a late rank must find empty ones.
 */
static size_t blocks_allowed(const struct profile *profiles, int ranks, int rank)
{
    const struct profile *profile = &profiles[rank];
    size_t sharing = 1;
    size_t wanted;

    for (int other = 0; other < ranks; other++)
        sharing += other != rank && memcmp(&profiles[other].placement.gpu, &profile->placement.gpu,
                                           sizeof(CUuuid)) == 0;
    wanted = sharing == 1 ? BLOCKS_ALONE : BLOCKS_PER_SHARED_GPU / sharing;
    return cf_smaller(profile->wanted_blocks ? profile->wanted_blocks : wanted,
                      profile->multiprocessors / sharing);
}

static cf_status settle_limits(cf_comm *comm, const struct profile *profiles, size_t *stride)
{
    int ranks = comm->bootstrap.ranks;
    size_t blocks = CF_MAX_BLOCKS;
    size_t piece =
        cf_smaller(PIECE_MAX, STEP_BYTES / (size_t)ranks / CF_PIECE_ALIGN * CF_PIECE_ALIGN);
    size_t granularity = 1;

    for (int rank = 0; rank < ranks; rank++) {
        comm->placements[rank] = profiles[rank].placement;
        blocks = cf_smaller(blocks, blocks_allowed(profiles, ranks, rank));
        if (profiles[rank].granularity > granularity)
            granularity = profiles[rank].granularity;
    }
    if (blocks == 0)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "more ranks share a GPU than it holds thread blocks: use fewer ranks");
    for (int rank = 0; rank < ranks; rank++)
        comm->context_ranks += cf_comm_shares_context(comm, rank);
    comm->limits = (cf_limits){comm->bootstrap.rank,
                               ranks,
                               (unsigned)blocks,
                               piece,
                               (size_t)mailbox_words(ranks) * 8,
                               {0}};
    *stride = sizeof(cf_scratch) + blocks * CF_STAGING_PIECES(ranks) * piece;
    *stride = (*stride + granularity - 1) / granularity * granularity;
    return CF_OK;
}

/* Streams beyond the context's hardware queues share one, and a kernel then blocks its own peer. */
static void warn_of_few_queues(const cf_comm *comm)
{
    const char *text = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    uint64_t queues;

    if (!text || !cf_text_to_number(text, &queues))
        queues = DEFAULT_CONNECTIONS;
    if (comm->context_ranks > 1 && queues < 2ULL * comm->context_ranks)
        cf_log(CF_LOG_WARN,
               "%u ranks share a CUDA context that has %u hardware queues, and may time out "
               "waiting for each other: set CUDA_DEVICE_MAX_CONNECTIONS=32",
               comm->context_ranks, (unsigned)queues);
}

static cf_status test_mappings(cf_comm *comm)
{
    cf_status status = cf_comm_launch_test(comm, TEST_TIMEOUT_NS);
    struct cf_patience patience = comm->patience;

    patience.timeout_ns = TEST_TIMEOUT_NS;
    if (status == CF_OK)
        status = cf_gpu_finish(&comm->gpu, &patience);
    if (status == CF_OK && cf_comm_check(comm) != CF_OK)
        status =
            cf_fail(CF_ERROR_DRIVER,
                    "the GPUs failed a test of writing to each other's memory; check peer access, "
                    "ACS and the IOMMU: %s",
                    cf_last_error());
    return cf_bootstrap_agree(&comm->bootstrap, status);
}

cf_status cf_comm_set_up(cf_comm *comm, const struct cf_settings *settings)
{
    struct cf_bootstrap *bootstrap = &comm->bootstrap;
    struct profile own;
    struct profile profiles[CF_MAX_RANKS];
    size_t stride = 0;
    cf_status status = prepare_profile(comm, settings, &own);

    status = cf_bootstrap_exchange(
        bootstrap, status,
        &(struct cf_exchange){.mine = &own, .all = profiles, .size = sizeof own});
    if (status == CF_OK)
        status = compare_ops(comm, profiles);
    if (status == CF_OK)
        status = settle_limits(comm, profiles, &stride);
    if (status == CF_OK)
        status = cf_window_open(&comm->window, bootstrap, &comm->gpu, stride);
    if (status != CF_OK)
        return status;

    comm->launch = (cf_launch){
        .scratch = (char *)(uintptr_t)comm->window.base,
        .scratch_stride = stride,
        .report = &comm->gpu.pinned->report,
        .timeout_ns = comm->patience.timeout_ns,
        .piece_max = (uint32_t)comm->limits.piece_max,
        .mailbox_words = mailbox_words(bootstrap->ranks),
        .rank = bootstrap->rank,
        .ranks = bootstrap->ranks,
    };
    comm->bootstrap_patience.cancel = &comm->gpu.pinned->report.abort;
    warn_of_few_queues(comm);
    cf_log(CF_LOG_INFO, "rank %d of %d on GPU %d (%s): up to %u blocks, %zu MiB of scratch, %s",
           bootstrap->rank, bootstrap->ranks, comm->gpu.device, comm->gpu.name,
           comm->limits.max_blocks, stride >> 20, own.ops);
    return test_mappings(comm);
}
