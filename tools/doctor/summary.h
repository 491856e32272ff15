/* A node in one line, and the report on a job. */
#ifndef CF_DOCTOR_SUMMARY_H
#define CF_DOCTOR_SUMMARY_H

#include "tools/doctor/report.h"

enum cf_trait {
    CF_TRAIT_VARIANT,
    CF_TRAIT_CPU,
    CF_TRAIT_KERNEL,
    CF_TRAIT_LIBCUDA,
    CF_TRAIT_GPUS,
    CF_TRAIT_NETWORK,
    CF_TRAIT_GPUDIRECT,
    CF_TRAIT_MEMLOCK,
    CF_TRAITS
};

/* It travels between nodes as it is. */
struct cf_summary {
    char host[HOST_NAME_MAX + 1];
    char traits[CF_TRAITS][CF_WORDS_MAX];
    char problem[1024]; /* the first */
    uint8_t problem_count;
    uint8_t gpus_work; /* it has some, and all passed */
};

struct cf_job_report {
    int ranks;
    int node_count;
    struct cf_summary *nodes;
    struct cf_check on_host;
    struct cf_check on_gpus;
};

void cf_summary_make(const struct cf_node *node, struct cf_summary *summary);

bool cf_job_report_is_ok(const struct cf_job_report *report);
void cf_job_report_print(const struct cf_job_report *report);
void cf_job_report_print_json(const struct cf_job_report *report);

#endif
