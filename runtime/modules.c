#include "runtime/modules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <collforge/relay.h>

#include "base/fatbin.h"
#include "base/text.h"
#include "runtime/gpu/code.h"

static cf_status fail_no_code(const cf_op *op, const struct cf_target_set *targets,
                              const struct cf_gpu *gpu)
{
    const cf_image *image = op->image;
    unsigned major = gpu->cc / 10;
    unsigned minor = gpu->cc % 10;
    char built[CF_MESSAGE_MAX / 2];
    char remedy[CF_MESSAGE_MAX / 4] = "";

    cf_target_set_format(targets, built, sizeof built);
    if (!cf_cc_is_within(gpu->cc, image->min_cc, image->max_cc)) {
        unsigned limit = gpu->cc < image->min_cc ? image->min_cc : image->max_cc;

        cf_text_append(remedy, sizeof remedy, "The op needs CC %u.%u or %s: use another GPU",
                       limit / 10, limit % 10, gpu->cc < limit ? "newer" : "older");
    } else {
        cf_text_append(remedy, sizeof remedy,
                       "Add %u.%u to the arch list (TORCH_CUDA_ARCH_LIST or --archs) and build "
                       "again; `collforge archs --archs %u.%u` says if that takes another CUDA",
                       major, minor, major, minor);
    }
    return cf_fail(CF_ERROR_NO_CODE,
                   "%s has no code for GPU %d (%s, CC %u.%u): CUDA %u.%u built it for %s. %s",
                   op->name, gpu->device, gpu->name, major, minor, image->cuda_version / 1000,
                   image->cuda_version % 1000 / 10, built, remedy);
}

static cf_status check_driver(const cf_op *op, const struct cf_target *target, unsigned gpu_cc)
{
    unsigned toolkit = op->image->cuda_version;
    int version = 0;

    cf_cu.version(&version);
    if ((unsigned)version / 1000 < toolkit / 1000)
        return cf_fail(CF_ERROR_DRIVER,
                       "%s was built with CUDA %u, but the driver supports only CUDA %d.%d: "
                       "update the driver, or install the cu%d variant or cuda-compat",
                       op->name, toolkit / 1000, version / 1000, version % 1000 / 10,
                       version / 1000);
    if (target->kind == CF_TARGET_PTX && (unsigned)version < toolkit)
        return cf_fail(CF_ERROR_DRIVER,
                       "%s has only PTX for this GPU, from CUDA %u.%u, and the driver reads PTX up "
                       "to CUDA %d.%d: update the driver, or add %u.%u to the arch list",
                       op->name, toolkit / 1000, toolkit % 1000 / 10, version / 1000,
                       version % 1000 / 10, gpu_cc / 10, gpu_cc % 10);
    return CF_OK;
}

cf_status cf_module_find_code(const cf_op *op, const struct cf_gpu *gpu, struct cf_target *code)
{
    const cf_image *image = op->image;
    struct cf_target_set targets = {0};
    const struct cf_target *target;
    cf_status status =
        cf_fatbin_targets(image->begin, (size_t)(image->end - image->begin), &targets);

    if (status != CF_OK)
        return cf_fail(status, "%s: %s", op->name, cf_last_error());
    target = cf_target_set_best(&targets, gpu->cc);
    if (!target || !cf_cc_is_within(gpu->cc, image->min_cc, image->max_cc))
        return fail_no_code(op, &targets, gpu);
    *code = *target;
    return check_driver(op, target, gpu->cc);
}

static cf_status load_image(struct cf_module *module, const struct cf_gpu *gpu)
{
    const cf_op *op = module->op;
    struct cf_target code;
    char what[128];
    cf_status status = cf_module_find_code(op, gpu, &code);

    if (status != CF_OK)
        return status;
    snprintf(what, sizeof what, "load the kernels of %s", op->name);
    return cf_driver_check(cf_code_load(gpu->context, module->op->image->begin, &module->handle),
                           what);
}

static cf_status load_kernel(const struct cf_module *module, const char *name, CUfunction *kernel)
{
    int blocks = 0;
    char what[256];
    CUresult result = cf_cu.module_function(kernel, module->handle, name);

    if (result == CUDA_SUCCESS)
        result = cf_cu.occupancy(&blocks, *kernel, CF_MAX_THREADS, 0);
    if (result != CUDA_SUCCESS) {
        snprintf(what, sizeof what, "load the kernel %s of %s", name, module->op->name);
        return cf_driver_check(result, what);
    }
    if (blocks < 1)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "the kernel %s of %s cannot run %d threads: declare it with CF_KERNEL", name,
                       module->op->name, CF_MAX_THREADS);
    return CF_OK;
}

