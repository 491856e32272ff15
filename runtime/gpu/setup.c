/* The ranks' steps to being ready for calls on GPU memory. They come to the same path and limits.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/communicator.h"

enum {
    /* A rank with a GPU to itself leaves most of a large one to the program's own kernels. */
    BLOCKS_ALONE = 32,
    BLOCKS_PER_SHARED_GPU = 128,
    /* What a block moves in one step, over all peers, at most. */
    STEP_BYTES = 128 * 1024,
    PIECE_MAX = 40 * 1024,
    DEFAULT_CONNECTIONS = 8
};

/* All ranks launch the test right after a step together, so it need not wait for long. */
#define TEST_TIMEOUT_NS (60 * CF_SECOND)

/* What the ranks of a node tell each other. */
struct profile {
    struct cf_placement placement;
    uint64_t granularity; /* 0 if the rank cannot, or is not to, share GPU memory */
    uint64_t blocks;
};

static uint64_t process_nonce;

static void draw_process_nonce(void)
{
    cf_random_fill(&process_nonce, sizeof process_nonce);
}

/* Ids repeat between containers, and a forked child inherits the nonce: it takes both. */
static struct cf_placement own_placement(const cf_comm *comm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, draw_process_nonce);
    return (struct cf_placement){{process_nonce, (uint64_t)getpid()}, comm->gpu.context};
}

bool cf_comm_shares_process(const cf_comm *comm, int rank)
{
    const struct cf_placement *own = &comm->placements[comm->layout.rank];

    return memcmp(own->process, comm->placements[rank].process, sizeof own->process) == 0;
}

bool cf_comm_shares_context(const cf_comm *comm, int rank)
{
    return cf_comm_shares_process(comm, rank) &&
           comm->placements[rank].context == comm->gpu.context;
}

/* Leaves the rank without a context, and the reason, if it is to have no GPU. */
static cf_status select_gpu(cf_comm *comm, const struct cf_settings *settings, int device)
{
    const cf_comm *parent = comm->descent ? comm->descent->parent : NULL;
    bool absent = false;
    cf_status status;

    if (parent && parent->path == CF_PATH_NONE && device == CF_DEVICE_AUTO) {
        cf_text_append(comm->why_no_gpu, sizeof comm->why_no_gpu,
                       "its parent takes host memory only, as %s", parent->why_no_gpu);
        return CF_OK;
    }
    if (parent && parent->path != CF_PATH_NONE &&
        (device == CF_DEVICE_AUTO || device == parent->gpu.device))
        return cf_gpu_select_as(&comm->gpu, &parent->gpu);
    if (device == CF_DEVICE_NONE) {
        cf_text_append(comm->why_no_gpu, sizeof comm->why_no_gpu, "it asked for CF_DEVICE_NONE");
        return CF_OK;
    }
    status = cf_driver_open(settings->libcuda, &absent);
    if (status == CF_OK)
        return cf_gpu_select(&comm->gpu, device, comm->layout.local_rank);
    if (device != CF_DEVICE_AUTO || status == CF_ERROR_ARGUMENT)
        return status;
    cf_text_append(comm->why_no_gpu, sizeof comm->why_no_gpu, "%s", cf_last_error());
    cf_log(absent ? CF_LOG_INFO : CF_LOG_WARN, "rank %d takes host memory only: %s",
           comm->layout.rank, cf_last_error());
    return CF_OK;
}

/* The UUID in a word, since ordinals differ between processes. 0 for no GPU. */
static uint64_t tag_of(const struct cf_gpu *gpu)
{
    uint64_t halves[2];

    memcpy(halves, &gpu->uuid, sizeof halves);
    return gpu->context ? (halves[0] * UINT64_C(0x9e3779b97f4a7c15) + halves[1]) << 1 | 1 : 0;
}

/* Collective. Every rank comes to hold why `rank` has no GPU, and lets go of its own. */
static cf_status go_without(cf_comm *comm, struct cf_bootstrap *world, int rank)
{
    char reason[sizeof comm->why_no_gpu];
    char name[CF_MESSAGE_MAX] = "";
    cf_status status =
        cf_bootstrap_exchange(world, CF_OK,
                              &(struct cf_exchange){comm->why_no_gpu, reason, sizeof reason,
                                                    .from = &rank, .from_count = 1});

    cf_gpu_release(&comm->gpu);
    comm->gpu = (struct cf_gpu){0};
    if (status != CF_OK)
        return status;
    cf_layout_name(&comm->layout, rank, name);
    snprintf(comm->why_no_gpu, sizeof comm->why_no_gpu, "%.128s has no GPU: %.800s", name, reason);
    return CF_OK;
}

