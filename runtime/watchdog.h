/*
 * A thread by which the ranks of a node learn that one of them has died. It holds a robust mutex in
 * their shared memory, which the system marks as the process ends, however it ends. Unlike a
 * descriptor, a forked child does not inherit that.
 *
 * Death is no error by itself: it fails the calls that the rank had not finished, and no others.
 */
#ifndef CF_RUNTIME_WATCHDOG_H
#define CF_RUNTIME_WATCHDOG_H

#include <pthread.h>

#include "runtime/host/flow.h"

struct cf_watchdog {
    const struct cf_flow *flow;
    cf_report *report;
    int first_gone; /* a local rank, once `looks_since_gone` is not 0 */
    int looks_since_gone;
    bool running;
    pthread_t thread;
    struct cf_signal started;
    struct cf_signal quit;
};

/* With a `report`, the ops' own kernels are told too. A rank alone on its node needs no thread. */
cf_status cf_watchdog_start(struct cf_watchdog *watchdog, const struct cf_flow *flow,
                            cf_report *report);

/* From then on the rank counts as gone. Takes a zeroed one too. */
void cf_watchdog_stop(struct cf_watchdog *watchdog);

#endif
