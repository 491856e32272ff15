/*
 * A thread on each node's first rank, which keeps the alarms of all nodes alike, also while no
 * rank of the node is in a call. It talks to the sentries of a few other nodes over TCP. When one
 * of those vanishes without a goodbye, that is a departure: its rank cannot have finished a call
 * beyond `told`, the last one in which this node has had its say. A departure that it hears of is
 * lowered to the same bound, so a slow rank here delays no error elsewhere.
 */
#ifndef CF_RUNTIME_NET_SENTRY_H
#define CF_RUNTIME_NET_SENTRY_H

#include "runtime/alarm.h"
#include "runtime/bootstrap/dial.h"

struct cf_sentry;

/*
 * Collective over the world, and fails on all ranks or none. `peers` is as for cf_dial, and at most
 * CF_MAX_LINKS; a rank with none gets NULL. With one node it does nothing.
 */
cf_status cf_sentry_start(const struct cf_job *job, const int *peers, int count,
                          struct cf_alarm *alarm, const uint64_t *told, struct cf_sentry **sentry);

/*
 * Has all sentries of this process pass their alarms on now, from any thread. A program that learns
 * of an error may exit at once, and the other nodes would then take those sentries' ranks for the
 * cause.
 */
void cf_sentries_tell(void);

/* Passes the alarm on a last time, says goodbye and ends the thread. NULL is ignored. */
void cf_sentry_stop(struct cf_sentry *sentry);

#endif
