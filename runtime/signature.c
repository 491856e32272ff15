#include "runtime/signature.h"

#include <inttypes.h>

#include "base/text.h"
#include "runtime/pairwise/dispute.h"

/* Bit positions in CF_FIELD_CALL; the root fills the low half. */
enum {
    REDOP_AT = 32,
    DTYPE_AT = 40,
    OP_AT = 48,
    MEMORY_AT = 56,
    MEMORY_MASK = 0x7f
};

void cf_signature_pack(uint64_t signature[CF_FIELD_SEND], size_t op, const cf_call *call,
                       const cf_plan *plan, enum cf_refusal refusal)
{
    signature[CF_FIELD_CALL] = (call->uneven ? CF_CALL_UNEVEN : 0) |
                               (uint64_t)(call->memory & MEMORY_MASK) << MEMORY_AT |
                               (uint64_t)op << OP_AT | (uint64_t)(uint8_t)call->dtype << DTYPE_AT |
                               (uint64_t)(uint8_t)call->redop << REDOP_AT | (uint32_t)call->root;
    signature[CF_FIELD_COUNT] = call->count;
    signature[CF_FIELD_DETAIL] = call->detail;
    signature[CF_FIELD_PLAN] = (uint64_t)plan->kernel << 48 | (uint64_t)plan->blocks << 36 |
                               (uint64_t)plan->threads << 24 | plan->piece;
    signature[CF_FIELD_REFUSAL] = refusal;
}

struct cf_errand cf_errand_of(const struct cf_modules *modules, const struct cf_module *module,
                              const cf_call *call, enum cf_refusal refusal, const char *reason)
{
    static const cf_plan no_plan = {0};
    bool runs = call->legs || (!refusal && (call->count > 0 || call->uneven));
    struct cf_signature signature;

    cf_signature_pack(signature.field, (size_t)(module - modules->items), call, &no_plan, refusal);
    return (struct cf_errand){call, signature, reason, runs ? module->run : NULL,
                              .switch_points = module->switch_points};
}

cf_dtype cf_signature_dtype(const struct cf_signature *signature)
{
    return (cf_dtype)(uint8_t)(signature->field[CF_FIELD_CALL] >> DTYPE_AT);
}

/* Appends "rank 3 (host) called allreduce with count 8, type f32", naming what `other` lacks. */
static void describe(const cf_comm *comm, int rank, const uint64_t *own, const uint64_t *other,
                     char *message)
{
    uint64_t call = own[CF_FIELD_CALL];
    uint64_t differing = call ^ other[CF_FIELD_CALL];
    size_t op = (uint8_t)(call >> OP_AT);
    const char *dtype = cf_dtype_name((cf_dtype)(uint8_t)(call >> DTYPE_AT));
    const char *redop = cf_redop_name((cf_redop)(uint8_t)(call >> REDOP_AT));

    cf_layout_name(&comm->layout, rank, message);
    if (op == CF_SPLIT_INDEX) {
        cf_text_append(message, CF_MESSAGE_MAX, " called cf_comm_split");
        return;
    }
    cf_text_append(message, CF_MESSAGE_MAX, " called %s%s with count %" PRIu64 ", type %s",
                   op < comm->modules.count ? comm->modules.items[op].op->name : "an unknown op",
                   call & CF_CALL_UNEVEN ? "v" : "", own[CF_FIELD_COUNT],
                   dtype ? dtype : "unknown");
    if (differing >> MEMORY_AT & MEMORY_MASK)
        cf_text_append(message, CF_MESSAGE_MAX, ", %s memory",
                       (call >> MEMORY_AT & MEMORY_MASK) == CF_MEMORY_HOST ? "host" : "GPU");
    if ((uint8_t)(differing >> OP_AT))
        return;
    if ((uint8_t)(differing >> REDOP_AT))
        cf_text_append(message, CF_MESSAGE_MAX, ", reduction %s", redop ? redop : "unknown");
    if ((uint32_t)differing)
        cf_text_append(message, CF_MESSAGE_MAX, ", root %" PRId32, (int32_t)(uint32_t)call);
    if ((call | differing) & CF_CALL_UNEVEN)
        return;
    if (own[CF_FIELD_DETAIL] != other[CF_FIELD_DETAIL])
        cf_text_append(message, CF_MESSAGE_MAX, ", further arguments %#" PRIx64,
                       own[CF_FIELD_DETAIL]);
    else if (!differing && own[CF_FIELD_COUNT] == other[CF_FIELD_COUNT])
        cf_text_append(message, CF_MESSAGE_MAX, ", plan %#" PRIx64, own[CF_FIELD_PLAN]);
}

static cf_status explain_miscount(const cf_comm *comm, const struct cf_finding *finding)
{
    const uint64_t *odd = finding->verdict.odd.field;
    char message[CF_MESSAGE_MAX] = "";

    describe(comm, finding->verdict.odd_rank, odd, odd, message);
    cf_text_append(message, sizeof message, ", but the root, ");
    cf_layout_name(&comm->layout,
                   (int)((uint32_t)odd[CF_FIELD_CALL] % (uint32_t)comm->layout.ranks), message);
    return cf_fail(CF_ERROR_MISMATCH, "call %" PRIu64 ": %s, has count %" PRIu64 " for it",
                   finding->call, message, odd[CF_FIELD_DETAIL]);
}

const char *cf_refusal_reason(uint64_t refusal, const struct cf_finding *finding)
{
    return refusal == CF_REFUSAL_EARLIER ? "cf_comm_sync has yet to report an earlier error there"
                                         : finding->reason;
}

cf_status cf_finding_explain(const cf_comm *comm, const struct cf_finding *finding)
{
    const struct cf_verdict *verdict = &finding->verdict;
    uint64_t refusal = verdict->odd.field[CF_FIELD_REFUSAL];
    uint64_t call = finding->call;
    char message[CF_MESSAGE_MAX] = "";

    if (call & CF_PAIRWISE)
        return cf_dispute_explain(comm, finding);
    if (refusal == CF_REFUSAL_MISCOUNT)
        return explain_miscount(comm, finding);
    if (refusal) {
        cf_layout_name(&comm->layout, verdict->odd_rank, message);
        return cf_fail(CF_ERROR_REFUSED, "call %" PRIu64 ": %s refused it: %.*s", call, message,
                       (int)sizeof finding->reason, cf_refusal_reason(refusal, finding));
    }
    describe(comm, verdict->first_rank, verdict->first.field, verdict->odd.field, message);
    cf_text_append(message, sizeof message, ", but ");
    describe(comm, verdict->odd_rank, verdict->odd.field, verdict->first.field, message);
    return cf_fail(CF_ERROR_MISMATCH, "call %" PRIu64 ": %s; every rank must make the same call",
                   call, message);
}
