#include "bench/nccl/nccl.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* The few parts of NCCL's ABI that are needed, so that building needs no NCCL. */
struct nccl_id {
    char bytes[128];
};

/* The configuration as of 2.17. Later releases go by its size and version. */
struct nccl_config {
    size_t size;
    unsigned magic;
    unsigned version;
    int blocking;
    int cluster_size;
    int min_blocks;
    int max_blocks;
    const char *net_name;
    int split_share;
};

#define NCCL_MAGIC 0xcafebeefU
enum {
    NCCL_CONFIG_VERSION = 21700,
    NCCL_UNSET = INT_MIN,
    NCCL_SYMMETRIC = 1,
    NCCL_SHARES_GPUS = 23000
};

/* After the type comes a reduction or a root. */
typedef int nccl_collective(const void *, void *, size_t, int, int, void *, CUstream);

static struct {
    int (*version)(int *);
    const char *(*last_error)(void *);
    int (*new_id)(struct nccl_id *);
    int (*init)(void **, int, struct nccl_id, int, struct nccl_config *);
    int (*destroy)(void *);
    int (*abort)(void *);
    int (*async_error)(void *, int *);
    int (*alloc)(void **, size_t);
    int (*free)(void *);
    int (*add_window)(void *, void *, size_t, void **, int);
    int (*remove_window)(void *, void *);
    nccl_collective *collectives[CF_BROADCAST + 1];
    int (*reduce)(const void *, void *, size_t, int, int, int, void *, CUstream);
    int (*allgather)(const void *, void *, size_t, int, void *, CUstream);
    nccl_collective *reduce_scatter;
} nccl;

static const char *const symbols[] = {
    "ncclGetVersion",
    "ncclGetLastError",
    "ncclGetUniqueId",
    "ncclCommInitRankConfig",
    "ncclCommDestroy",
    "ncclCommAbort",
    "ncclCommGetAsyncError",
    "ncclMemAlloc",
    "ncclMemFree",
    "ncclCommWindowRegister",
    "ncclCommWindowDeregister",
    "ncclAllReduce",
    "ncclScatter",
    "ncclGather",
    "ncclBroadcast",
    "ncclReduce",
    "ncclAllGather",
    "ncclReduceScatter",
};

struct state {
    void *comm;
    void *buffers[CF_CONTENDER_BUFFERS];
    void *windows[CF_CONTENDER_BUFFERS];
    int buffer_count;
};

static void require(int result, const char *call)
{
    if (result != 0)
        cf_die("%s failed with NCCL error %d: %s", call, result, nccl.last_error(NULL));
}

#define NCCL(call) require(call, #call)

int cf_nccl_load(const struct cf_seat *seat)
{
    bool sharing = seat->member->ranks > seat->gpus;
    void *functions[CF_COUNT_OF(symbols)];
    void *library;
    int version = 0;

    _Static_assert(sizeof functions == sizeof nccl, "one symbol per function");
    if (sharing) {
        setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
        setenv("NCCL_NVLS_ENABLE", "0", 0);
    }
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    setenv("NCCL_IB_DISABLE", "1", 0);
    library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        cf_die("cannot open NCCL (%s): put its folder in LD_LIBRARY_PATH", dlerror());
    for (size_t i = 0; i < CF_COUNT_OF(symbols); i++) {
        functions[i] = dlsym(library, symbols[i]);
        if (!functions[i])
            cf_die("this NCCL lacks %s: use 2.28 or later", symbols[i]);
    }
    memcpy(&nccl, (const void *)functions, sizeof nccl);
    NCCL(nccl.version(&version));
    if (sharing && version < NCCL_SHARES_GPUS)
        cf_die("NCCL %d takes one rank per GPU: use 2.30 or later, or fewer ranks", version);
    return version;
}

