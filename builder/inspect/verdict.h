/* Will it run there? */
#ifndef CF_BUILDER_INSPECT_VERDICT_H
#define CF_BUILDER_INSPECT_VERDICT_H

#include "builder/inspect/inspect.h"

/* 0 where it is not asked about. */
struct cf_machine {
    unsigned gpu_cc;
    unsigned driver; /* 535 */
};

enum cf_outcome {
    CF_OUTCOME_RUNS,
    CF_OUTCOME_FAILS,
    CF_OUTCOME_UNKNOWN /* the file does not tell */
};

struct cf_verdict {
    struct cf_machine machine;
    enum cf_outcome outcome;
    const char *reason;
    struct cf_target_set loaded;  /* what the GPU would load */
    struct cf_driver_need driver; /* for that; with no GPU named, the file's own */
};

struct cf_verdict cf_verdict_reach(struct cf_arena *arena, const struct cf_inspection *inspection,
                                   struct cf_machine machine);

/* "runs on CC 9.0 with driver 580", "does not run on CC 7.0", and so on. */
const char *cf_verdict_headline(struct cf_arena *arena, const struct cf_verdict *verdict);

#endif
