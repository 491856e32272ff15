/* The MPI functions that the adapter stands in for. */
#include "adapters/mpi/link.h"
#include "adapters/mpi/report.h"

#define EVEN(address, count, type)                                                                 \
    {                                                                                              \
        (void *)(address), type, count, .parts = 0                                                 \
    }
#define UNEVEN(address, counts, displacements, type)                                               \
    {                                                                                              \
        (void *)(address), type, 0, true, sizeof *(counts) > sizeof(int), counts, displacements, 0 \
    }

/* MPI 4 has each function twice: with int, and as NAME_c with large counts. */
#define DEFINE_ALLREDUCE(NAME, COUNT)                                                              \
    static int pass_##NAME(const struct cf_mpi_call *call, const void *send, void *recv)           \
    {                                                                                              \
        return P##NAME(send, recv, (COUNT)call->recv.count, call->recv.type, call->op,             \
                       call->comm);                                                                \
    }                                                                                              \
    int NAME(const void *sendbuf, void *recvbuf, COUNT count, MPI_Datatype datatype, MPI_Op op,    \
             MPI_Comm comm)                                                                        \
    {                                                                                              \
        return cf_mpi_route(&(struct cf_mpi_call){#NAME, pass_##NAME, CF_MPI_ALLREDUCE, comm,      \
                                                  EVEN(sendbuf, count, datatype),                  \
                                                  EVEN(recvbuf, count, datatype), 0, op});         \
    }

#define DEFINE_EVEN(NAME, KIND, COUNT)                                                             \
    static int pass_##NAME(const struct cf_mpi_call *call, const void *send, void *recv)           \
    {                                                                                              \
        return P##NAME(send, (COUNT)call->send.count, call->send.type, recv,                       \
                       (COUNT)call->recv.count, call->recv.type, call->root, call->comm);          \
    }                                                                                              \
    int NAME(const void *sendbuf, COUNT sendcount, MPI_Datatype sendtype, void *recvbuf,           \
             COUNT recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)                      \
    {                                                                                              \
        return cf_mpi_route(&(struct cf_mpi_call){                                                 \
            #NAME, pass_##NAME, KIND, comm, EVEN(sendbuf, sendcount, sendtype),                    \
            EVEN(recvbuf, recvcount, recvtype), root, MPI_OP_NULL});                               \
    }

#define DEFINE_SCATTERV(NAME, COUNT, DISPLACEMENT)                                                 \
    static int pass_##NAME(const struct cf_mpi_call *call, const void *send, void *recv)           \
    {                                                                                              \
        return P##NAME(send, call->send.counts, call->send.displacements, call->send.type, recv,   \
                       (COUNT)call->recv.count, call->recv.type, call->root, call->comm);          \
    }                                                                                              \
    int NAME(const void *sendbuf, const COUNT sendcounts[], const DISPLACEMENT displs[],           \
             MPI_Datatype sendtype, void *recvbuf, COUNT recvcount, MPI_Datatype recvtype,         \
             int root, MPI_Comm comm)                                                              \
    {                                                                                              \
        return cf_mpi_route(&(struct cf_mpi_call){#NAME, pass_##NAME, CF_MPI_SCATTER, comm,        \
                                                  UNEVEN(sendbuf, sendcounts, displs, sendtype),   \
                                                  EVEN(recvbuf, recvcount, recvtype), root,        \
                                                  MPI_OP_NULL});                                   \
    }

#define DEFINE_GATHERV(NAME, COUNT, DISPLACEMENT)                                                  \
    static int pass_##NAME(const struct cf_mpi_call *call, const void *send, void *recv)           \
    {                                                                                              \
        return P##NAME(send, (COUNT)call->send.count, call->send.type, recv, call->recv.counts,    \
                       call->recv.displacements, call->recv.type, call->root, call->comm);         \
    }                                                                                              \
    int NAME(const void *sendbuf, COUNT sendcount, MPI_Datatype sendtype, void *recvbuf,           \
             const COUNT recvcounts[], const DISPLACEMENT displs[], MPI_Datatype recvtype,         \
             int root, MPI_Comm comm)                                                              \
    {                                                                                              \
        return cf_mpi_route(&(struct cf_mpi_call){                                                 \
            #NAME, pass_##NAME, CF_MPI_GATHER, comm, EVEN(sendbuf, sendcount, sendtype),           \
            UNEVEN(recvbuf, recvcounts, displs, recvtype), root, MPI_OP_NULL});                    \
    }

DEFINE_ALLREDUCE(MPI_Allreduce, int)
DEFINE_EVEN(MPI_Scatter, CF_MPI_SCATTER, int)
DEFINE_EVEN(MPI_Gather, CF_MPI_GATHER, int)
DEFINE_SCATTERV(MPI_Scatterv, int, int)
DEFINE_GATHERV(MPI_Gatherv, int, int)

#if MPI_VERSION >= 4
DEFINE_ALLREDUCE(MPI_Allreduce_c, MPI_Count)
DEFINE_EVEN(MPI_Scatter_c, CF_MPI_SCATTER, MPI_Count)
DEFINE_EVEN(MPI_Gather_c, CF_MPI_GATHER, MPI_Count)
DEFINE_SCATTERV(MPI_Scatterv_c, MPI_Count, MPI_Aint)
DEFINE_GATHERV(MPI_Gatherv_c, MPI_Count, MPI_Aint)
#endif

int MPI_Comm_free(MPI_Comm *comm)
{
    return cf_mpi_comm_end(comm, PMPI_Comm_free);
}

int MPI_Comm_disconnect(MPI_Comm *comm)
{
    return cf_mpi_comm_end(comm, PMPI_Comm_disconnect);
}

/* A call from within PMPI_Finalize may be the one that other ranks make before theirs. */
int MPI_Finalize(void)
{
    int code = PMPI_Finalize();

    cf_mpi_links_close();
    cf_mpi_report_counts();
    return code;
}
