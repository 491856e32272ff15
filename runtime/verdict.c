#include "runtime/verdict.h"

#include <string.h>

void cf_verdict_add(struct cf_verdict *verdict, bool is_first, int rank,
                    const struct cf_signature *signature)
{
    struct cf_verdict own = {rank, signature->field[CF_FIELD_REFUSAL] ? rank : -1, *signature,
                             *signature};

    if (is_first)
        *verdict = own;
    else
        cf_verdict_merge(verdict, &own);
}

void cf_verdict_merge(struct cf_verdict *verdict, const struct cf_verdict *later)
{
    bool refuses = cf_verdict_is_refusal(later);

    if (cf_verdict_is_refusal(verdict) || (!cf_verdict_is_yes(verdict) && !refuses))
        return;
    if (!refuses && memcmp(&verdict->first, &later->first, sizeof later->first) != 0) {
        verdict->odd_rank = later->first_rank;
        verdict->odd = later->first;
    } else {
        verdict->odd_rank = later->odd_rank;
        verdict->odd = later->odd;
    }
}
