/*
 * Making and ending Collforge communicators. Only probes and blocking collectives are safe for
 * that, on the program's own communicator. In Open MPI a new one waits for others that are being
 * made, and a non-blocking collective gets mixed up with those of a pending MPI_Comm_idup.
 */
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "adapters/mpi/link.h"
#include "adapters/mpi/report.h"

enum {
    DEFAULT_TEAMS = 16,
    /* All ranks are known to be present by then, so this is no deadline for a late one. */
    JOIN_SECONDS = 600,
    ROUND_SECONDS = 1,
    TAGS = 32768 /* every MPI has these */
};

/* The least of the ranks' is that of the join. */
enum state {
    FAILED,
    BUSY,
    JOINED
};

/*
 * A rank whose init fails may be unable to tell the others. So they compare their states through
 * MPI, in rounds, until none is busy or one has failed. Most joins are over before the first.
 */
struct cf_mpi_joining {
    enum state state;  /* as of the last round */
    double next_round; /* infinite until the allgather, which must come first on all ranks */
    double deadline;   /* infinite if COLLFORGE_TIMEOUT is the limit */
    uint64_t cancel;
    char cause[2048]; /* of this rank's failure */
    bool is_effect;   /* that may only follow from another rank's */
};

static atomic_ulong teams;

static double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Init reports a value that is no number. */
bool cf_mpi_has_room(void)
{
    const char *text = getenv("COLLFORGE_MPI_COMMS");
    unsigned long most = text ? strtoul(text, NULL, 10) : 0;

    return atomic_load(&teams) < (most ? most : DEFAULT_TEAMS);
}

/* Collective. */
static int least_of(const struct cf_mpi_link *link, int own)
{
    int code = PMPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_INT, MPI_MIN, link->comm);

    return code == MPI_SUCCESS ? own : FAILED;
}

static void watch_join(const struct cf_mpi_link *link)
{
    struct cf_mpi_joining *joining = link->joining;

    if (joining->state == BUSY && seconds_now() > joining->next_round) {
        joining->state = (enum state)least_of(link, BUSY);
        joining->next_round = seconds_now() + ROUND_SECONDS;
    }
    if (joining->state == FAILED || seconds_now() > joining->deadline)
        joining->cancel = 1;
}

/* A probe that finds a message returns without progress, so the next one asks for another. */
static void make_progress(void *context)
{
    struct cf_mpi_link *link = context;
    int found = 0;

    if (link->comm != MPI_COMM_NULL)
        PMPI_Iprobe(link->rank, link->idle_tag, link->comm, &found, MPI_STATUS_IGNORE);
    if (found)
        link->idle_tag = (link->idle_tag + 1) % TAGS;
    if (link->joining)
        watch_join(link);
}

static int allgather(const void *mine, void *all, size_t bytes, void *context)
{
    const struct cf_mpi_link *link = context;
    int code = PMPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, link->comm);

    link->joining->next_round = seconds_now() + ROUND_SECONDS;
    return code;
}

static bool init(struct cf_mpi_link *link, struct cf_mpi_team *team, int device)
{
    const char *timeout = getenv("COLLFORGE_TIMEOUT");
    struct cf_mpi_joining *joining = link->joining;
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_status status;

    config.device = device;
    config.progress = make_progress;
    config.progress_context = link;
    config.cancel = &joining->cancel;
    if (!timeout || !*timeout) {
        config.timeout = INFINITY;
        joining->deadline = seconds_now() + JOIN_SECONDS;
    }
    status = cf_comm_init_allgather(allgather, link, link->rank, link->ranks, &config, &team->comm);
    if (status != CF_OK) {
        joining->is_effect = status == CF_ERROR_TIMEOUT || status == CF_ERROR_PEER;
        snprintf(joining->cause, sizeof joining->cause, "%s", cf_last_error());
        return false;
    }
    atomic_fetch_add(&teams, 1);
    return true;
}

