/* The short real collective. Each runs in a child, with a deadline. The library must be open. */
#ifndef CF_DOCTOR_COLLECTIVE_H
#define CF_DOCTOR_COLLECTIVE_H

#include "tools/doctor/node.h"

/* Two ranks on host memory, and two on each GPU that has code. Failures become findings. */
void cf_collective_run_on_node(struct cf_node *node);

struct cf_place {
    cf_unique_id id;
    int rank;
    int ranks;
    int device; /* as in cf_comm_config; host memory for CF_DEVICE_NONE */
};

/* One rank of a job. */
struct cf_check cf_collective_run_in_job(const struct cf_node *node, const struct cf_place *place);

#endif
