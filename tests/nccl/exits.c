/*
 * The ways for a process to end, on the stand-in driver. None may wait for a peer or harm one that
 * is finishing. No wait has a timeout to speak of, so one that stalls the exit fails the test.
 *
 * usage: nccl_exits LIBCUDA
 */
#include <dirent.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/nccl/crew.h"

#define WORKS(call) CHECK((call) == ncclSuccess)

enum {
    LENGTH = 1 << 18
};

static ncclComm_t comm;
static int32_t data[LENGTH];

static void call_and_check(int rank)
{
    for (size_t i = 0; i < LENGTH; i++)
        data[i] = input(rank, i);
    WORKS(ncclBcast(data, LENGTH, ncclInt32, 0, comm, NULL));
    CF_CUDA(cf_cuda.finish(NULL));
    VALUES(data, LENGTH, input(0, i));
}

static void without_destroy(int rank)
{
    call_and_check(rank);
    if (rank == 0) {
        WORKS(ncclSend(data, LENGTH, ncclInt32, 2, comm, NULL));
    } else if (rank == 2) {
        data[LENGTH - 1] = UNTOUCHED;
        WORKS(ncclRecv(data, LENGTH, ncclInt32, 0, comm, NULL));
    }
    CF_CUDA(cf_cuda.finish(NULL));
    VALUES(data, LENGTH, input(0, i));
}

/* Rank 1 stays until it has seen rank 0 go. */
static void with_a_call_under_way(int rank)
{
    ncclResult_t error = ncclSuccess;

    if (rank != 1) {
        ncclRecv(data, 1, ncclInt32, 1, comm, NULL);
        return;
    }
    ncclRecv(data, 1, ncclInt32, 0, comm, NULL);
    while (error == ncclSuccess && usleep(1000) == 0)
        WORKS(ncclCommGetAsyncError(comm, &error));
    CHECK(error == ncclRemoteError);
}

static void destroy(void)
{
    if (ncclCommDestroy(comm) != ncclSuccess)
        _exit(EXIT_FAILURE);
}

static void destroying_in_an_exit_handler(int rank)
{
    call_and_check(rank);
    CHECK(atexit(destroy) == 0);
}

static int count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;

    CHECK(tasks);
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static int threads_at_first;

/* The kernel lists a thread for a moment after it was joined. */
static void with_no_thread_left(int rank)
{
    call_and_check(rank);
    destroy();
    for (int i = 0; i < 30000 && count_threads() > threads_at_first; i++)
        usleep(1000);
    CHECK(count_threads() <= threads_at_first);
}

static void play(void (*ending)(int rank))
{
    pid_t ranks[RANKS];
    ncclUniqueId id;
    int status;

    WORKS(ncclGetUniqueId(&id));
    EACH_RANK (r) {
        ranks[r] = fork();
        CHECK(ranks[r] >= 0);
        if (ranks[r] > 0)
            continue;
        setenv("COLLFORGE_HOST_ID", r == 2 ? "b" : "a", 1);
        threads_at_first = count_threads();
        WORKS(ncclCommInitRank(&comm, RANKS, id, r));
        CHECK(cf_cuda_open() > 0 && count_threads() > threads_at_first);
        ending(r);
        exit(EXIT_SUCCESS);
    }
    EACH_RANK (r)
        CHECK(waitpid(ranks[r], &status, 0) == ranks[r] && status == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    setenv("COLLFORGE_LIBCUDA", argv[1], 1);
    setenv("COLLFORGE_TRANSPORT", "tcp", 1);
    setenv("COLLFORGE_TIMEOUT", "9999", 1);
    play(without_destroy);
    play(with_a_call_under_way);
    play(destroying_in_an_exit_handler);
    play(with_no_thread_left);
    return EXIT_SUCCESS;
}
