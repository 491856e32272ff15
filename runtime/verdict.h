/* Whether the ranks make the same call, in a form that is merged over any number of them. */
#ifndef CF_RUNTIME_VERDICT_H
#define CF_RUNTIME_VERDICT_H

#include <stdbool.h>
#include <stddef.h>

#include <collforge/channel.h>

/* The fields that must be equal on all ranks. */
struct cf_signature {
    uint64_t field[CF_FIELD_SEND];
};

/* Why a rank refuses, as the other ranks hear it. */
#define CF_REASON_BYTES (CF_ASIDE_WORDS * sizeof(uint64_t))

/* A refusal that is a mismatch: the root has the signature's detail for this rank's count. */
#define CF_REFUSAL_MISCOUNT 255

struct cf_verdict {
    int32_t first_rank;
    int32_t odd_rank; /* one that refuses, else one that differs from the first, else -1 */
    uint64_t
        balance; /* of an uneven call: not 0 if some rank has a wrong count, even after a yes */
    struct cf_signature first;
    struct cf_signature odd;
};

/* A verdict of no, with all that it takes to put it into words. */
struct cf_finding {
    uint64_t call; /* 0 for none; with CF_PAIRWISE set, `dispute` stands for the verdict */
    struct cf_verdict verdict;
    cf_dispute dispute;
    char reason[CF_REASON_BYTES]; /* of a refusal; not always terminated */
};

/* These add further ranks. The first starts the verdict. */
void cf_verdict_add(struct cf_verdict *verdict, bool is_first, int rank,
                    const struct cf_signature *signature);
void cf_verdict_merge(struct cf_verdict *verdict, const struct cf_verdict *later);

/* What a rank says in the search for that one, with the bytes that the root has for it. */
struct cf_signature cf_signature_recount(struct cf_signature own, uint64_t bytes, size_t element);

static inline bool cf_verdict_is_yes(const struct cf_verdict *verdict)
{
    return verdict->odd_rank < 0;
}

static inline bool cf_verdict_is_refusal(const struct cf_verdict *verdict)
{
    return !cf_verdict_is_yes(verdict) && verdict->odd.field[CF_FIELD_REFUSAL] != 0;
}

#endif
