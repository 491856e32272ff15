#include "builder/report/report.h"

#include "builder/cli.h"

cf_status cf_command_report(struct cf_context *context)
{
    struct cf_json json = {.buffer.arena = context->arena};
    struct cf_report report;
    cf_status status = cf_report_make(context, &report);

    if (status != CF_OK)
        return status;
    if (context->options.json) {
        cf_report_json(&json, &report);
        cf_json_print(&json);
    } else {
        cf_report_print(context->arena, &report);
    }
    return cf_build_plan_check_left(context->arena, &report.plan);
}
