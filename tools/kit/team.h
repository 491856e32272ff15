/* Local ranks, as forked processes or as threads, that meet in shared memory. */
#ifndef CF_KIT_TEAM_H
#define CF_KIT_TEAM_H

#include <stdbool.h>

#include <collforge/comm.h>

#define CF_TEAM_MAX 16
#define CF_TEAM_MESSAGE_MAX 256

struct cf_member {
    int rank;
    int ranks;
    bool threads;
    struct cf_board *board;
};

typedef int (*cf_team_body)(const struct cf_member *member, void *context);

/*
 * Runs `body` on each rank, always outside the calling process, which must not have used CUDA.
 * Returns 0, or the status of the first rank to fail, whereupon the others are ended.
 */
int cf_team_run(int ranks, bool threads, cf_team_body body, void *context);

void cf_team_barrier(const struct cf_member *member);

/* Gives every rank the `size` bytes, at most CF_TEAM_MESSAGE_MAX, of rank 0. */
void cf_team_broadcast(const struct cf_member *member, void *data, size_t size);

double cf_team_max(const struct cf_member *member, double value);

/* Makes an id on rank 0 and calls cf_comm_init with it on all. */
cf_status cf_team_join(const struct cf_member *member, const cf_comm_config *config,
                       cf_comm **comm);

/* Seconds on a clock that never steps. */
double cf_now(void);
void cf_sleep(double seconds);

#endif
