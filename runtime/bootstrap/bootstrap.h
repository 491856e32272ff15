/*
 * The ranks' slow channel, for init and registration: a star of sockets around rank 0, the hub.
 *
 * Each step takes the status of the caller's own work, so that no rank fails alone. If any rank
 * brings an error, all return the first one, with its message and that rank's name.
 */
#ifndef CF_RUNTIME_BOOTSTRAP_H
#define CF_RUNTIME_BOOTSTRAP_H

#include "runtime/bootstrap/identity.h"
#include "runtime/bootstrap/unique_id.h"
#include "runtime/wait.h"

#define CF_EXCHANGE_MAX 4096

struct cf_hub;
struct cf_layout;

struct cf_bootstrap {
    int rank;
    int ranks;
    const struct cf_patience *patience;

    /* The rest is private to this folder. */
    struct cf_id id;
    struct cf_identity identity;
    const int *job_ranks; /* of a node's ranks, in the layout; NULL in the world */
    bool lost;            /* a rank has gone or timed out, so the steps no longer line up */
    struct cf_hub *hub;   /* on the hub */
    bool linked;          /* on the others: `link` leads to the hub */
    int link;
    char hub_host[CF_HOST_NAME_MAX];
};

/* One step: every rank gives `size` bytes, and gets those of the ranks that it wants. */
struct cf_exchange {
    const void *mine;
    void *all;       /* gets `size` bytes for each wanted rank, in the order wanted */
    size_t size;     /* equal on all ranks, and at most CF_EXCHANGE_MAX */
    const int *fd;   /* node bootstraps only: a descriptor to pass on, or -1 */
    int *fds;        /* with `fd`: one per wanted rank, to be closed; -1 for this rank's own */
    const int *from; /* the wanted ranks, which may differ from rank to rank; NULL for all */
    int from_count;  /* with `from`: from 0 to the number of ranks */
};

/* The world: all ranks. Call cf_bootstrap_close afterwards, whatever this returns. */
cf_status cf_bootstrap_join(struct cf_bootstrap *world, const struct cf_id *id, int rank, int ranks,
                            const struct cf_settings *settings, const struct cf_patience *patience,
                            cf_status own);

/*
 * The ranks of this node, numbered locally, though messages give their ranks in the job. Collective
 * over the node only. Outlives `world` but not `layout`, and is to be closed whatever this returns.
 */
cf_status cf_bootstrap_join_node(struct cf_bootstrap *node, const struct cf_bootstrap *world,
                                 const struct cf_layout *layout,
                                 const struct cf_patience *patience);

cf_status cf_bootstrap_exchange(struct cf_bootstrap *bootstrap, cf_status own,
                                const struct cf_exchange *exchange);

/* A step with no data. */
cf_status cf_bootstrap_agree(struct cf_bootstrap *bootstrap, cf_status own);

/* Takes a zeroed or closed one too. */
void cf_bootstrap_close(struct cf_bootstrap *bootstrap);

/* Appends "rank 3", and its host where that is known, to a message of CF_MESSAGE_MAX bytes. */
void cf_bootstrap_name(const struct cf_bootstrap *bootstrap, int rank, char *message);

#endif
