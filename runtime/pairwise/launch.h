/* A pairwise call in the op's own kernel. These need cf_gpu_enter. */
#ifndef CF_RUNTIME_PAIRWISE_LAUNCH_H
#define CF_RUNTIME_PAIRWISE_LAUNCH_H

#include "runtime/signature.h"

/* `reason` goes with a refusal. */
cf_status cf_pairwise_launch(cf_comm *comm, const struct cf_module *module, const cf_call *call,
                             enum cf_refusal refusal, const char *reason, CUstream stream);

/* For a blocking call, once this rank's kernels have ended: whether the leg's peer waits in one. */
bool cf_pairwise_faces_kernel(cf_comm *comm, const cf_leg *leg);

#endif
