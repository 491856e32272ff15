/* The algorithm for host memory, and for GPUs that cannot all map each other. */
#ifndef CF_ALLREDUCE_HOST_H
#define CF_ALLREDUCE_HOST_H

#include <collforge/flow.h>

/* Its switch points, after those of the kernels. */
#define ALLREDUCE_HOST_ONE_SHOT 2
#define ALLREDUCE_HOST_HALVING 3

void cf_allreduce_run(const cf_call *call, cf_flow *flow);

#endif
