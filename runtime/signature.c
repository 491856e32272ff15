#include "runtime/signature.h"

#include <inttypes.h>

#include "base/text.h"

/* Bit positions in CF_FIELD_CALL; the root fills the low half. */
enum {
    REDOP_AT = 32,
    DTYPE_AT = 40,
    OP_AT = 48
};

void cf_signature_pack(uint64_t signature[CF_FIELDS], size_t op, const cf_call *call,
                       const cf_plan *plan, enum cf_refusal refusal)
{
    signature[CF_FIELD_CALL] = (uint64_t)op << OP_AT | (uint64_t)(uint8_t)call->dtype << DTYPE_AT |
                               (uint64_t)(uint8_t)call->redop << REDOP_AT | (uint32_t)call->root;
    signature[CF_FIELD_COUNT] = call->count;
    signature[CF_FIELD_DETAIL] = call->detail;
    signature[CF_FIELD_PLAN] = (uint64_t)plan->kernel << 48 | (uint64_t)plan->blocks << 36 |
                               (uint64_t)plan->threads << 24 | plan->piece;
    signature[CF_FIELD_REFUSAL] = refusal;
}

static const char *refusal_text(uint64_t refusal)
{
    static const char *const texts[] = {
        [CF_REFUSAL_LATCHED] = "cf_comm_sync has yet to report an earlier error there",
        [CF_REFUSAL_OP] = "the op does not accept its arguments",
        [CF_REFUSAL_MEMORY] = "its kind of memory is not supported",
        [CF_REFUSAL_TYPE] = "its type or reduction is unknown",
        [CF_REFUSAL_ROOT] = "its root is not a rank",
        [CF_REFUSAL_SIZE] = "its count is too large",
        [CF_REFUSAL_BUFFER] = "a buffer is NULL, misaligned or not GPU memory",
        [CF_REFUSAL_OVERLAP] = "its buffers overlap without being in place",
        [CF_REFUSAL_STREAM] = "it cannot launch on the stream that it was given",
    };

    return refusal < CF_COUNT_OF(texts) ? texts[refusal] : "its reason is unknown here";
}

/* Appends "rank 3 (host) called allreduce with count 8, type f32", naming what `other` lacks. */
static void describe(const cf_comm *comm, int rank, const uint64_t *own, const uint64_t *other,
                     char *message)
{
    uint64_t call = own[CF_FIELD_CALL];
    uint64_t differing = call ^ other[CF_FIELD_CALL];
    size_t op = call >> OP_AT;
    const char *dtype = cf_dtype_name((cf_dtype)(uint8_t)(call >> DTYPE_AT));
    const char *redop = cf_redop_name((cf_redop)(uint8_t)(call >> REDOP_AT));

    cf_bootstrap_name(&comm->bootstrap, rank, message);
    cf_text_append(message, CF_MESSAGE_MAX, " called %s with count %" PRIu64 ", type %s",
                   op < comm->modules.count ? comm->modules.items[op].op->name : "an unknown op",
                   own[CF_FIELD_COUNT], dtype ? dtype : "unknown");
    if (differing >> OP_AT)
        return;
    if ((uint8_t)(differing >> REDOP_AT))
        cf_text_append(message, CF_MESSAGE_MAX, ", reduction %s", redop ? redop : "unknown");
    if ((uint32_t)differing)
        cf_text_append(message, CF_MESSAGE_MAX, ", root %" PRId32, (int32_t)(uint32_t)call);
    if (own[CF_FIELD_DETAIL] != other[CF_FIELD_DETAIL])
        cf_text_append(message, CF_MESSAGE_MAX, ", further arguments %#" PRIx64,
                       own[CF_FIELD_DETAIL]);
    else if (!differing && own[CF_FIELD_COUNT] == other[CF_FIELD_COUNT])
        cf_text_append(message, CF_MESSAGE_MAX, ", plan %#" PRIx64, own[CF_FIELD_PLAN]);
}

static bool differ(const uint64_t *a, const uint64_t *b)
{
    for (int field = 0; field < CF_FIELD_SEND; field++)
        if (a[field] != b[field])
            return true;
    return false;
}

cf_status cf_signature_explain(const cf_comm *comm, const cf_report *report)
{
    int ranks = comm->bootstrap.ranks;
    char message[CF_MESSAGE_MAX] = "";
    int odd = 0;

    for (int rank = 0; rank < ranks; rank++) {
        uint64_t refusal = report->signature[rank][CF_FIELD_REFUSAL];

        if (refusal == CF_REFUSAL_NONE)
            continue;
        cf_bootstrap_name(&comm->bootstrap, rank, message);
        return cf_fail(CF_ERROR_REFUSED, "call %" PRIu64 ": %s refused it: %s", report->latched,
                       message, refusal_text(refusal));
    }
    while (odd < ranks - 1 && !differ(report->signature[0], report->signature[odd]))
        odd++;
    describe(comm, 0, report->signature[0], report->signature[odd], message);
    cf_text_append(message, sizeof message, ", but ");
    describe(comm, odd, report->signature[odd], report->signature[0], message);
    return cf_fail(CF_ERROR_MISMATCH, "call %" PRIu64 ": %s; every rank must make the same call",
                   report->latched, message);
}
