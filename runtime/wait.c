#include "runtime/wait.h"

#include <sched.h>
#include <time.h>

enum {
    YIELD_FOR_NS = 2000000,
    SLICE_NS = 1000000,
    SHY_FOR = 1000,
    SLEEP_NS = 100000,
    POLL_MS = 100,
    POLL_WITH_PROGRESS_MS = 1,
    /* More than an idle MPI takes to poll, and less than it takes to copy a few pieces. */
    WORK_NS = 10000,
    AWAKE_AFTER_WORK_NS = 1000000
};

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * CF_SECOND + (uint64_t)now.tv_nsec;
}

static uint64_t elapsed_since(uint64_t start)
{
    return read_clock(CLOCK_MONOTONIC) - start;
}

uint64_t cf_wait_elapsed(const struct cf_wait *wait)
{
    return elapsed_since(wait->start);
}

static void make_progress(const struct cf_wait *wait)
{
    if (wait->patience->progress)
        wait->patience->progress(wait->patience->context);
}

/* MPI does not tell whether a poll found work, but the processor time that it took does. */
bool cf_wait_make_progress(const struct cf_wait *wait, uint64_t awake_ns)
{
    static _Thread_local uint64_t last_work;
    bool is_early = cf_wait_elapsed(wait) < awake_ns;
    uint64_t used;

    if (is_early || !wait->patience->progress) {
        make_progress(wait);
        return is_early;
    }
    used = read_clock(CLOCK_THREAD_CPUTIME_ID);
    make_progress(wait);
    if (read_clock(CLOCK_THREAD_CPUTIME_ID) - used < WORK_NS)
        return elapsed_since(last_work) < AWAKE_AFTER_WORK_NS;
    last_work = elapsed_since(0);
    return true;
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
    if (cf_wait_make_progress(wait, YIELD_FOR_NS))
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
        make_progress(wait);
        if (poll(fds, count, wait->patience->progress ? POLL_WITH_PROGRESS_MS : POLL_MS) > 0)
            return true;
    }
    return false;
}
