#include "runtime/pairwise/launch.h"

#include <string.h>

#include "base/text.h"

void cf_plan_pairwise(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    uint64_t longest = 0;

    for (size_t i = 0; i < call->leg_count; i++)
        longest = call->legs[i].bytes > longest ? call->legs[i].bytes : longest;
    plan->kernel = 1;
    plan->blocks = (unsigned)CF_LEG_BLOCKS(longest, limits->max_blocks);
    plan->threads = CF_MAX_THREADS;
}

static void list_ends(const cf_call *call, cf_legs *legs)
{
    const cf_leg *end = call->legs + call->leg_count;

    for (const cf_leg *leg = call->legs; leg < end; leg += cf_legs_alike(leg, end))
        legs->first[legs->ends++] = (uint32_t)(leg - call->legs);
    legs->first[legs->ends] = (uint32_t)call->leg_count;
}

cf_status cf_pairwise_launch(cf_comm *comm, const struct cf_module *module, const cf_call *call,
                             enum cf_refusal refusal, const char *reason, CUstream stream)
{
    cf_legs legs = {call->memory, .max_blocks = comm->limits.max_blocks};
    cf_launch launch = comm->launch;
    void *parameters[] = {&launch, &legs};
    size_t bytes = call->leg_count * sizeof *call->legs;
    cf_status status = CF_OK;
    cf_plan plan = {0};

    module->op->plan(call, &comm->limits, &plan);
    list_ends(call, &legs);
    launch.signature[CF_FIELD_REFUSAL] = refusal;
    if (refusal)
        cf_text_append((char *)launch.aside, sizeof launch.aside, "%s", reason);
    if (bytes <= sizeof legs.leg)
        memcpy(legs.leg, call->legs, bytes);
    else
        status = cf_module_deposit(module, CF_WINDOW_FIELD(&comm->window, launch.rank, pairs.leg),
                                   call->legs, bytes, stream);
    return status == CF_OK ? cf_module_launch(module, &plan, parameters, stream) : status;
}

bool cf_pairwise_faces_kernel(cf_comm *comm, const cf_leg *leg)
{
    cf_pair_end *end = &comm->gpu.pinned->pair_end;
    CUdeviceptr first = CF_WINDOW_FIELD(&comm->window, comm->layout.rank, pairs.end);
    size_t index = (size_t)leg->peer * 2 + leg->receives;

    return cf_cu.copy_to_host(end, first + index * sizeof *end, sizeof *end, comm->gpu.stream) ==
               CUDA_SUCCESS &&
           cf_gpu_finish(&comm->gpu, &comm->patience) == CF_OK && end->heard.count > end->made;
}
