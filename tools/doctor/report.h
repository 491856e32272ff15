/* The report on one node, and the words that the report on a job shares with it. */
#ifndef CF_DOCTOR_REPORT_H
#define CF_DOCTOR_REPORT_H

#include "tools/doctor/json.h"
#include "tools/doctor/node.h"

#define CF_REPORT_FORMAT 1
#define CF_WORDS_MAX 160

#ifdef __aarch64__
#define CF_CPU "aarch64"
#else
#define CF_CPU "x86_64"
#endif

void cf_report_print(const struct cf_node *node);
void cf_report_print_json(const struct cf_node *node);

/* "system", "compat", "setting", "loaded", "stub", or "none" where no library was found. */
const char *cf_report_source(const struct cf_libcuda *libcuda);

/* "cubin", "PTX" or "nothing". */
const char *cf_report_code(const struct cf_seen_gpu *gpu);

/* Writes "unlimited" or "8192 KiB", and returns it. */
const char *cf_report_memlock(const struct cf_node *node, char words[CF_WORDS_MAX]);

/* One row, for a check that has run. */
void cf_report_print_check(const char *memory, const struct cf_check *check);

/* An object, or null for a check that has not run. */
void cf_report_put_check(struct cf_json_out *out, const char *key, const struct cf_check *check);

#endif
