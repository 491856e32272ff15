/* Both run their argument now, or at the end of the thread's group, and take over its holds. */
#ifndef CF_NCCL_GROUP_H
#define CF_NCCL_GROUP_H

#include "adapters/nccl/call.h"
#include "adapters/nccl/job.h"

ncclResult_t cf_nccl_submit_call(struct cf_nccl_call *call);
ncclResult_t cf_nccl_submit_job(const struct cf_nccl_job *wanted);

bool cf_nccl_in_group(void);

/* Returns `result`. If it is an error, so will the end of the thread's group. */
ncclResult_t cf_nccl_group_note(ncclResult_t result);

#endif
