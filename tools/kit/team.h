/* The ranks of a run: forked processes or threads that meet in shared memory, or a launcher's job.
 */
#ifndef CF_KIT_TEAM_H
#define CF_KIT_TEAM_H

#include <stdbool.h>

#include <collforge/comm.h>

#include "tools/kit/failure.h"

#define CF_TEAM_MAX 1024
#define CF_TEAM_MESSAGE_MAX 256

struct cf_member {
    int rank;
    int ranks;
    bool threads;
    int *nodes;             /* each rank's, numbered as cf_comm_node does; cf_team_join renews it */
    bool placed;            /* on pretend nodes */
    struct cf_board *board; /* NULL in a launcher's job */
    cf_comm *job;           /* that job, else NULL */
};

typedef int (*cf_team_body)(const struct cf_member *member, void *context);

/*
 * Runs `body` on each rank, always outside the calling process, which must not have used CUDA.
 * Returns 0, or the status of the first rank to fail, whereupon the others are ended.
 */
int cf_team_run(int ranks, bool threads, cf_team_body body, void *context);

/* The same on pretend nodes: ranks with equal numbers in `nodes` share one. NULL is this node. */
int cf_team_run_placed(int ranks, bool threads, const int *nodes, cf_team_body body, void *context);

/*
 * Runs `body` in this process, as its rank of the launcher's job, and returns its status. The three
 * functions below are then collectives on host memory.
 */
int cf_team_run_job(const cf_comm_config *config, cf_team_body body, void *context);

void cf_team_barrier(const struct cf_member *member);

/* Gives every rank the `size` bytes, at most CF_TEAM_MESSAGE_MAX, of rank 0. */
void cf_team_broadcast(const struct cf_member *member, void *data, size_t size);

double cf_team_max(const struct cf_member *member, double value);

/* cf_die for what may befall all ranks at once: of local ranks, only the first says it. */
_Noreturn void cf_team_die(const struct cf_member *member, const char *message);

/* Makes an id on rank 0 and calls cf_comm_init with it on all, each with its pretend node. */
cf_status cf_team_join(const struct cf_member *member, const cf_comm_config *config,
                       cf_comm **comm);

/* Seconds on a clock that never steps. */
double cf_now(void);
void cf_sleep(double seconds);

#endif
