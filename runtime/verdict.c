#include "runtime/verdict.h"

#include <string.h>

static bool is_uneven(const struct cf_signature *signature)
{
    return (signature->field[CF_FIELD_CALL] & CF_CALL_UNEVEN) != 0;
}

static bool differ(const struct cf_signature *a, const struct cf_signature *b)
{
    for (int field = 0; field < CF_FIELD_SEND; field++)
        if (a->field[field] != b->field[field] &&
            !(is_uneven(a) && (field == CF_FIELD_COUNT || field == CF_FIELD_DETAIL)))
            return true;
    return false;
}

struct cf_signature cf_signature_recount(struct cf_signature own, uint64_t bytes, size_t element)
{
    own.field[CF_FIELD_DETAIL] = bytes / element;
    if (own.field[CF_FIELD_DETAIL] != own.field[CF_FIELD_COUNT])
        own.field[CF_FIELD_REFUSAL] = CF_REFUSAL_MISCOUNT;
    return own;
}

static void start(struct cf_verdict *verdict, int rank, const struct cf_signature *signature)
{
    verdict->first_rank = rank;
    verdict->odd_rank = signature->field[CF_FIELD_REFUSAL] ? rank : -1;
    verdict->balance = is_uneven(signature)
                           ? CF_COUNT_HASH(rank, signature->field[CF_FIELD_COUNT]) -
                                 signature->field[CF_FIELD_DETAIL]
                           : 0;
    verdict->first = *signature;
    verdict->odd = *signature;
}

void cf_verdict_add(struct cf_verdict *verdict, bool is_first, int rank,
                    const struct cf_signature *signature)
{
    struct cf_verdict own;

    if (is_first) {
        start(verdict, rank, signature);
    } else if (is_uneven(signature) || memcmp(signature, &verdict->first, sizeof *signature) != 0) {
        start(&own, rank, signature);
        cf_verdict_merge(verdict, &own);
    }
}

void cf_verdict_merge(struct cf_verdict *verdict, const struct cf_verdict *later)
{
    bool refuses = cf_verdict_is_refusal(later);

    verdict->balance += later->balance;
    if (cf_verdict_is_refusal(verdict) || (!cf_verdict_is_yes(verdict) && !refuses))
        return;
    if (!refuses && differ(&verdict->first, &later->first)) {
        verdict->odd_rank = later->first_rank;
        verdict->odd = later->first;
    } else {
        verdict->odd_rank = later->odd_rank;
        verdict->odd = later->odd;
    }
}