/* Collective. Counts the job's ranks on this rank's GPU, or leaves 0 if any rank has none. */
static cf_status take_census(cf_comm *comm, struct cf_bootstrap *world, cf_status own,
                             size_t *sharing)
{
    uint64_t tag = tag_of(&comm->gpu);
    uint64_t *tags = calloc((size_t)world->ranks, sizeof *tags);
    cf_status status;
    int rank = 0;

    if (!tags)
        return cf_bootstrap_agree(world, own == CF_OK ? cf_fail_memory() : own);
    status = cf_bootstrap_exchange(
        world, own, &(struct cf_exchange){.mine = &tag, .all = tags, .size = sizeof tag});
    for (; status == CF_OK && rank < world->ranks && tags[rank] != 0; rank++)
        *sharing += tags[rank] == tag;
    free(tags);
    if (status != CF_OK || rank == world->ranks)
        return status;
    *sharing = 0;
    return go_without(comm, world, rank);
}

/*
 * Ranks that share a GPU wait for each other on it, so each block counts as a whole multiprocessor.
 * It is not enough that all blocks fit: a multiprocessor with even one waiting block cannot take a
 * kernel that splits its shared memory differently, so a late rank must find empty ones.
 */
static size_t blocks_allowed(const struct cf_gpu *gpu, size_t wanted, size_t sharing)
{
    if (wanted == 0)
        wanted = sharing == 1 ? BLOCKS_ALONE : BLOCKS_PER_SHARED_GPU / sharing;
    return cf_smaller(wanted, gpu->multiprocessors / sharing);
}

/* The ranks of other parts are still on the GPU, though a part does not count them. */
static size_t within_parents_share(const cf_comm *comm, size_t blocks)
{
    const cf_comm *parent = comm->descent ? comm->descent->parent : NULL;

    if (!parent || tag_of(&parent->gpu) != tag_of(&comm->gpu))
        return blocks;
    return cf_smaller(blocks, parent->block_share);
}

static cf_status prepare_profile(cf_comm *comm, const struct cf_settings *settings, size_t sharing,
                                 struct profile *profile)
{
    size_t granularity = 0;
    cf_status status = cf_gpu_open(&comm->gpu);

    if (status == CF_OK)
        status = cf_order_open(&comm->order);
    if (status == CF_OK)
        status = cf_modules_load(&comm->modules, &comm->gpu, settings->overlap);
    if (status == CF_OK && settings->peer_access)
        status = cf_window_granularity(&comm->gpu, &granularity);
    comm->block_share =
        within_parents_share(comm, blocks_allowed(&comm->gpu, settings->max_blocks, sharing));
    *profile = (struct profile){own_placement(comm), granularity, comm->block_share};
    if (status == CF_OK && profile->blocks == 0)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "more ranks share a GPU than it holds thread blocks: use fewer ranks, or "
                       "CF_DEVICE_NONE for host memory only");
    return status;
}

static uint32_t mailbox_words(int ranks)
{
    /* Two flagged words carry one word, and each sender's share starts on a cache line. */
    return CF_FLAGGED_DATA_WORDS / 2 / (uint32_t)ranks / 8 * 8;
}

/* For the ops' own kernels. Returns the size of a rank's scratch. */
static size_t settle_limits(cf_comm *comm, const struct profile *profiles)
{
    int ranks = comm->layout.ranks;
    cf_limits *limits = &comm->limits;

    limits->piece_max =
        cf_smaller(PIECE_MAX, STEP_BYTES / (size_t)ranks / CF_PIECE_ALIGN * CF_PIECE_ALIGN);
    limits->mailbox_bytes = (size_t)mailbox_words(ranks) * 8;
    for (int rank = 0; rank < ranks; rank++)
        comm->placements[rank] = profiles[rank].placement;
    return sizeof(cf_scratch) + limits->piece_max * limits->max_blocks * CF_STAGING_PIECES(ranks);
}

/* Collective over the node. CF_ERROR_UNSUPPORTED says why its GPUs do not map each other. */
static cf_status map_gpus(cf_comm *comm, const struct profile *profiles)
{
    const struct cf_layout *layout = &comm->layout;
    size_t granularity = 1;
    size_t bytes;

    if (layout->local_ranks > CF_MAX_RANKS)
        return cf_fail(CF_ERROR_UNSUPPORTED, "it has more than %d ranks", CF_MAX_RANKS);
    for (int i = 0; i < layout->local_ranks; i++) {
        if (profiles[i].granularity == 0)
            return cf_fail(CF_ERROR_UNSUPPORTED,
                           "rank %d has COLLFORGE_PEER_ACCESS off, or a GPU that shares no memory",
                           cf_layout_member(layout, layout->node, i));
        if (profiles[i].granularity > granularity)
            granularity = profiles[i].granularity;
    }
    bytes =
        layout->nodes == 1 ? settle_limits(comm, profiles) : cf_flow_gpu_area_bytes(&comm->flow);
    return cf_window_open(&comm->window, &comm->bootstrap, &comm->gpu,
                          cf_round_up(bytes, granularity),
                          layout->nodes == 1 ? sizeof(cf_scratch) : 0);
}

