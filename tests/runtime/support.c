#include "tests/runtime/support.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fatbin.h"

/* The real ops' host code, with images that the tests control. Gather counts as skipped. */
extern const cf_op cf_op_allreduce, cf_op_gather, cf_op_scatter;
cf_image cf_image_allreduce;
cf_image cf_image_scatter;
cf_image cf_image_gather = {.skip_reason = "it needs CC 9.0"};
const cf_op *const cf_builtin_ops[] = {&cf_op_scatter, &cf_op_allreduce, &cf_op_gather, NULL};

void set_image(const struct cf_target *targets, size_t count)
{
    static uint32_t words[4 + 16 * 4];

    memset(words, 0, sizeof words);
    words[0] = CF_FATBIN_MAGIC;
    words[1] = 16 << 16 | 1;
    words[2] = 64 * (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        uint32_t *entry = &words[4 + 16 * i];

        entry[0] = targets[i].kind == CF_TARGET_PTX ? 1 : 2;
        entry[1] = 64;
        entry[7] = targets[i].cc;
    }
    cf_image_allreduce = (cf_image){.begin = (unsigned char *)words,
                                    .end = (unsigned char *)&words[4 + 16 * count],
                                    .cuda_version = 13000,
                                    .min_cc = 70};
    cf_image_scatter = cf_image_allreduce;
}

const char *pretend_nodes;

int reset_world(void **state)
{
    (void)state;
    pretend_nodes = NULL;
    set_image((struct cf_target[]){{CF_TARGET_CUBIN, 80, 0}, {CF_TARGET_CUBIN, 90, 0}}, 2);
    fake_cuda = (struct fake_cuda){.cc = 90, .version = 13000, .gpus = 1, .multiprocessors = 32};
    setenv("COLLFORGE_LIBCUDA", FAKE_CUDA_PATH, 1);
    setenv("COLLFORGE_TIMEOUT", "30", 1);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
    unsetenv("COLLFORGE_PEER_ACCESS");
    unsetenv("COLLFORGE_OVERLAP");
    unsetenv("COLLFORGE_MAX_BLOCKS");
    unsetenv("COLLFORGE_SWITCH_POINTS");
    return 0;
}

struct task {
    pthread_t thread;
    int index;
    cf_status (*body)(int index, void *context);
    void *context;
    struct outcome *outcome;
};

static void *run_task(void *argument)
{
    struct task *task = argument;

    task->outcome->status = task->body(task->index, task->context);
    snprintf(task->outcome->message, CF_MESSAGE_MAX, "%s", cf_last_error());
    return NULL;
}

void run_threads(int count, cf_status (*body)(int index, void *context), void *context,
                 struct outcome *outcomes)
{
    struct task tasks[CF_MAX_RANKS];

    for (int i = 0; i < count; i++) {
        tasks[i] =
            (struct task){.index = i, .body = body, .context = context, .outcome = &outcomes[i]};
        assert_int_equal(pthread_create(&tasks[i].thread, NULL, run_task, &tasks[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(tasks[i].thread, NULL);
}

struct meeting {
    cf_unique_id id;
    int ranks;
    cf_comm **comms;
};

static cf_status join(int rank, void *context)
{
    struct meeting *meeting = context;
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    char node[2] = "";

    if (pretend_nodes)
        node[0] = pretend_nodes[rank];
    config.host_id = node;
    return cf_comm_init(&meeting->id, rank, meeting->ranks, &config, &meeting->comms[rank]);
}

void join_all(int ranks, cf_comm **comms, struct outcome *outcomes)
{
    struct meeting meeting = {.ranks = ranks, .comms = comms};

    assert_int_equal(cf_unique_id_create(&meeting.id), CF_OK);
    run_threads(ranks, join, &meeting, outcomes);
}

void join_all_well(int ranks, cf_comm **comms)
{
    struct outcome outcomes[CF_MAX_RANKS];

    join_all(ranks, comms, outcomes);
    expect_all(outcomes, ranks, CF_OK, "");
}

void destroy_all(int ranks, cf_comm **comms)
{
    for (int rank = 0; rank < ranks; rank++)
        cf_comm_destroy(comms[rank]);
    assert_int_equal(fake_cuda.live, 0);
}

void expect_text(const char *message, const char *text)
{
    if (!strstr(message, text))
        fail_msg("\"%s\" lacks \"%s\"", message, text);
}

void expect_all(const struct outcome *outcomes, int count, cf_status status, const char *text)
{
    for (int i = 0; i < count; i++) {
        if (outcomes[i].status != status)
            fail_msg("%d: %s: %s", i, cf_status_string(outcomes[i].status), outcomes[i].message);
        expect_text(outcomes[i].message, text);
    }
}

int open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    if (!folder)
        abort();
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}
