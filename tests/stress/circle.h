/* One of a rank's communicators, and a model of the errors that are latched on its ranks. */
#ifndef CF_TESTS_STRESS_CIRCLE_H
#define CF_TESTS_STRESS_CIRCLE_H

#include "tests/stress/step.h"

enum {
    /* The whole job, and then the parts. */
    CIRCLES = 3
};

/* A set of statuses. A group that fails in two ways reports whichever it meets first. */
typedef unsigned statuses;
#define ONLY(status) ((statuses)1 << (status))

struct circle {
    bool is_live;     /* the same on all ranks of the job */
    unsigned members; /* a bit for each rank of the job; 0 if this rank is in no such part */
    struct rig *rig;
    int job_ranks[RANKS_MAX];
    cf_memory memory; /* of most of its calls */
    statuses latched[RANKS_MAX];

    /* What a part's `rig` points to. */
    struct rig own_rig;
    struct cf_member member;
    int nodes[RANKS_MAX];
};

void circle_of_job(struct circle *circle, struct rig *rig);

/* Dice that this rank's part has in common, from one draw of the job's. */
uint64_t circle_dice(const struct circle *circle, uint64_t *common);

/*
 * Enters the next call of `rank`, which `fails` in these ways or none unless an error is latched.
 * Returns what the function may return.
 */
statuses circle_enter(struct circle *circle, int rank, cf_memory memory, statuses fails,
                      bool is_flawed);

/* Ends the process unless `got` is among `wanted`. */
void circle_expect(const struct circle *circle, long step, cf_status got, statuses wanted);

/* Waits for the calls, and checks and clears what has latched. */
void circle_sync(const struct circle *circle, long step);

/* These two are collective over the job, whose ranks have no calls under way. */
void circle_split(const struct circle *job, const struct circle *parent, struct circle *part,
                  uint64_t *common, long step);
void circle_destroy(const struct circle *job, struct circle *part);

#endif
