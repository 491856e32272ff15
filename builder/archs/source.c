#include "base/cuda_table.h"
#include "base/text.h"
#include "builder/archs/list.h"
#include "builder/util/process.h"

static const char *list_of_gpus(struct cf_arena *arena, const struct cf_gpus *gpus)
{
    struct cf_strings ccs = {0};

    for (size_t i = 0; i < gpus->count; i++) {
        const char *cc = cf_format(arena, "%u.%u", CF_CC_PARTS(gpus->items[i].cc));

        if (!cf_strings_contain(&ccs, cc))
            cf_strings_add(arena, &ccs, cc);
    }
    return cf_strings_join(arena, &ccs, " ");
}

struct cf_arch_source cf_arch_source_find(const struct cf_context *context, struct cf_gpus *gpus)
{
    const struct cf_arch_source given[] = {
        {context->options.archs, "--archs", NULL},
        {context->settings.arch_list, "COLLFORGE_CUDA_ARCH_LIST", NULL},
        {cf_environment_get("TORCH_CUDA_ARCH_LIST"), "TORCH_CUDA_ARCH_LIST", NULL},
        {cf_environment_get("CUDAARCHS"), "CUDAARCHS", NULL},
        {cf_environment_get("NVCC_GENCODE"), "NVCC_GENCODE", NULL},
    };

    for (size_t i = 0; i < CF_COUNT_OF(given); i++)
        if (!cf_arch_list_is_empty(context->arena, given[i].text))
            return given[i];
    cf_gpus_detect(context, gpus);
    if (gpus->count == 0)
        return (struct cf_arch_source){"all-major", "the default", gpus->why_none};
    return (struct cf_arch_source){
        "native",
        cf_format(context->arena, "the local GPUs: %s", list_of_gpus(context->arena, gpus)), NULL};
}

cf_status cf_arch_source_read(const struct cf_context *context, const struct cf_arch_source *source,
                              const struct cf_target_set *toolkit, struct cf_gpus *gpus,
                              struct cf_target_set *wanted)
{
    struct cf_arch_list list;
    cf_status status = cf_arch_list_parse(context->arena, source->text, toolkit, &list);

    if (status != CF_OK)
        return cf_fail(status, "in the list from %s, %s", source->origin, cf_last_error());
    *wanted = list.targets;
    if (!list.native)
        return CF_OK;
    cf_gpus_detect(context, gpus);
    if (gpus->count == 0)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "\"native\" (from %s) needs a local GPU, but %s: name the GPUs instead, as "
                       "in --archs \"8.0;9.0\"",
                       source->origin, gpus->why_none);
    for (size_t i = 0; i < gpus->count; i++)
        cf_target_set_add(wanted, (struct cf_target){CF_TARGET_CUBIN, gpus->items[i].cc, '\0'});
    return CF_OK;
}
