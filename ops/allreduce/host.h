/* The algorithm for host memory, and for GPUs that cannot all map each other. */
#ifndef CF_ALLREDUCE_HOST_H
#define CF_ALLREDUCE_HOST_H

#include <collforge/flow.h>

/* Its switch point, after those of the kernels. */
#define ALLREDUCE_HOST_ONE_SHOT 2

void cf_allreduce_run(const cf_call *call, cf_flow *flow);

#endif
