#include "tests/bootstrap/ranks.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/bootstrap/socket.h"

enum {
    FDS_PER_THREAD = 8
};

struct runner {
    int index;
    cf_status (*body)(int index, void *context);
    void *context;
    struct rank_result *result;
    pthread_t thread;
    pid_t process;
};

struct job_start {
    const struct job_plan *plan;
    struct cf_settings settings;
    struct cf_id id;
};

int descriptors_open(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    if (!folder)
        return -1;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void *run_body(void *argument)
{
    struct runner *runner = argument;
    cf_status status = runner->body(runner->index, runner->context);

    runner->result->status = status;
    snprintf(runner->result->message, CF_MESSAGE_MAX, "%s", status == CF_OK ? "" : cf_last_error());
    return NULL;
}

static void run_child(struct runner *runner)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    int descriptors = descriptors_open();

    /* cmocka's handlers would carry on with the next test in this process. */
    for (size_t i = 0; i < CF_COUNT_OF(crashes); i++)
        signal(crashes[i], SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_body(runner);
    if (descriptors_open() != descriptors)
        *runner->result = (struct rank_result){CF_ERROR_ABORTED, "the rank leaked a descriptor"};
    _exit(0);
}

static struct rank_result *share_results(int count)
{
    static struct rank_result *results;
    static size_t size;

    if (results)
        munmap(results, size);
    size = (size_t)count * sizeof *results;
    results = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (results == MAP_FAILED)
        abort();
    for (int i = 0; i < count; i++)
        results[i] = (struct rank_result){CF_ERROR_ABORTED, "the rank died"};
    return results;
}

const struct rank_result *ranks_run(int count, enum rank_kind kind,
                                    cf_status (*body)(int index, void *context), void *context)
{
    struct rank_result *results = share_results(count);
    struct runner *runners = calloc((size_t)count, sizeof *runners);
    int descriptors = descriptors_open();

    if (!runners)
        abort();
    if (kind == RANK_THREADS)
        cf_fd_make_room((size_t)count * FDS_PER_THREAD);
    fflush(NULL);
    for (int i = 0; i < count; i++) {
        runners[i] =
            (struct runner){.index = i, .body = body, .context = context, .result = &results[i]};
        if (kind == RANK_THREADS) {
            assert_int_equal(pthread_create(&runners[i].thread, NULL, run_body, &runners[i]), 0);
            continue;
        }
        runners[i].process = fork();
        assert_true(runners[i].process >= 0);
        if (runners[i].process == 0)
            run_child(&runners[i]);
    }
    for (int i = 0; i < count; i++) {
        if (kind == RANK_THREADS)
            pthread_join(runners[i].thread, NULL);
        else
            waitpid(runners[i].process, NULL, 0);
    }
    free(runners);
    assert_int_equal(descriptors_open(), descriptors);
    return results;
}

static cf_status run_rank(int rank, void *context)
{
    const struct job_start *start = context;
    const struct job_plan *plan = start->plan;
    struct cf_settings settings = start->settings;
    struct cf_patience patience = {0};
    struct cf_bootstrap world;
    struct cf_layout layout = {0};
    int node = plan->per_node ? rank / plan->per_node : 0;
    char host[32];
    cf_status status;

    snprintf(host, sizeof host, "node%d", plan->node_of ? plan->node_of(rank) : node);
    settings.host_id = host;
    if (plan->adjust)
        plan->adjust(rank, &settings, plan->context);
    patience.timeout_ns = settings.timeout_ns;
    status = cf_bootstrap_join(&world, &start->id, rank, plan->ranks, &settings, &patience, CF_OK);
    if (status == CF_OK)
        status = cf_layout_make(&layout, &world);
    if (status == CF_OK && plan->body)
        status = plan->body(&(struct cf_job){&world, &layout, &settings}, plan->context);
    cf_layout_free(&layout);
    cf_bootstrap_close(&world);
    return status;
}

const struct rank_result *job_run(const struct job_plan *plan)
{
    struct job_start start = {.plan = plan};

    assert_int_equal(cf_settings_read(CF_SETTINGS_RUNTIME, &start.settings), CF_OK);
    start.settings.ifname = "lo";
    start.settings.timeout_ns = cf_seconds_to_ns(plan->timeout > 0 ? plan->timeout : 60);
    assert_int_equal(cf_id_create(&start.settings, &start.id), CF_OK);
    return ranks_run(plan->ranks, plan->kind, run_rank, &start);
}

void ranks_expect(const struct rank_result *results, int count, cf_status status, const char *text)
{
    for (int i = 0; i < count; i++)
        if (results[i].status != status || (status != CF_OK && !strstr(results[i].message, text)))
            fail_msg("result %d: expected %s with \"%s\", got %s: %s", i, cf_status_string(status),
                     text ? text : "", cf_status_string(results[i].status), results[i].message);
}
