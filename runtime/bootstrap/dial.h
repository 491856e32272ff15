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

/* Where a rank listens. */
struct cf_place {
    struct cf_address address;
    uint64_t network; /* as in cf_identity */
};

/* The address that joining has shown to work, as a hint for cf_interface_choose. */
struct cf_address cf_job_proven_address(const struct cf_job *job);

/* This rank's, with no port until cf_place_listen sets one. */
cf_status cf_job_find_place(const struct cf_job *job, struct cf_place *place);
cf_status cf_place_listen(struct cf_place *place, int *listener);

/* The address to call. False if it is the loopback address of another machine or namespace. */
bool cf_place_as_seen_from(const struct cf_place *place, const struct cf_place *own,
                           struct cf_address *address);

/*
 * Collective over the world, and fails on all ranks or none. A rank lists a peer exactly if that
 * peer lists it, and may list none. sockets[i] leads to peers[i]: non-blocking, close-on-exec and
 * without Nagle's delay. On failure all are -1.
 */
cf_status cf_dial(const struct cf_job *job, const int *peers, int count, int *sockets);

#endif
