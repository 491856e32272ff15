/*
 * Three processes on the stand-in driver, each a pretend node. One is killed, and the others go on
 * without it.
 *
 * usage: nccl_nodes LIBCUDA
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/nccl/crew.h"

#define WORKS(call) CHECK((call) == ncclSuccess)

static ncclResult_t await_error(ncclComm_t comm)
{
    ncclResult_t error = ncclSuccess;

    while (error == ncclSuccess && usleep(1000) == 0)
        WORKS(ncclCommGetAsyncError(comm, &error));
    return error;
}

/* TCP sockets of this process that only hold a port. */
static int reserved_ports(void)
{
    int count = 0;

    for (int fd = 0; fd < FD_SETSIZE; fd++) {
        struct tcp_info info;

        count += getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
                 info.tcpi_state == TCP_CLOSE;
    }
    return count;
}

static void run(ncclUniqueId id, int rank)
{
    static const char *const nodes[RANKS] = {"first-node", "second-node", "third-node"};
    int32_t send[RANKS] = {input(rank, 0), input(rank, 1), input(rank, 2)};
    int32_t recv[RANKS];
    ncclComm_t comm;
    ncclComm_t rest;

    setenv("COLLFORGE_HOST_ID", nodes[rank], 1);
    WORKS(ncclCommInitRank(&comm, RANKS, id, rank));
    CHECK(cf_cuda_open() > 0);
    /* The shrink may come hours later. */
    CHECK(reserved_ports() == 1);
    /* Whichever rank asks, an id for growing leads to the node on which rank 0 will listen. */
    WORKS(ncclCommGetUniqueId(comm, &id));
    CHECK(memmem(&id, sizeof id, nodes[0], strlen(nodes[0])));
    WORKS(ncclAlltoAll(send, recv, 1, ncclInt32, comm, NULL));
    CF_CUDA(cf_cuda.finish(NULL));
    VALUES(recv, RANKS, input((int)i, (size_t)rank));

    /* Once rank 0 has come through this call, all have come through the last. */
    ncclAllReduce(send, recv, 1, ncclInt32, ncclSum, comm, NULL);
    CF_CUDA(cf_cuda.finish(NULL));
    if (rank == 0)
        raise(SIGKILL);
    ncclAllReduce(send, recv, 1, ncclInt32, ncclSum, comm, NULL);
    CHECK(await_error(comm) == ncclRemoteError);

    WORKS(ncclCommShrink(comm, &(int){0}, 1, &rest, NULL, NCCL_SHRINK_ABORT));
    WORKS(ncclCommDestroy(comm));
    WORKS(ncclAllReduce(send, recv, RANKS, ncclInt32, ncclSum, rest, NULL));
    WORKS(ncclCommDestroy(rest));
    CHECK(reserved_ports() == 0);
    VALUES(recv, RANKS, input(1, i) + input(2, i));
}

int main(int argc, char **argv)
{
    pid_t ranks[RANKS];
    ncclUniqueId id;
    int status;

    CHECK(argc == 2);
    setenv("COLLFORGE_LIBCUDA", argv[1], 1);
    setenv("COLLFORGE_TRANSPORT", "tcp", 1);
    setenv("COLLFORGE_TIMEOUT", "60", 1);
    WORKS(ncclGetUniqueId(&id));
    EACH_RANK (r) {
        ranks[r] = fork();
        CHECK(ranks[r] >= 0);
        if (ranks[r] == 0) {
            run(id, r);
            return EXIT_SUCCESS;
        }
    }
    EACH_RANK (r)
        CHECK(waitpid(ranks[r], &status, 0) == ranks[r] && status == (r == 0 ? SIGKILL : 0));
    return EXIT_SUCCESS;
}
