/* The little of PMIx's binary interface that we use, so that building needs no PMIx headers. */
#ifndef CF_RUNTIME_LAUNCH_PMIX_ABI_H
#define CF_RUNTIME_LAUNCH_PMIX_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CF_PMIX_JOB_SIZE "pmix.job.size"
#define CF_PMIX_COLLECT_DATA "pmix.collect"
#define CF_PMIX_IMMEDIATE "pmix.immediate"
#define CF_PMIX_RANK_WILDCARD (UINT32_MAX - 1)

enum {
    CF_PMIX_SUCCESS = 0,
    CF_PMIX_OPERATION_SUCCEEDED = -157, /* at once, so no callback follows */

    CF_PMIX_BOOL = 1,
    CF_PMIX_STRING = 3,
    CF_PMIX_UINT32 = 14,

    CF_PMIX_GLOBAL = 3
};

struct cf_pmix_proc {
    char nspace[256];
    uint32_t rank;
};

struct cf_pmix_value {
    uint16_t type;
    union {
        bool flag;
        char *string;
        uint32_t uint32;
        void *largest[3];
    } data;
};

struct cf_pmix_info {
    char key[512];
    uint32_t flags;
    struct cf_pmix_value value;
};

/* X(result, name after "PMIx_", parameters), in terms of the three structures' types. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CF_PMIX_FUNCTIONS(X, Proc, Value, Info)                                                    \
    X(int, Init, (Proc *, Info *, size_t))                                                         \
    X(int, Finalize, (const Info *, size_t))                                                       \
    X(int, Put, (uint8_t, const char *, Value *))                                                  \
    X(int, Commit, (void))                                                                         \
    X(int, Fence_nb, (const Proc *, size_t, const Info *, size_t, void (*)(int, void *), void *))  \
    X(int, Get, (const Proc *, const char *, const Info *, size_t, Value **))                      \
    X(const char *, Error_string, (int))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
