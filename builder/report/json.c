#include "builder/report/report.h"

static void cc_json(struct cf_json *json, unsigned cc)
{
    cf_json_string(json, "cc", cf_format(json->buffer.arena, "%u.%u", CF_CC_PARTS(cc)));
}

static void code_json(struct cf_json *json, const struct cf_build_plan *plan, unsigned cc)
{
    cf_json_string(json, "code", cf_code_for_gpu(&plan->selection, cc));
    cf_json_begin_object(json, "ops");
    for (size_t i = 0; i < plan->op_count; i++) {
        const struct cf_op_plan *op = &plan->ops[i];

        if (op->op->wanted)
            cf_json_string(json, op->op->spec.name, cf_code_for_gpu(&op->selection, cc));
    }
    cf_json_end_object(json);
}

static void local_gpus_json(struct cf_json *json, const struct cf_report *report)
{
    const struct cf_gpus *gpus = &report->gpus;

    cf_json_string(json, "driver_cuda",
                   gpus->driver_cuda
                       ? cf_format(json->buffer.arena, "%u.%u", CF_CUDA_PARTS(gpus->driver_cuda))
                       : NULL);
    cf_json_string(json, "no_gpu_reason", gpus->count ? NULL : gpus->why_none);
    cf_json_begin_array(json, "local_gpus");
    for (size_t i = 0; i < gpus->count; i++) {
        cf_json_begin_object(json, NULL);
        cf_json_string(json, "name", gpus->items[i].name);
        cc_json(json, gpus->items[i].cc);
        code_json(json, &report->plan, gpus->items[i].cc);
        cf_json_end_object(json);
    }
    cf_json_end_array(json);
}

static void known_gpus_json(struct cf_json *json, const struct cf_build_plan *plan)
{
    cf_json_begin_array(json, "known_gpus");
    for (size_t i = 0; i < cf_cc_count; i++) {
        if (!cf_cc_table[i].gpus)
            continue;
        cf_json_begin_object(json, NULL);
        cf_json_string(json, "name", cf_cc_table[i].gpus);
        cc_json(json, cf_cc_table[i].cc);
        code_json(json, plan, cf_cc_table[i].cc);
        cf_json_end_object(json);
    }
    cf_json_end_array(json);
}

void cf_report_json(struct cf_json *json, const struct cf_report *report)
{
    cf_json_begin_object(json, NULL);
    cf_json_number(json, "format", 1);
    cf_build_plan_json(json, &report->plan);
    cf_selection_json(json, &report->plan.selection);
    cf_json_string(json, "host_compiler_problem", report->host_problem);
    cf_json_string(json, "ib_header", report->ib_header);
    local_gpus_json(json, report);
    known_gpus_json(json, &report->plan);
    cf_json_end_object(json);
}
