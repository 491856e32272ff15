/* The program's own functions come first, so these see what the adapter asks of its libraries. */
#include <collforge.h>
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include "tests/mpi/trial.h"

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define SPY(name, counter, parameters, ...)                                                        \
    int name parameters                                                                            \
    {                                                                                              \
        (counter)++;                                                                               \
        return REAL(name)(__VA_ARGS__);                                                            \
    }

#define SPIES(SUFFIX, COUNT, DISPLACEMENT)                                                         \
    SPY(PMPI_Allreduce##SUFFIX, *(n == 1 ? &votes : &calls_in_mpi),                                \
        (const void *s, void *r, COUNT n, MPI_Datatype t, MPI_Op op, MPI_Comm c), s, r, n, t, op,  \
        c)                                                                                         \
    SPY(PMPI_Scatter##SUFFIX, calls_in_mpi,                                                        \
        (const void *s, COUNT m, MPI_Datatype t, void *r, COUNT n, MPI_Datatype u, int root,       \
         MPI_Comm c),                                                                              \
        s, m, t, r, n, u, root, c)                                                                 \
    SPY(PMPI_Gather##SUFFIX, calls_in_mpi,                                                         \
        (const void *s, COUNT m, MPI_Datatype t, void *r, COUNT n, MPI_Datatype u, int root,       \
         MPI_Comm c),                                                                              \
        s, m, t, r, n, u, root, c)                                                                 \
    SPY(PMPI_Scatterv##SUFFIX, calls_in_mpi,                                                       \
        (const void *s, const COUNT m[], const DISPLACEMENT d[], MPI_Datatype t, void *r, COUNT n, \
         MPI_Datatype u, int root, MPI_Comm c),                                                    \
        s, m, d, t, r, n, u, root, c)                                                              \
    SPY(PMPI_Gatherv##SUFFIX, calls_in_mpi,                                                        \
        (const void *s, COUNT m, MPI_Datatype t, void *r, const COUNT n[], const DISPLACEMENT d[], \
         MPI_Datatype u, int root, MPI_Comm c),                                                    \
        s, m, t, r, n, d, u, root, c)

struct spies spies;
_Thread_local int calls_in_mpi;
_Thread_local int votes;
static _Thread_local bool in_init; /* one that fails destroys what it has made */

SPIES(, int, int)
#if MPI_VERSION >= 4
SPIES(_c, MPI_Count, MPI_Aint)
#endif

struct way {
    cf_allgather_function allgather;
    void *context;
};

static int allgather_and_meddle(const void *mine, void *all, size_t bytes, void *context)
{
    const struct way *way = context;
    int result = way->allgather(mine, all, bytes, way->context);

    if (spies.delays_join)
        usleep(1500000);
    return spies.breaks_join ? 77 : result;
}

cf_status cf_comm_init_allgather(cf_allgather_function allgather, void *context, int rank,
                                 int ranks, const cf_comm_config *config, cf_comm **comm)
{
    struct way way = {allgather, context};
    cf_status status;

    in_init = true;
    status = REAL(cf_comm_init_allgather)(allgather_and_meddle, &way, rank, ranks, config, comm);
    in_init = false;
    spies.timeout = config->timeout;
    spies.joins += status == CF_OK;
    spies.gpu_joins += config->device != CF_DEVICE_NONE;
    return status;
}

cf_status cf_comm_destroy(cf_comm *comm)
{
    spies.destroyed += !in_init;
    return REAL(cf_comm_destroy)(comm);
}

cf_status cf_gather_strided(cf_comm *comm, const void *send, const cf_strides *send_strides,
                            void *recv, const cf_strides *recv_strides, size_t count,
                            cf_dtype dtype, int root, cf_memory memory, cf_stream stream)
{
    if (spies.lacks_gather)
        return CF_ERROR_NOT_BUILT;
    return REAL(cf_gather_strided)(comm, send, send_strides, recv, recv_strides, count, dtype, root,
                                   memory, stream);
}

/* MPICH polls UCX without ever yielding, which costs a time slice a message on too few cores. */
unsigned ucp_worker_progress(void *worker)
{
    unsigned events = REAL(ucp_worker_progress)(worker);

    if (events == 0)
        sched_yield();
    return events;
}
