/* How to say in words why a send or a receive did not go through. */
#ifndef CF_RUNTIME_PAIRWISE_DISPUTE_H
#define CF_RUNTIME_PAIRWISE_DISPUTE_H

#include "runtime/communicator.h"

cf_status cf_dispute_explain(const cf_comm *comm, const struct cf_finding *finding);

#endif
