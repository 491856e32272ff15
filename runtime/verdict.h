/* Whether the ranks make the same call, in a form that is merged over any number of them. */
#ifndef CF_RUNTIME_VERDICT_H
#define CF_RUNTIME_VERDICT_H

#include <stdbool.h>

#include <collforge/channel.h>

/* The fields that must be equal on all ranks. */
struct cf_signature {
    uint64_t field[CF_FIELD_SEND];
};

struct cf_verdict {
    int32_t first_rank;
    int32_t odd_rank; /* one that refuses, else one that differs from the first, else -1 */
    struct cf_signature first;
    struct cf_signature odd;
};

/* These add further ranks. The first starts the verdict. */
void cf_verdict_add(struct cf_verdict *verdict, bool is_first, int rank,
                    const struct cf_signature *signature);
void cf_verdict_merge(struct cf_verdict *verdict, const struct cf_verdict *later);

static inline bool cf_verdict_is_yes(const struct cf_verdict *verdict)
{
    return verdict->odd_rank < 0;
}

static inline bool cf_verdict_is_refusal(const struct cf_verdict *verdict)
{
    return !cf_verdict_is_yes(verdict) && verdict->odd.field[CF_FIELD_REFUSAL] != 0;
}

#endif