static void call(void *context, const struct cf_workload *workload, CUstream stream)
{
    static const int dtypes[] = {
        [CF_I8] = 0,  [CF_U8] = 1,  [CF_I32] = 2, [CF_U32] = 3, [CF_I64] = 4,
        [CF_U64] = 5, [CF_F16] = 6, [CF_F32] = 7, [CF_F64] = 8, [CF_BF16] = 9,
    };
    static const int redops[] = {
        [CF_SUM] = 0, [CF_PROD] = 1, [CF_MAX] = 2, [CF_MIN] = 3, [CF_AVG] = 4,
    };
    const struct state *state = context;
    enum cf_collective collective = workload->collective;
    const char *send = workload->send;
    char *recv = workload->recv;
    size_t count = workload->count;
    int dtype = dtypes[workload->data.dtype];
    int redop = redops[workload->redop];

    if (collective == CF_REDUCE)
        NCCL(nccl.reduce(send, recv, count, dtype, redop, workload->root, state->comm, stream));
    else if (collective == CF_ALLGATHER)
        NCCL(nccl.allgather(send, recv, count, dtype, state->comm, stream));
    else if (collective == CF_REDUCE_SCATTER)
        NCCL(nccl.reduce_scatter(send, recv, count, dtype, redop, state->comm, stream));
    else
        NCCL(nccl.collectives[collective](send, recv, count, dtype,
                                          collective == CF_ALLREDUCE ? redop : workload->root,
                                          state->comm, stream));
}

static void check(void *context)
{
    int error = 0;

    NCCL(nccl.async_error(((struct state *)context)->comm, &error));
    require(error, "a collective");
}

static void abort_calls(void *context)
{
    nccl.abort(((struct state *)context)->comm);
}

static void close_contender(struct cf_contender *contender)
{
    struct state *state = contender->state;

    for (int i = 0; i < state->buffer_count; i++) {
        if (state->windows[i])
            NCCL(nccl.remove_window(state->comm, state->windows[i]));
    }
    NCCL(nccl.destroy(state->comm));
    cf_team_barrier(contender->seat->member);
    for (int i = 0; i < state->buffer_count; i++)
        NCCL(nccl.free(state->buffers[i]));
    free(state);
}

static char *new_buffer(const struct cf_contender *contender, size_t bytes, bool registered)
{
    struct state *state = contender->state;
    int index = state->buffer_count++;
    void *buffer = NULL;

    /* Its own allocator even for plain buffers, since in a graph it registers those by itself. */
    NCCL(nccl.alloc(&buffer, bytes));
    state->buffers[index] = buffer;
    if (!registered)
        return buffer;
    NCCL(nccl.add_window(state->comm, buffer, bytes, &state->windows[index], NCCL_SYMMETRIC));
    if (!state->windows[index])
        cf_die("NCCL cannot register windows on this machine");
    return buffer;
}

void cf_nccl_join(struct cf_contender *contender, const struct cf_seat *seat, int least_blocks,
                  int most_blocks)
{
    const struct cf_member *member = seat->member;
    struct state *state = calloc(1, sizeof *state);
    struct nccl_id id = {{0}};
    struct nccl_config config = {
        .size = sizeof config,
        .magic = NCCL_MAGIC,
        .version = NCCL_CONFIG_VERSION,
        .blocking = NCCL_UNSET,
        .cluster_size = NCCL_UNSET,
        .min_blocks = least_blocks ? least_blocks : NCCL_UNSET,
        .max_blocks = most_blocks ? most_blocks : NCCL_UNSET,
        .split_share = NCCL_UNSET,
    };

    if (!state)
        cf_die("out of memory");
    if (member->rank == 0)
        NCCL(nccl.new_id(&id));
    cf_team_broadcast(member, &id, sizeof id);
    NCCL(nccl.init(&state->comm, member->ranks, id, member->rank, &config));
    *contender = (struct cf_contender){.seat = seat,
                                       .state = state,
                                       .call = call,
                                       .check = check,
                                       .abort = abort_calls,
                                       .new_buffer = new_buffer,
                                       .close = close_contender};
}
