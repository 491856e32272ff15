/* Whether this rank can take a call. */
#ifndef CF_RUNTIME_CHECK_H
#define CF_RUNTIME_CHECK_H

#include "runtime/signature.h"

/* A refusal also sets the thread's last error, with more detail than the other ranks get. */
/* With a `gpu`, the driver is asked whether the buffers are the memory that the call says. */
enum cf_refusal cf_call_check(const cf_comm *comm, const struct cf_module *module,
                              const cf_call *call, const struct cf_gpu *gpu);

enum cf_refusal cf_plan_check(const cf_comm *comm, const struct cf_module *module,
                              const cf_plan *plan);

#endif
