#include "tools/kit/team.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tools/kit/failure.h"

struct cf_board {
    pthread_barrier_t barrier;
    double values[CF_TEAM_MAX];
    char message[CF_TEAM_MESSAGE_MAX];
};

struct runner {
    struct cf_member member;
    cf_team_body body;
    void *context;
};

double cf_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void cf_sleep(double seconds)
{
    time_t whole = (time_t)seconds;

    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

void cf_team_barrier(const struct cf_member *member)
{
    pthread_barrier_wait(&member->board->barrier);
}

void cf_team_broadcast(const struct cf_member *member, void *data, size_t size)
{
    if (member->rank == 0)
        memcpy(member->board->message, data, size);
    cf_team_barrier(member);
    memcpy(data, member->board->message, size);
    cf_team_barrier(member);
}

double cf_team_max(const struct cf_member *member, double value)
{
    member->board->values[member->rank] = value;
    cf_team_barrier(member);
    for (int rank = 0; rank < member->ranks; rank++)
        if (member->board->values[rank] > value)
            value = member->board->values[rank];
    cf_team_barrier(member);
    return value;
}

cf_status cf_team_join(const struct cf_member *member, const cf_comm_config *config, cf_comm **comm)
{
    cf_unique_id id = {{0}};

    if (member->rank == 0 && cf_unique_id_create(&id) != CF_OK)
        cf_die("cannot make a unique id");
    cf_team_broadcast(member, &id, sizeof id);
    return cf_comm_init(&id, member->rank, member->ranks, config, comm);
}

static void *run_rank(void *argument)
{
    struct runner *runner = argument;
    int status = runner->body(&runner->member, runner->context);

    fflush(stdout);
    if (status != 0)
        _Exit(status);
    return NULL;
}

static void run_threads(struct runner runner)
{
    struct runner runners[CF_TEAM_MAX];
    pthread_t threads[CF_TEAM_MAX];

    /* Each rank's stream needs a hardware queue of its own. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    for (int rank = 0; rank < runner.member.ranks; rank++) {
        runners[rank] = runner;
        runners[rank].member.rank = rank;
        if (pthread_create(&threads[rank], NULL, run_rank, &runners[rank]) != 0)
            cf_die("cannot start a thread for rank %d", rank);
    }
    for (int rank = 0; rank < runner.member.ranks; rank++)
        pthread_join(threads[rank], NULL);
}

static pid_t start_process(struct runner runner)
{
    pid_t child = fork();

    if (child < 0)
        cf_die("cannot start rank %d: %s", runner.member.rank, strerror(errno));
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (runner.member.threads)
        run_threads(runner);
    else
        run_rank(&runner);
    exit(0);
}

static int reap(pid_t *children, int count)
{
    int failure = 0;
    int state;
    pid_t child;

    while ((child = wait(&state)) > 0) {
        bool first_failure = state != 0 && failure == 0;

        if (first_failure && WIFSIGNALED(state))
            fprintf(stderr, "error: a rank died of signal %d\n", WTERMSIG(state));
        if (first_failure)
            failure = WIFEXITED(state) ? WEXITSTATUS(state) : 1;
        for (int i = 0; i < count; i++) {
            if (children[i] == child)
                children[i] = 0;
            if (first_failure && children[i] > 0)
                kill(children[i], SIGKILL);
        }
    }
    return failure;
}

int cf_team_run(int ranks, bool threads, cf_team_body body, void *context)
{
    struct cf_board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int processes = threads ? 1 : ranks;
    pid_t children[CF_TEAM_MAX];
    pthread_barrierattr_t shared;
    int status;

    if (board == MAP_FAILED)
        cf_die("cannot share memory between the ranks: %s", strerror(errno));
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->barrier, &shared, (unsigned)ranks);
    fflush(NULL);
    for (int i = 0; i < processes; i++)
        children[i] = start_process((struct runner){{i, ranks, threads, board}, body, context});
    status = reap(children, processes);
    munmap(board, sizeof *board);
    return status;
}
