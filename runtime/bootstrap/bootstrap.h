/*
 * The ranks' slow channel, for init and registration: a star of sockets around rank 0.
 *
 * Each step takes the status of the caller's own work, so that no rank fails alone. If any rank
 * brings an error, all return the first one, with its message and that rank's name.
 */
#ifndef CF_RUNTIME_BOOTSTRAP_H
#define CF_RUNTIME_BOOTSTRAP_H

#include <collforge/channel.h>

#include "runtime/bootstrap/unique_id.h"
#include "runtime/wait.h"

#define CF_HOST_NAME_MAX 72
#define CF_EXCHANGE_MAX 2048

struct cf_bootstrap {
    struct cf_id id;
    const struct cf_patience *patience;
    int rank;
    int ranks;
    bool is_hub;
    bool lost;               /* a rank has gone or timed out, so the steps no longer line up */
    int links[CF_MAX_RANKS]; /* the hub's go to each rank; the others have only links[0] */
    char hosts[CF_MAX_RANKS][CF_HOST_NAME_MAX];
};

/* One step: every rank gives `size` bytes and gets those of all, in rank order. */
struct cf_exchange {
    const void *mine;
    void *all;
    size_t size;   /* equal on all ranks, and at most CF_EXCHANGE_MAX */
    const int *fd; /* optional: a descriptor to pass on, or -1 */
    int *fds;      /* with `fd`: gets each other rank's or -1, for the caller to close */
};

/* Call cf_bootstrap_close afterwards, whatever it returns. */
cf_status cf_bootstrap_join(struct cf_bootstrap *bootstrap, const struct cf_id *id, int rank,
                            int ranks, const struct cf_patience *patience, cf_status own);

cf_status cf_bootstrap_exchange(struct cf_bootstrap *bootstrap, cf_status own,
                                const struct cf_exchange *exchange);

/* A step with no data. */
cf_status cf_bootstrap_agree(struct cf_bootstrap *bootstrap, cf_status own);

void cf_bootstrap_close(struct cf_bootstrap *bootstrap);

/* Appends "rank 3 (its host)" to a message of CF_MESSAGE_MAX bytes. */
void cf_bootstrap_name(const struct cf_bootstrap *bootstrap, int rank, char *message);

/* The same for each rank in the bit mask, with commas. */
void cf_bootstrap_names(const struct cf_bootstrap *bootstrap, unsigned ranks, char *message);

#endif
