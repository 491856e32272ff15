/* A switchboard for each member of a cluster. As nothing in them waits, one thread can drive all.
 */
#ifndef CF_TESTS_NET_BOARDS_H
#define CF_TESTS_NET_BOARDS_H

#include "runtime/net/switchboard.h"
#include "tests/net/cluster.h"

enum {
    MESSAGES = 11
};

/* A sleep that misses its cause ends in the test's timeout. */
#define FOR_EVER (1000 * CF_SECOND)

#define CASE(name) cmocka_unit_test_teardown(name, close_all)

extern enum cf_transport_choice transport;
extern struct cf_switchboard *boards[MAX_MEMBERS];

cf_status open_board(const struct cf_job *job, struct cf_switchboard **board);
cf_status open_members_board(struct member *member);
void open_boards(int ranks);
cf_status close_board(struct member *member);

/* A cmocka tear-down. */
int close_all(void **state);

/* NULL while there is no link yet. A loss fails the test. */
struct cf_network *reach(int rank, int peer);

void nap(int rank, int peer, uint64_t ns);
void connect_pair(int one, int other);

/* Returns how often it has woken. */
int reach_in_vain(int rank, int peer, uint64_t ns);

const char *await_loss(struct cf_switchboard *board, int peer);

/* Posts and takes what it can, up to these numbers of messages. False if one was wrong. */
bool pump(struct cf_network *network, int rank, uint64_t posts, uint64_t takes);

/* Connects the two, and passes MESSAGES each way. */
void talk(int one, int other);

/* For a job_plan: gives its ranks the transport. */
void adjust(int rank, struct cf_settings *settings, void *context);

#endif
