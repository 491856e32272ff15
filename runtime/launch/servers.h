/*
 * The launchers' key-value servers. A process has one connection, which the program's MPI may
 * share, so it is made once and ended at exit. An exit with an error leaves it open, which tells
 * the launcher to end the job. One thread at a time may call these. CF_ERROR_TIMEOUT has no
 * message.
 */
#ifndef CF_RUNTIME_LAUNCH_SERVERS_H
#define CF_RUNTIME_LAUNCH_SERVERS_H

#include "runtime/launch/detect.h"
#include "runtime/launch/notice.h"

struct cf_server {
    const char *name;
    /* Connects if need be, and completes the rank and the number of ranks. */
    cf_status (*open)(const struct cf_wishes *wishes, struct cf_launch *launch);
    cf_status (*put)(const char *key, const char *value, const struct cf_wait *wait);
    /* Waits for all ranks. What they have put can then be got. */
    cf_status (*fence)(const struct cf_wait *wait);
    /* One of rank 0's values, cut to `capacity`. */
    cf_status (*get)(const char *key, const struct cf_wait *wait, char *value, size_t capacity);
};

extern const struct cf_server cf_pmix_server;
extern const struct cf_server cf_pmi_server;

#endif
