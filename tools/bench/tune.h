/* collforge-bench --tune: measures the switch points, and prints them as a setting. */
#ifndef CF_BENCH_TUNE_H
#define CF_BENCH_TUNE_H

#include "tools/kit/team.h"

/* A cf_team_body. `context` is the struct cf_bench_options. */
int cf_tune(const struct cf_member *member, void *context);

#endif
