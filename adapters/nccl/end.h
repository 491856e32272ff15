#ifndef CF_NCCL_END_H
#define CF_NCCL_END_H

#include "adapters/nccl/comm.h"

/* Ends all that this rank has under way, and takes no further call. The handle stays valid. */
void cf_nccl_comm_stop(struct ncclComm *comm);

#endif