static void use_kernels(cf_comm *comm)
{
    comm->path = CF_PATH_KERNELS;
    comm->launch = (cf_launch){
        .scratch = (char *)(uintptr_t)comm->window.base,
        .scratch_stride = (uint32_t)comm->window.stride,
        .report = &comm->gpu.pinned->report,
        .timeout_ns = comm->patience.timeout_ns,
        .piece_max = (uint32_t)comm->limits.piece_max,
        .mailbox_words = mailbox_words(comm->layout.ranks),
        .rank = comm->layout.rank,
        .ranks = comm->layout.ranks,
    };
}

static cf_status choose_path(cf_comm *comm, const struct profile *profiles)
{
    const struct cf_layout *layout = &comm->layout;
    cf_status status = map_gpus(comm, profiles);

    if (status == CF_OK && layout->nodes == 1) {
        use_kernels(comm);
        return CF_OK;
    }
    if (status == CF_OK)
        cf_flow_use_gpu_areas(&comm->flow, (char *)(uintptr_t)comm->window.base,
                              comm->window.stride);
    else if (status != CF_ERROR_UNSUPPORTED)
        return status;
    else if (layout->local_rank == 0 && layout->local_ranks > 1)
        cf_log(CF_LOG_WARN, "the GPUs of %s go through host memory, which is slower: %s",
               layout->hosts[layout->node], cf_last_error());
    if (!comm->modules.relay)
        return cf_fail(CF_ERROR_NOT_BUILT, "no op of this package can pass through the host");
    comm->path = CF_PATH_RELAY;
    comm->limits.max_blocks = cf_smaller(comm->limits.max_blocks, CF_RELAY_BLOCKS);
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

static cf_status set_up_node(cf_comm *comm, const struct cf_settings *settings, size_t sharing)
{
    int count = comm->layout.local_ranks;
    struct profile *profiles = calloc((size_t)count, sizeof *profiles);
    struct profile own;
    cf_status status;

    if (!profiles)
        return cf_bootstrap_agree(&comm->bootstrap, cf_fail_memory());
    status = prepare_profile(comm, settings, sharing, &own);
    status = cf_bootstrap_exchange(
        &comm->bootstrap, status,
        &(struct cf_exchange){.mine = &own, .all = profiles, .size = sizeof own});
    comm->limits = (cf_limits){comm->layout.rank, comm->layout.ranks, .max_blocks = CF_MAX_BLOCKS};
    for (int i = 0; i < count && status == CF_OK; i++) {
        comm->limits.max_blocks = cf_smaller(comm->limits.max_blocks, profiles[i].blocks);
        comm->context_ranks +=
            memcmp(&profiles[i].placement, &own.placement, sizeof own.placement) == 0;
    }
    warn_of_few_queues(comm);
    if (status == CF_OK)
        status = choose_path(comm, profiles);
    free(profiles);
    return status;
}

cf_status cf_comm_open_gpu(cf_comm *comm, const struct cf_job *job, int device, cf_status own)
{
    size_t sharing = 0;
    struct cf_visit visit;
    cf_status status = own == CF_OK ? select_gpu(comm, job->settings, device) : own;

    status = take_census(comm, job->world, status, &sharing);
    if (status != CF_OK || sharing == 0)
        return status;
    visit = cf_gpu_enter(&comm->gpu);
    status = set_up_node(comm, job->settings, sharing);
    cf_gpu_leave(&comm->gpu, visit);
    return cf_bootstrap_agree(job->world, status);
}

static cf_status test_path(cf_comm *comm)
{
    cf_status status = cf_comm_launch_test(comm, TEST_TIMEOUT_NS);
    struct cf_patience patience = comm->patience;

    patience.timeout_ns = TEST_TIMEOUT_NS;
    if (status == CF_OK)
        status = cf_gpu_finish(&comm->gpu, &patience);
    /* The peers' tests would wait for this one, or this one for theirs. */
    if (status != CF_OK)
        cf_comm_break(comm);
    /* Whoever aborted has the better message. */
    if (status != CF_OK || cf_comm_check(comm) == CF_OK || cf_comm_check(comm) == CF_ERROR_ABORTED)
        return status;
    return cf_fail(CF_ERROR_DRIVER,
                   "the GPUs failed a test of reaching each other's memory; check ACS and the "
                   "IOMMU, or set COLLFORGE_PEER_ACCESS=off: %s",
                   cf_last_error());
}

cf_status cf_comm_start_gpu(cf_comm *comm, struct cf_bootstrap *world)
{
    cf_status status = CF_OK;

    if (comm->path == CF_PATH_RELAY) {
        comm->flow.test_calls = 1;
        status = cf_proxy_start(&comm->proxy, &comm->flow, &comm->gpu, &comm->modules,
                                comm->patience.timeout_ns);
        status = cf_bootstrap_agree(world, status);
    }
    if (status == CF_OK && comm->descent)
        status = comm->descent->line_up(comm->descent->context);
    return status == CF_OK ? cf_bootstrap_agree(world, test_path(comm)) : status;
}
