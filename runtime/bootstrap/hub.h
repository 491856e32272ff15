/* Rank 0's side of a step. It alone knows who is missing, so it tells the others. */
#ifndef CF_RUNTIME_BOOTSTRAP_HUB_H
#define CF_RUNTIME_BOOTSTRAP_HUB_H

#include "base/error.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/bootstrap/door.h"
#include "runtime/bootstrap/frame.h"

/* What the hub keeps for each rank, itself included. */
struct cf_seat {
    int socket; /* -1 before the rank has come, and after it has gone */
    bool came;
    bool heard; /* in this step */
    struct cf_frame request;
    struct cf_frame reply; /* the frame that is on its way out */
    char *selection;       /* the data of the ranks that it wants, unless it wants all */
    size_t fds_sent;
    char host[CF_HOST_NAME_MAX];
};

struct cf_hub {
    struct cf_seat *seats;
    struct pollfd *fds; /* room for every seat and a door */
    int *watched;       /* the rank of each of `fds` */
};

cf_status cf_hub_open(struct cf_bootstrap *bootstrap);
void cf_hub_close(struct cf_bootstrap *bootstrap);

/* How the first step admits the ranks. */
struct cf_reception {
    struct cf_door door;
    char advice[CF_MESSAGE_MAX / 2]; /* for when ranks do not come */
};

/*
 * Fills every seat's request but the hub's own. `reception` is NULL after the first step. If this
 * fails, the bootstrap is lost and the ranks have been told.
 */
cf_status cf_hub_collect(struct cf_bootstrap *bootstrap, struct cf_reception *reception,
                         struct cf_wait wait);

/* For a hub that could not be opened. Tells the ranks its last error as they come, with no heap. */
cf_status cf_hub_turn_away(struct cf_bootstrap *bootstrap, struct cf_door *door,
                           struct cf_wait wait, cf_status status);

/* The first error among the requests. */
cf_status cf_hub_judge(const struct cf_bootstrap *bootstrap);

/* cf_fail_memory for a verdict, which the other ranks get as it is. */
cf_status cf_hub_fail_memory(const struct cf_bootstrap *bootstrap);

/* Sends every rank the verdict or what it wants, and gives the hub what it wants itself. */
cf_status cf_hub_reply(struct cf_bootstrap *bootstrap, cf_status verdict,
                       const struct cf_exchange *exchange);

/* The hub's or another rank's whole step. `check` may be NULL; the hub runs it on the requests. */
cf_status cf_step_run(struct cf_bootstrap *bootstrap, struct cf_reception *reception,
                      cf_status (*check)(const struct cf_bootstrap *), struct cf_wait wait,
                      cf_status own, const struct cf_exchange *exchange);

/* The most that a request's body may hold. */
static inline size_t cf_request_limit(int ranks)
{
    return CF_EXCHANGE_MAX + (size_t)ranks * sizeof(int);
}

size_t cf_request_count(const struct cf_frame *request, int ranks);
int cf_request_rank(const struct cf_frame *request, size_t index);

/* The error for a link that has failed with `flow`. */
cf_status cf_link_fail(const struct cf_bootstrap *bootstrap, int rank, enum cf_traffic flow);

#endif
