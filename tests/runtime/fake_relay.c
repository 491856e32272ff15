#include "tests/runtime/fake_relay.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/reduce/reduce.h"

struct kernel {
    cf_relay_launch launch;
    unsigned blocks; /* 0 for a deposit */
    cf_deposit deposit;
    struct kernel *before; /* in its queue */
    pthread_t thread;
    bool ended;
};

static _Thread_local struct kernel *latest;

static bool take(const cf_relay_queue *queue, uint64_t number, cf_combine *command)
{
    uint32_t words[CF_COMMAND_WORDS];

    for (size_t i = 0; i < CF_COMMAND_WORDS; i++) {
        uint64_t word =
            __atomic_load_n(&queue->command[number % CF_RELAY_DEPTH][i], __ATOMIC_ACQUIRE);

        if (word >> 32 != (uint32_t)number)
            return false;
        words[i] = (uint32_t)word;
    }
    memcpy(command, words, sizeof words);
    return true;
}

static void *untagged(const void *address)
{
    return (void *)((uintptr_t)address & ~FAKE_PINNED_TAG);
}

static void obey(cf_combine command)
{
    command.to = untagged(command.to);
    command.first = untagged(command.first);
    command.own = untagged(command.own);
    if (command.sources > 0)
        cf_reduce_arrays(&command);
    else if (command.count > 0)
        cf_copy(&command);
}

static void serve(cf_relay *relay, unsigned blocks)
{
    unsigned live = (1U << blocks) - 1;

    for (unsigned idle = 0; live && !__atomic_load_n(&relay->stop, __ATOMIC_ACQUIRE); idle++) {
        /* From the last block, which has the latest commands. */
        for (unsigned block = blocks; block-- > 0;) {
            cf_relay_queue *queue = &relay->queue[block];
            cf_combine command;

            while (live >> block & 1 && take(queue, queue->done + 1, &command)) {
                obey(command);
                live &= ~((unsigned)(command.count == 0) << block);
                __atomic_store_n(&queue->done, queue->done + 1, __ATOMIC_RELEASE);
                idle = 0;
            }
        }
        if (idle < 20)
            sched_yield();
        else
            usleep(50);
    }
}

static void forget(struct kernel *kernel)
{
    if (kernel)
        pthread_join(kernel->thread, NULL);
    free(kernel);
}

static void *run(void *argument)
{
    struct kernel *kernel = argument;
    cf_relay *relay = kernel->launch.relay;

    forget(kernel->before);
    if (kernel->blocks == 0) {
        memcpy(untagged(kernel->deposit.to), kernel->deposit.words, kernel->deposit.count * 8);
    } else {
        memcpy(relay->request, kernel->launch.request, sizeof relay->request);
        __atomic_store_n(&relay->doorbell, relay->queue[0].done + 1, __ATOMIC_RELEASE);
        serve(relay, kernel->blocks);
    }
    __atomic_store_n(&kernel->ended, true, __ATOMIC_RELEASE);
    return NULL;
}

static void enqueue(const struct kernel *parameters)
{
    struct kernel *kernel = malloc(sizeof *kernel);

    if (!kernel)
        abort();
    *kernel = *parameters;
    kernel->before = latest;
    if (pthread_create(&kernel->thread, NULL, run, kernel) != 0)
        abort();
    latest = kernel;
}

void fake_relay_launch(const cf_relay_launch *launch, unsigned blocks)
{
    if (blocks < 1 || blocks > CF_RELAY_BLOCKS)
        abort();
    enqueue(&(struct kernel){*launch, .blocks = blocks});
}

void fake_relay_deposit(const cf_deposit *deposit)
{
    enqueue(&(struct kernel){.deposit = *deposit});
}

bool fake_relay_is_busy(void)
{
    if (latest && __atomic_load_n(&latest->ended, __ATOMIC_ACQUIRE))
        fake_relay_finish();
    return latest != NULL;
}

void fake_relay_finish(void)
{
    forget(latest);
    latest = NULL;
}
