/* The call with which init tests a relay: each GPU writes its stage, and reads all of its node's.
 */
#ifndef CF_RUNTIME_GPU_TRIAL_H
#define CF_RUNTIME_GPU_TRIAL_H

#include "runtime/host/flow.h"

/* A wrong value fails the call with CF_ERROR_DRIVER. */
struct cf_errand cf_trial_errand(void);

#endif
