/* The doctor under a launcher. */
#ifndef CF_DOCTOR_JOB_H
#define CF_DOCTOR_JOB_H

#include "tools/doctor/node.h"

/*
 * Collective: the first rank of each node examines it, and rank 0 prints. `ok` is the same on all
 * ranks. Fails, with nothing printed, if the ranks cannot reach each other.
 */
cf_status cf_job_examine(struct cf_node *node, bool json, bool *ok);

#endif
