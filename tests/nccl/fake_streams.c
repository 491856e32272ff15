/*
 * Streams and events for the stand-in driver, which by itself has one queue for each thread. Here
 * each stream is a queue that a thread of its own works off, so one thread can drive several ranks.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/runtime/fake_cuda.h"
#include "tests/runtime/fake_relay.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

enum {
    NOT_READY = 600,
    DEPTH = 32, /* as in the real driver, a launch blocks once its queue is full */
    GPUS = 8
};

/* An event, too. */
struct mark {
    struct stream *stream;
    uint64_t tasks;
};

struct task {
    void (*run)(void *argument);
    void *argument; /* NULL for the union */
    union {
        struct mark mark;
        struct {
            cf_relay_launch launch;
            unsigned blocks;
        } relay;
        cf_deposit deposit;
    } own;
};

struct stream {
    struct stream *next; /* none is freed, as events outlive them */
    struct task *tasks[DEPTH];
    uint64_t queued;
    uint64_t done;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t advanced = PTHREAD_COND_INITIALIZER;
static struct stream defaults[GPUS];
static struct stream *streams;

int cuCtxGetDevice(int *device);
int cuModuleGetFunction(uintptr_t *kernel, uintptr_t module, const char *name);

static void *need(void *pointer)
{
    if (!pointer)
        abort();
    return pointer;
}

static struct stream *resolve(struct stream *stream)
{
    int device = 0;

    if (stream)
        return stream;
    cuCtxGetDevice(&device);
    return &defaults[device];
}

static void *work_off(void *argument)
{
    struct stream *stream = argument;

    pthread_mutex_lock(&lock);
    while (stream->done < stream->queued) {
        struct task *task = stream->tasks[stream->done % DEPTH];

        pthread_mutex_unlock(&lock);
        task->run(task->argument ? task->argument : &task->own);
        fake_relay_finish();
        free(task);
        pthread_mutex_lock(&lock);
        stream->done++;
        pthread_cond_broadcast(&advanced);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static int enqueue(struct stream *stream, struct task task)
{
    pthread_t thread;

    stream = resolve(stream);
    pthread_mutex_lock(&lock);
    while (stream->queued - stream->done == DEPTH)
        pthread_cond_wait(&advanced, &lock);
    stream->tasks[stream->queued % DEPTH] = memcpy(need(malloc(sizeof task)), &task, sizeof task);
    if (stream->queued++ == stream->done &&
        (pthread_create(&thread, NULL, work_off, stream) != 0 || pthread_detach(thread) != 0))
        abort();
    pthread_mutex_unlock(&lock);
    return 0;
}

static void await_mark(void *argument)
{
    const struct mark *mark = argument;

    pthread_mutex_lock(&lock);
    while (mark->stream && mark->stream->done < mark->tasks)
        pthread_cond_wait(&advanced, &lock);
    pthread_mutex_unlock(&lock);
}

static void run_relay(void *argument)
{
    __typeof__(((struct task *)NULL)->own.relay) *relay = argument;

    fake_relay_launch(&relay->launch, relay->blocks);
}

static void run_deposit(void *argument)
{
    fake_relay_deposit(argument);
}

static bool is_kernel(uintptr_t kernel, const char *name)
{
    uintptr_t named = 0;

    return cuModuleGetFunction(&named, 1, name) == 0 && named == kernel;
}

int cuLaunchKernel(uintptr_t kernel, unsigned x, unsigned y, unsigned z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned shared, struct stream *stream,
                   void **parameters, void **extra)
{
    void *found = need(dlsym(RTLD_NEXT, "cuLaunchKernel"));
    __typeof__(cuLaunchKernel) *plain;

    if (is_kernel(kernel, "_relay"))
        return enqueue(
            stream, (struct task){run_relay, .own.relay = {*(cf_relay_launch *)parameters[0], x}});
    if (is_kernel(kernel, "_deposit"))
        return enqueue(stream,
                       (struct task){run_deposit, .own.deposit = *(cf_deposit *)parameters[0]});
    memcpy((void *)&plain, (const void *)&found, sizeof found);
    return plain(kernel, x, y, z, threads, threads_y, threads_z, shared, stream, parameters, extra);
}

int cuLaunchHostFunc(struct stream *stream, void (*function)(void *), void *argument)
{
    return enqueue(stream, (struct task){.run = function, .argument = argument});
}

int cuEventCreate(struct mark **event, unsigned flags)
{
    fake_cuda.live++;
    *event = need(calloc(1, sizeof **event));
    return 0;
}

int cuEventDestroy_v2(struct mark *event)
{
    fake_cuda.live--;
    free(event);
    return 0;
}

int cuEventRecord(struct mark *event, struct stream *stream)
{
    stream = resolve(stream);
    pthread_mutex_lock(&lock);
    *event = (struct mark){stream, stream->queued};
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuEventQuery(const struct mark *event)
{
    bool waits;

    pthread_mutex_lock(&lock);
    waits = event->stream && event->stream->done < event->tasks;
    pthread_mutex_unlock(&lock);
    return waits ? NOT_READY : 0;
}

int cuStreamCreate(struct stream **stream, unsigned flags)
{
    fake_cuda.live++;
    *stream = need(calloc(1, sizeof **stream));
    pthread_mutex_lock(&lock);
    (*stream)->next = streams;
    streams = *stream;
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuStreamWaitEvent(struct stream *stream, const struct mark *event, unsigned flags)
{
    return enqueue(stream, (struct task){await_mark, .own.mark = *event});
}

int cuStreamQuery(struct stream *stream)
{
    struct mark mark;

    cuEventRecord(&mark, stream);
    return cuEventQuery(&mark);
}

int cuStreamSynchronize(struct stream *stream)
{
    struct mark mark;

    cuEventRecord(&mark, stream);
    await_mark(&mark);
    return 0;
}

/* NOLINTEND(misc-unused-parameters) */
