#include "runtime/wait.h"

#include <sched.h>
#include <time.h>

enum {
    YIELD_FOR_NS = 2000000,
    SLICE_NS = 1000000,
    SHY_FOR = 1000,
    SLEEP_NS = 100000,
    POLL_MS = 100,
    POLL_WITH_PROGRESS_MS = 1
};

static uint64_t elapsed_since(uint64_t start)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * CF_SECOND + (uint64_t)now.tv_nsec - start;
}

uint64_t cf_wait_elapsed(const struct cf_wait *wait)
{
    return elapsed_since(wait->start);
}

void cf_wait_make_progress(const struct cf_wait *wait)
{
    if (wait->patience->progress)
        wait->patience->progress(wait->patience->context);
}

struct cf_wait cf_wait_begin(const struct cf_patience *patience)
{
    return (struct cf_wait){patience, elapsed_since(0), patience->timeout_ns};
}

uint64_t cf_wait_left(const struct cf_wait *wait)
{
    uint64_t elapsed = elapsed_since(wait->start);

    if (wait->patience->cancel && __atomic_load_n(wait->patience->cancel, __ATOMIC_RELAXED))
        return 0;
    return elapsed < wait->limit ? wait->limit - elapsed : 0;
}

void cf_wait_extend(struct cf_wait *wait, uint64_t ns)
{
    wait->limit = ns < UINT64_MAX - wait->limit ? wait->limit + ns : UINT64_MAX;
}

void cf_wait_shorten(struct cf_wait *wait, uint64_t ns)
{
    uint64_t left = cf_wait_left(wait);

    if (ns < left)
        wait->limit -= left - ns;
}

bool cf_wait_pause(const struct cf_wait *wait)
{
    cf_wait_make_progress(wait);
    if (elapsed_since(wait->start) < YIELD_FOR_NS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
    return cf_wait_left(wait) > 0;
}

bool cf_wait_yield(const struct cf_wait *wait, unsigned *shy)
{
    uint64_t before;

    if (*shy > 0) {
        --*shy;
        return false;
    }
    before = cf_wait_elapsed(wait);
    sched_yield();
    if (cf_wait_elapsed(wait) - before > SLICE_NS)
        *shy = SHY_FOR;
    return true;
}

bool cf_wait_poll(const struct cf_wait *wait, struct pollfd *fds, nfds_t count)
{
    while (cf_wait_left(wait) > 0) {
        cf_wait_make_progress(wait);
        if (poll(fds, count, wait->patience->progress ? POLL_WITH_PROGRESS_MS : POLL_MS) > 0)
            return true;
    }
    return false;
}
