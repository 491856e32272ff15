/* What all the ways to make a communicator share. */
#ifndef CF_NCCL_INIT_H
#define CF_NCCL_INIT_H

#include "adapters/nccl/group.h"

/* Leaves `blocking` as it is if neither the config nor NCCL_COMM_BLOCKING sets it. */
ncclResult_t cf_nccl_read_config(const ncclConfig_t *config, const char *function, bool *blocking);

ncclResult_t cf_nccl_init_rank(const char *function, const ncclUniqueId *id, int rank, int ranks,
                               const ncclConfig_t *config, ncclComm_t *made);

/* Submits a job and hands out its child. One that has failed by the time this returns is freed. */
ncclResult_t cf_nccl_submit_init(struct cf_nccl_job *job, ncclComm_t *made);

/* For a job: makes its child from its id, or by `make` with the child's context current. */
ncclResult_t cf_nccl_join(struct cf_nccl_job *job);
ncclResult_t cf_nccl_make_child(struct cf_nccl_job *job,
                                cf_status (*make)(struct cf_nccl_job *, const cf_comm_config *,
                                                  cf_comm **));

#endif