static cf_status load_kernels(struct cf_module *module)
{
    const cf_op *op = module->op;
    char deposit[128];
    cf_status status = CF_OK;

    do
        module->kernel_count++;
    while (op->kernels[module->kernel_count]);
    module->kernels = (CUfunction *)calloc(module->kernel_count, sizeof(CUfunction));
    if (!module->kernels)
        return cf_fail_memory();
    for (unsigned i = 0; i < module->kernel_count && status == CF_OK; i++)
        status = load_kernel(module, op->kernels[i], &module->kernels[i]);
    if (status != CF_OK || !module->run || !op->relay)
        return status;
    snprintf(deposit, sizeof deposit, "%s_deposit", op->relay);
    status = load_kernel(module, op->relay, &module->relay);
    return status == CF_OK ? load_kernel(module, deposit, &module->deposit) : status;
}

/* The driver is asked, as it may have compiled older PTX that lacks the wait. */
static bool can_overlap(const struct cf_module *module)
{
    enum {
        FIRST_CC = 90,
        FIRST_DRIVER = 12030 /* to capture such a launch */
    };
    const cf_op *op = module->op;
    int cc = 0;
    int driver = 0;

    return op->size >= offsetof(cf_op, overlaps) + sizeof op->overlaps && op->overlaps &&
           cf_cu.version(&driver) == CUDA_SUCCESS && driver >= FIRST_DRIVER &&
           cf_cu.function_attribute(&cc, CU_FUNC_ATTRIBUTE_PTX_VERSION, module->kernels[0]) ==
               CUDA_SUCCESS &&
           cc >= FIRST_CC;
}

cf_status cf_modules_list(struct cf_modules *modules)
{
    const cf_op *ops[CF_MAX_OPS];
    size_t count = cf_registry_list(ops);

    for (size_t i = 0; i < count; i++) {
        bool has_flow = ops[i]->size >= offsetof(cf_op, relay) + sizeof ops[i]->relay;

        if (ops[i]->image->begin)
            modules->items[modules->count++] =
                (struct cf_module){ops[i], .run = has_flow ? ops[i]->run : NULL};
    }
    if (modules->count == 0)
        return cf_fail(CF_ERROR_NOT_BUILT, "this package holds no op: build it with one or more");
    return CF_OK;
}

cf_status cf_modules_load(struct cf_modules *modules, const struct cf_gpu *gpu, bool may_overlap)
{
    for (size_t i = 0; i < modules->count; i++) {
        struct cf_module *module = &modules->items[i];
        cf_status status = load_image(module, gpu);

        if (status == CF_OK)
            status = load_kernels(module);
        if (status != CF_OK)
            return status;
        module->overlaps = may_overlap && can_overlap(module);
        if (module->relay)
            modules->relay = module->relay;
    }
    return CF_OK;
}

cf_status cf_module_launch(const struct cf_module *module, const cf_plan *plan, void **parameters,
                           CUstream stream)
{
    CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {
        plan->blocks, 1, 1, plan->threads, 1, 1, 0, stream, &overlap, module->overlaps ? 1 : 0};

    return cf_driver_check(
        cf_cu.launch_with(&config, module->kernels[plan->kernel + plan->variant], parameters, NULL),
        "launch the kernel");
}

cf_status cf_module_deposit(const struct cf_module *module, CUdeviceptr to, const void *from,
                            size_t bytes, CUstream stream)
{
    cf_deposit deposit;
    void *parameters[] = {&deposit};
    CUresult result = CUDA_SUCCESS;

    for (size_t at = 0; at < bytes && result == CUDA_SUCCESS; at += sizeof deposit.words) {
        deposit.to = (uint64_t *)(uintptr_t)(to + at);
        deposit.count = cf_smaller(bytes - at, sizeof deposit.words) / sizeof *deposit.words;
        memcpy(deposit.words, (const char *)from + at, deposit.count * sizeof *deposit.words);
        result = cf_cu.launch(module->deposit, 1, 1, 1, CF_DEPOSIT_WORDS, 1, 1, 0, stream,
                              parameters, NULL);
    }
    return cf_driver_check(result, "launch the kernel");
}

void cf_modules_free(struct cf_modules *modules)
{
    for (size_t i = 0; i < modules->count; i++)
        free((void *)modules->items[i].kernels);
}

cf_status cf_modules_find(const struct cf_modules *modules, const cf_op *op,
                          const struct cf_module **module)
{
    cf_status status;

    for (size_t i = 0; i < modules->count; i++) {
        *module = &modules->items[i];
        if ((*module)->op == op)
            return CF_OK;
    }
    status = cf_registry_check(op);
    if (status != CF_OK)
        return status;
    if (!op->image->begin)
        return cf_fail(CF_ERROR_NOT_BUILT, "%s was not built into this package: %s", op->name,
                       op->image->skip_reason ? op->image->skip_reason : "it was left out");
    return cf_fail(CF_ERROR_ARGUMENT,
                   "this communicator does not know the op %s: load its library before "
                   "cf_comm_init, and no other op of that name",
                   op->name);
}
