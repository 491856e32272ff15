/* The ops of one communicator, and their kernels. */
#ifndef CF_RUNTIME_MODULES_H
#define CF_RUNTIME_MODULES_H

#include "base/target.h"
#include "runtime/gpu/gpu.h"
#include "runtime/registry.h"

struct cf_module {
    const cf_op *op;
    void (*run)(const cf_call *call, cf_flow *flow); /* NULL if it has none */
    CUmodule handle;
    CUfunction *kernels;
    unsigned kernel_count;
    bool overlaps;    /* the op does, and so can its code and the driver */
    CUfunction relay; /* NULL if it has none */
    CUfunction deposit;
    size_t switch_points[CF_SWITCH_POINTS];
};

/* In signatures, cf_comm_split is an op of this index. It has no kernels. */
#define CF_SPLIT_INDEX CF_MAX_OPS

/* Those that were built, by name. */
struct cf_modules {
    struct cf_module items[CF_SPLIT_INDEX + 1];
    size_t count;
    CUfunction relay; /* any op's, for calls that move no data */
};

cf_status cf_modules_list(struct cf_modules *modules);

/* What the GPU would run of an op under the open driver, or why it can run nothing. */
cf_status cf_module_find_code(const cf_op *op, const struct cf_gpu *gpu, struct cf_target *code);

/* Loads every kernel now, so that no call has to. cf_modules_free undoes as much as was done. */
cf_status cf_modules_load(struct cf_modules *modules, const struct cf_gpu *gpu, bool may_overlap);
void cf_modules_free(struct cf_modules *modules);

cf_status cf_module_launch(const struct cf_module *module, const cf_plan *plan, void **parameters,
                           CUstream stream);

/* Queues a copy of whole words that travel as the parameters of kernels, so a graph freezes them.
 */
cf_status cf_module_deposit(const struct cf_module *module, CUdeviceptr to, const void *from,
                            size_t bytes, CUstream stream);

/* Takes each op's own, then those in `overrides`: "allreduce=64K:1M,gather=8K", or NULL. */
cf_status cf_modules_set_switch_points(struct cf_modules *modules, const char *overrides,
                                       int ranks);

/* Writes the names and switch points, for the ranks to compare. */
void cf_modules_describe(const struct cf_modules *modules, char *text, size_t capacity);

/* Finds the op's module, or says why it has none. */
cf_status cf_modules_find(const struct cf_modules *modules, const cf_op *op,
                          const struct cf_module **module);

#endif
