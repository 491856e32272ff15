/* The doctor under a launcher. */
#ifndef CF_DOCTOR_JOB_H
#define CF_DOCTOR_JOB_H

#include "tools/doctor/node.h"

/*
 * Collective: the first rank of each node examines it, and rank 0 prints. Returns the exit status,
 * which is the same on all ranks.
 */
int cf_job_examine(struct cf_node *node, bool json);

#endif
