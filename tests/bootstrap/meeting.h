/* A small job in which each rank can be set up wrongly in its own way. */
#ifndef CF_TESTS_BOOTSTRAP_MEETING_H
#define CF_TESTS_BOOTSTRAP_MEETING_H

#include "runtime/bootstrap/socket.h"
#include "tests/bootstrap/ranks.h"

enum {
    GUESTS_MAX = 8
};

struct guest {
    struct cf_id id;
    int rank;
    int ranks;
    struct cf_settings settings;
    struct cf_patience patience;
    cf_status (*before)(struct guest *guest);    /* if it fails, the rank still joins */
    cf_status (*instead)(struct guest *guest);   /* of all else */
    cf_status (*then)(const struct cf_job *job); /* once it has the layout */
};

extern struct guest guests[GUESTS_MAX];

/* One guest for each digit of `nodes`: "001" puts two on "node0" and one on "node1". All on "lo".
 */
void meeting_plan(const char *nodes);
void meeting_set_id(const struct cf_id *id);
void meeting_set_timeout(double seconds);
void meeting_set_then(cf_status (*then)(const struct cf_job *job));

cf_status guest_visit(struct guest *guest);
const struct rank_result *meeting_run(int count, enum rank_kind kind);

/* For `before`: lets the others start first. */
cf_status come_late(struct guest *guest);

/* For `then`: links each rank to the next and the one before, and sends a word each way. */
cf_status dial_neighbours(const struct cf_job *job);

/* Dials, checks the sockets and who is behind them, and closes them. */
cf_status dial_and_check(const struct cf_job *job, const int *peers, int count);

#define CHECK(condition)                                                                           \
    ((condition) ? CF_OK : cf_fail(CF_ERROR_ABORTED, "line %d: not %s", __LINE__, #condition))

#endif
