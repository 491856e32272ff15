/* For tests of the runtime's parts that open the driver but link no op. */
#include "runtime/registry.h"

const cf_op *const cf_builtin_ops[] = {NULL};
