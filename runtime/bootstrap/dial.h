/* TCP connections between pairs of ranks on different nodes. Both ends show the job's secret. */
#ifndef CF_RUNTIME_BOOTSTRAP_DIAL_H
#define CF_RUNTIME_BOOTSTRAP_DIAL_H

#include "base/settings.h"
#include "runtime/bootstrap/layout.h"

/* A job under construction: what the collective steps of init all need. */
struct cf_job {
    struct cf_bootstrap *world;
    const struct cf_layout *layout;
    const struct cf_settings *settings;
};

/*
 * Collective over the world, and fails on all ranks or none. A rank lists a peer exactly if that
 * peer lists it, and may list none. sockets[i] leads to peers[i]: non-blocking, close-on-exec and
 * without Nagle's delay. On failure all are -1.
 */
cf_status cf_dial(const struct cf_job *job, const int *peers, int count, int *sockets);

#endif
