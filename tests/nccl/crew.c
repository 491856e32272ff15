#include "tests/nccl/crew.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SKIPPED = 77,
    PAUSE_US = 50000,
    POLL_US = 1000,
    POLLS = 60000
};

struct member crew[RANKS];
bool on_stand_in;

static PFN_cuLaunchHostFunc_v10000 launch_host_function;
static PFN_cuStreamQuery_v2000 query_stream;

void crew_expect(ncclResult_t result, ncclResult_t wanted, const char *text, const char *file,
                 int line)
{
    if (result != wanted || !strstr(ncclGetLastError(NULL), text))
        cf_die("%s:%d: wanted %d \"%s\", got %d \"%s\"", file, line, wanted, text, result,
               ncclGetLastError(NULL));
}

ncclConfig_t crew_config(int blocking)
{
    return (ncclConfig_t){sizeof(ncclConfig_t), NCCL_API_MAGIC, 22809, blocking};
}

void crew_join(ncclComm_t comms[RANKS])
{
    ncclUniqueId id;

    OK(ncclGetUniqueId(&id));
    OK(ncclGroupStart());
    EACH_RANK (r)
        OK(ncclCommInitRank(&comms[r], RANKS, id, r));
    OK(ncclGroupEnd());
}

void crew_reset_buffers(void)
{
    EACH_RANK (r) {
        for (size_t i = 0; i < ROOM; i++) {
            crew[r].send[i] = input(r, i);
            crew[r].recv[i] = UNTOUCHED;
        }
    }
}

void crew_finish(void)
{
    EACH_RANK (r)
        CF_CUDA(cf_cuda.finish(crew[r].stream));
}

void crew_try(const ncclComm_t *comms, int count)
{
    int32_t offsets = count * (input(count - 1, 0) - input(0, 0)) / 2;

    crew_reset_buffers();
    for (int r = 0; r < count; r++)
        OK(ncclAllReduce(crew[r].send, crew[r].recv, COUNT, ncclInt32, ncclSum, comms[r],
                         crew[r].stream));
    crew_finish();
    for (int r = 0; r < count; r++) {
        OK(crew_async_error(comms[r]));
        VALUES(crew[r].recv, COUNT, count * input(0, i) + offsets);
    }
}

ncclResult_t crew_async_error(ncclComm_t comm)
{
    ncclResult_t error = ncclInternalError;

    OK(ncclCommGetAsyncError(comm, &error));
    return error;
}

ncclResult_t crew_await_change(ncclComm_t comm, ncclResult_t state)
{
    for (int i = 0; i < POLLS && crew_async_error(comm) == state; i++)
        usleep(POLL_US);
    return crew_async_error(comm);
}

void crew_pause(void)
{
    usleep(PAUSE_US);
}

static void pause_stream(void *unused)
{
    (void)unused;
    crew_pause();
}

void crew_later(CUstream stream, void (*function)(void *), void *argument)
{
    CF_CUDA(launch_host_function(stream, pause_stream, crew));
    CF_CUDA(launch_host_function(stream, function, argument));
}

bool crew_is_busy(CUstream stream)
{
    return query_stream(stream) == CUDA_ERROR_NOT_READY;
}

pthread_t crew_start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static void open_gpu(void)
{
    CUcontext context;

    CF_CUDA(cf_cuda.retain_context(&context, 0));
    CF_CUDA(cf_cuda.set_context(context));
    cf_cuda_load("cuLaunchHostFunc", (void *)&launch_host_function);
    cf_cuda_load("cuStreamQuery", (void *)&query_stream);
    EACH_RANK (r) {
        CF_CUDA(cf_cuda.new_stream(&crew[r].stream, CU_STREAM_NON_BLOCKING));
        CF_CUDA(cf_cuda.new_stream(&crew[r].other_stream, CU_STREAM_NON_BLOCKING));
        CF_CUDA(cf_cuda.alloc_pinned((void **)&crew[r].send, sizeof(int32_t[2][ROOM]), 0));
        crew[r].recv = crew[r].send + ROOM;
    }
}

static void run(const struct scenario *scenario)
{
    ncclComm_t comms[RANKS] = {0};

    printf("%s\n", scenario->name);
    fflush(stdout);
    crew_reset_buffers();
    if (scenario->flags & JOINED)
        crew_join(comms);
    EACH_RANK (r)
        crew[r].comm = comms[r];
    scenario->run();
    ALL(ncclCommAbort(m->comm));
}

static bool is_wanted(const struct scenario *scenario, char **names)
{
    if (scenario->flags & (on_stand_in ? NEEDS_GPU : NEEDS_STAND_IN))
        return false;
    for (char **name = names; *name; name++)
        if (strcmp(*name, scenario->name) == 0)
            return true;
    return !*names;
}

int main(int argc, char **argv)
{
    static const struct scenario *const lists[] = {value_scenarios, group_scenarios, life_scenarios,
                                                   fault_scenarios, NULL};
    int count = 0;

    on_stand_in = argc > 2 && strcmp(argv[1], "--stand-in") == 0;
    if (on_stand_in) {
        setenv("COLLFORGE_LIBCUDA", argv[2], 1);
        setenv("COLLFORGE_PEER_ACCESS", "off", 1);
    }
    setenv("COLLFORGE_LOG", "error", 0);
    setenv("COLLFORGE_TIMEOUT", crew_timeout(), 1);
    setenv("COLLFORGE_MAX_BLOCKS", "2", 1);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
    if (cf_cuda_open() == 0) {
        printf("SKIPPED: %s\n", cf_failure());
        return on_stand_in ? EXIT_FAILURE : SKIPPED;
    }
    open_gpu();
    for (const struct scenario *const *list = lists; *list; list++) {
        for (const struct scenario *scenario = *list; scenario->name; scenario++) {
            if (is_wanted(scenario, argv + (on_stand_in ? 3 : 1))) {
                run(scenario);
                count++;
            }
        }
    }
    return count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
