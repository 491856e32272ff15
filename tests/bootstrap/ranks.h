/* Running the ranks of a job on pretend nodes, for tests. Link cf_test_ranks. */
#ifndef CF_TESTS_BOOTSTRAP_RANKS_H
#define CF_TESTS_BOOTSTRAP_RANKS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "runtime/bootstrap/dial.h"

/* How one rank's part ended. cmocka can assert on the main thread only. */
struct rank_result {
    cf_status status;
    char message[CF_MESSAGE_MAX];
};

enum rank_kind {
    RANK_THREADS,
    RANK_PROCESSES /* forked; one that dies, or leaks a descriptor, gets CF_ERROR_ABORTED */
};

/* Runs body(0) to body(count - 1) side by side. The results last until the next run. */
const struct rank_result *ranks_run(int count, enum rank_kind kind,
                                    cf_status (*body)(int index, void *context), void *context);

struct job_plan {
    int ranks;
    int per_node;             /* rank r is on "node<r / per_node>"; 0 for all on "node0" */
    int (*node_of)(int rank); /* if set, in place of per_node */
    enum rank_kind kind;
    double timeout; /* in seconds; 0 for 60 */
    /* If set, called on each rank before it joins. The settings start as the defaults, on "lo". */
    void (*adjust)(int rank, struct cf_settings *settings, void *context);
    cf_status (*body)(const struct cf_job *job, void *context); /* may be NULL */
    void *context;
};

/* Each rank joins the world, makes the layout, runs the body and closes both. */
const struct rank_result *job_run(const struct job_plan *plan);

/* Asserts the status of `count` results, and unless that is CF_OK, that each message has `text`. */
void ranks_expect(const struct rank_result *results, int count, cf_status status, const char *text);

int descriptors_open(void);

#endif
