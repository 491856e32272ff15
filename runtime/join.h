/* The one way into a communicator, behind every cf_comm_init function. */
#ifndef CF_RUNTIME_JOIN_H
#define CF_RUNTIME_JOIN_H

#include "base/settings.h"
#include "runtime/bootstrap/unique_id.h"
#include "runtime/wait.h"

/* What cf_comm_split adds to the making of a part. */
struct cf_descent {
    const cf_comm *parent;
    /*
     * Called before the part's first kernel, and returns once no part has more to allocate. That
     * may hold up a whole context, in which the kernel would be waiting for a peer's launch.
     */
    cf_status (*line_up)(void *context);
    void *context;
};

/* What the caller and the environment ask for. */
struct cf_wishes {
    cf_comm_config config;
    struct cf_settings settings; /* with the config's host_id, if it has one */
    struct cf_patience patience; /* during init; afterwards the config's progress function counts */
    const struct cf_descent *descent; /* or NULL */
};

/* `config` may be NULL. Even on failure, `wishes` is good enough to tell the other ranks so. */
cf_status cf_wishes_read(const cf_comm_config *config, struct cf_wishes *wishes);

/*
 * Collective. If `own` is an error, with the thread's last message as its cause, the rank still
 * calls in, and all ranks fail with that message.
 */
cf_status cf_comm_join(const struct cf_id *id, int rank, int ranks, const struct cf_wishes *wishes,
                       cf_status own, cf_comm **comm);

#endif
