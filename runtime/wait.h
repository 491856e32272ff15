/* Waiting on the host: with a deadline, and calling the user's progress function meanwhile. */
#ifndef CF_RUNTIME_WAIT_H
#define CF_RUNTIME_WAIT_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#define CF_SECOND UINT64_C(1000000000)

struct cf_patience {
    uint64_t timeout_ns;
    void (*progress)(void *context);
    void *context;
    const uint64_t *cancel; /* if set, time is up as soon as that word is not 0 */
};

struct cf_wait {
    const struct cf_patience *patience;
    uint64_t start; /* of CLOCK_MONOTONIC, in nanoseconds */
    uint64_t limit; /* nanoseconds from the start */
};

struct cf_wait cf_wait_begin(const struct cf_patience *patience);

uint64_t cf_wait_elapsed(const struct cf_wait *wait);

/*
 * Calls the user's function, if there is one. False if the caller should now sleep: it has waited
 * for `awake_ns`, and that function has lately had no work that a sleep would hold up.
 */
bool cf_wait_make_progress(const struct cf_wait *wait, uint64_t awake_ns);

/* Nanoseconds left; 0 once time is up. */
uint64_t cf_wait_left(const struct cf_wait *wait);

void cf_wait_extend(struct cf_wait *wait, uint64_t ns);

/* Leaves no more than `ns` from now. */
void cf_wait_shorten(struct cf_wait *wait, uint64_t ns);

/* Pauses between two looks at something: briefly at first, then longer. False once time is up. */
bool cf_wait_pause(const struct cf_wait *wait);

/*
 * Yields, unless that has lately cost a whole time slice: then a busy thread shares the core, and
 * sleeping gets it back sooner. False if the caller should sleep. `shy` starts at 0, and is its
 * own.
 */
bool cf_wait_yield(const struct cf_wait *wait, unsigned *shy);

/* Waits for events on the descriptors. False once time is up. */
bool cf_wait_poll(const struct cf_wait *wait, struct pollfd *fds, nfds_t count);

static inline double cf_seconds(uint64_t ns)
{
    return (double)ns / (double)CF_SECOND;
}

#endif
