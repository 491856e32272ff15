#include "tools/kit/team.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <collforge.h>

struct cf_board {
    pthread_barrier_t barrier;
    atomic_bool has_died;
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

static void reduce_over_job(const struct cf_member *member, void *data, size_t count,
                            cf_dtype dtype)
{
    if (cf_allreduce(member->job, data, data, count, dtype, CF_MAX, CF_MEMORY_HOST, NULL) != CF_OK)
        cf_die("%s", cf_comm_error(member->job));
}

void cf_team_barrier(const struct cf_member *member)
{
    if (member->job)
        reduce_over_job(member, &(char){0}, 1, CF_U8);
    else
        pthread_barrier_wait(&member->board->barrier);
}

void cf_team_broadcast(const struct cf_member *member, void *data, size_t size)
{
    if (member->job) {
        if (member->rank != 0)
            memset(data, 0, size);
        reduce_over_job(member, data, size, CF_U8);
        return;
    }
    if (member->rank == 0)
        memcpy(member->board->message, data, size);
    cf_team_barrier(member);
    memcpy(data, member->board->message, size);
    cf_team_barrier(member);
}

double cf_team_max(const struct cf_member *member, double value)
{
    if (member->job) {
        reduce_over_job(member, &value, 1, CF_F64);
        return value;
    }
    member->board->values[member->rank] = value;
    cf_team_barrier(member);
    for (int rank = 0; rank < member->ranks; rank++)
        if (member->board->values[rank] > value)
            value = member->board->values[rank];
    cf_team_barrier(member);
    return value;
}

void cf_team_die(const struct cf_member *member, const char *message)
{
    if (member->job || !atomic_exchange(&member->board->has_died, true))
        cf_die("%s", message);
    cf_sleep(10); /* the first one's exit ends this rank too, and must not be overtaken */
    _Exit(1);
}

static void learn_nodes(const struct cf_member *member, const cf_comm *comm)
{
    for (int rank = 0; rank < member->ranks; rank++) {
        int node = cf_comm_node(comm, rank);

        if (member->placed && node != member->nodes[rank])
            cf_die("rank %d was put on node %d, but the communicator has it on node %d", rank,
                   member->nodes[rank], node);
        member->nodes[rank] = node;
    }
}

cf_status cf_team_join(const struct cf_member *member, const cf_comm_config *config, cf_comm **comm)
{
    cf_comm_config own = config ? *config : (cf_comm_config)CF_COMM_CONFIG_INIT;
    cf_unique_id id = {{0}};
    char host_id[32];
    cf_status status;

    snprintf(host_id, sizeof host_id, "node%d", member->nodes[member->rank]);
    if (member->placed)
        own.host_id = host_id;
    if (member->rank == 0 && cf_unique_id_create(&id) != CF_OK)
        cf_die("%s", cf_last_error());
    cf_team_broadcast(member, &id, sizeof id);
    status = cf_comm_init(&id, member->rank, member->ranks, &own, comm);
    if (status == CF_OK)
        learn_nodes(member, *comm);
    return status;
}

int cf_team_run_job(const cf_comm_config *config, cf_team_body body, void *context)
{
    struct cf_member member = {0};
    int status;

    if (cf_comm_init_env(config, &member.job) != CF_OK)
        cf_die("%s", cf_last_error());
    member.rank = cf_comm_rank(member.job);
    member.ranks = cf_comm_size(member.job);
    member.nodes = cf_allocate((size_t)member.ranks * sizeof *member.nodes);
    learn_nodes(&member, member.job);
    status = body(&member, context);
    free(member.nodes);
    if (cf_comm_destroy(member.job) != CF_OK)
        cf_die("%s", cf_last_error());
    return status;
}

static void *run_rank(void *argument)
{
    const struct runner *runner = argument;
    struct cf_member member = runner->member;
    int nodes[CF_TEAM_MAX];
    int status;

    member.nodes = memcpy(nodes, member.nodes, sizeof nodes);
    status = runner->body(&member, runner->context);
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

static void number_by_lowest_rank(int ranks, const int *labels, int *nodes)
{
    for (int rank = 0, seen = 0; rank < ranks; rank++) {
        int lowest = 0;

        while (labels[lowest] != labels[rank])
            lowest++;
        nodes[rank] = lowest == rank ? seen++ : nodes[lowest];
    }
}

int cf_team_run_placed(int ranks, bool threads, const int *nodes, cf_team_body body, void *context)
{
    struct cf_board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int processes = threads ? 1 : ranks;
    int numbered[CF_TEAM_MAX] = {0};
    struct cf_member member = {
        .ranks = ranks, .threads = threads, .nodes = numbered, .placed = nodes, .board = board};
    pid_t children[CF_TEAM_MAX];
    pthread_barrierattr_t shared;
    int status;

    if (board == MAP_FAILED)
        cf_die("cannot share memory between the ranks: %s", strerror(errno));
    if (ranks < 1 || ranks > CF_TEAM_MAX)
        cf_die("a team has 1 to %d ranks, not %d", CF_TEAM_MAX, ranks);
    if (nodes)
        number_by_lowest_rank(ranks, nodes, numbered);
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->barrier, &shared, (unsigned)ranks);
    /* If the program's parent ignores it, ranks leave no status. */
    signal(SIGCHLD, SIG_DFL);
    fflush(NULL);
    for (; member.rank < processes; member.rank++)
        children[member.rank] = start_process((struct runner){member, body, context});
    status = reap(children, processes);
    munmap(board, sizeof *board);
    return status;
}

int cf_team_run(int ranks, bool threads, cf_team_body body, void *context)
{
    return cf_team_run_placed(ranks, threads, NULL, body, context);
}