/* A stream that does not block the default one, or two threads' calls could wait for each other. */
static CUresult open_stream(struct cf_mpi_link *link, CUcontext context)
{
    CUcontext before = cf_mpi_context_swap(context);
    CUresult result = cf_mpi_cu.context_id(context, &link->context_id);

    if (result == CUDA_SUCCESS) {
        link->context = context;
        result = cf_mpi_cu.stream_create(&link->stream, CU_STREAM_NON_BLOCKING);
    }
    if (result == CUDA_SUCCESS)
        result = cf_mpi_cu.event_create(&link->event, CU_EVENT_DISABLE_TIMING);
    cf_mpi_context_swap(before);
    return result;
}

/* A rank with nothing to move has no `context`, and takes the GPU that the runtime chooses. */
static bool init_on_gpu(struct cf_mpi_link *link, CUcontext context)
{
    struct cf_mpi_joining *joining = link->joining;
    CUcontext before = context ? cf_mpi_context_swap(context) : NULL;
    bool joined = init(link, &link->gpu, CF_DEVICE_AUTO);
    int device = cf_comm_device(link->gpu.comm);
    CUresult result;

    if (context)
        cf_mpi_context_swap(before);
    if (!joined)
        return false;
    if (device == CF_DEVICE_NONE || !cf_mpi_driver_is_loaded()) {
        snprintf(joining->cause, sizeof joining->cause, "not every rank has a GPU");
        return false;
    }
    result = open_stream(link, context ? context : cf_mpi_context_on(device));
    snprintf(joining->cause, sizeof joining->cause, "cannot create a stream: CUDA error %d",
             (int)result);
    return result == CUDA_SUCCESS;
}

/* Collective. Returns whether no rank failed; else one that knows the cause tells it. */
static bool agree(struct cf_mpi_link *link, const struct cf_mpi_team *team, bool failed)
{
    static atomic_bool warned;
    struct cf_mpi_joining *joining = link->joining;
    int own = failed ? joining->is_effect * link->ranks + link->rank : 2 * link->ranks;

    while (joining->state == BUSY)
        joining->state = (enum state)least_of(link, failed ? FAILED : JOINED);
    if (joining->state == JOINED)
        return true;
    if (least_of(link, own) == own && failed)
        cf_mpi_log(atomic_exchange(&warned, true) ? CF_MPI_INFO : CF_MPI_WARN,
                   "calls on %s memory go to MPI in a communicator of %d ranks: %s",
                   team == &link->gpu ? "GPU" : "host", link->ranks, joining->cause);
    return false;
}

void cf_mpi_team_join(struct cf_mpi_link *link, struct cf_mpi_team *team, CUcontext context)
{
    struct cf_mpi_joining joining = {.state = BUSY, .next_round = INFINITY, .deadline = INFINITY};
    unsigned joins_left = team->joins_left - 1;
    bool joined;

    team->joins_left = 0;
    link->joining = &joining;
    joined = team == &link->gpu ? init_on_gpu(link, context) : init(link, team, CF_DEVICE_NONE);
    joined = agree(link, team, !joined);
    link->joining = NULL;
    if (joined)
        team->joins_left = joins_left;
    else
        cf_mpi_team_leave(link, team);
}

bool cf_mpi_gpu_team_serves(const struct cf_mpi_link *link, CUcontext context)
{
    unsigned long long id;

    return (!context || context == link->context) &&
           cf_mpi_cu.context_id(link->context, &id) == CUDA_SUCCESS && id == link->context_id;
}

static void close_stream(struct cf_mpi_link *link)
{
    CUcontext before = cf_mpi_context_swap(link->context);

    if (link->event)
        cf_mpi_cu.event_destroy(link->event);
    if (link->stream)
        cf_mpi_cu.stream_destroy(link->stream);
    cf_mpi_context_swap(before);
}

void cf_mpi_team_leave(struct cf_mpi_link *link, struct cf_mpi_team *team)
{
    bool has_context = team == &link->gpu && link->context;

    if (!team->comm)
        return;
    /* After cudaDeviceReset its handles dangle, so it can only be abandoned. */
    if (!has_context || cf_mpi_gpu_team_serves(link, NULL)) {
        cf_comm_destroy(team->comm);
        atomic_fetch_sub(&teams, 1);
        if (has_context)
            close_stream(link);
    }
    team->comm = NULL;
    if (has_context) {
        link->context = NULL;
        link->stream = NULL;
        link->event = NULL;
    }
}
