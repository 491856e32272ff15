/* What a build would do on this machine, and which GPUs would get code from it. */
#ifndef CF_BUILDER_REPORT_REPORT_H
#define CF_BUILDER_REPORT_REPORT_H

#include "builder/plan.h"
#include "builder/toolchain/verbs.h"

struct cf_report {
    struct cf_op_set ops;
    struct cf_gpus gpus;
    struct cf_build_plan plan;
    const char *host_problem;  /* why no host compiler serves; NULL if one does */
    const char *ib_header;     /* the path of infiniband/verbs.h, or NULL */
    const char *old_ib_header; /* one that is too old to use, or NULL */
};

/* A missing toolkit, compiler, header or GPU is a finding and no error. Fetches nothing. */
cf_status cf_report_make(const struct cf_context *context, struct cf_report *report);

/* To stdout. */
void cf_report_print(struct cf_arena *arena, const struct cf_report *report);

void cf_report_json(struct cf_json *json, const struct cf_report *report);

/* "cubin", "ptx" or "none": what a GPU gets of a selection. */
const char *cf_code_for_gpu(const struct cf_selection *selection, unsigned cc);

#endif
