#include "runtime/pairwise/dispute.h"

#include <inttypes.h>

#include "base/text.h"
#include "runtime/signature.h"

/* Appends "rank 3 (host) sends count 8, type f32". */
static void describe(const cf_comm *comm, const cf_dispute *dispute, bool receives, char *message)
{
    bool is_own = receives == (dispute->receives != 0);
    const cf_terms *terms = is_own ? &dispute->own : &dispute->theirs;
    const char *dtype = cf_dtype_name((cf_dtype)terms->dtype);

    cf_layout_name(&comm->layout, is_own ? comm->layout.rank : dispute->peer, message);
    cf_text_append(message, CF_MESSAGE_MAX, " %s count %" PRIu64 ", type %s",
                   receives ? "receives" : "sends",
                   dtype ? terms->bytes / cf_dtype_size((cf_dtype)terms->dtype) : terms->bytes,
                   dtype ? dtype : "unknown");
    if (dispute->own.memory != dispute->theirs.memory)
        cf_text_append(message, CF_MESSAGE_MAX, ", %s memory",
                       terms->memory == CF_MEMORY_HOST ? "host" : "GPU");
}

cf_status cf_dispute_explain(const cf_comm *comm, const struct cf_finding *finding)
{
    const cf_dispute *dispute = &finding->dispute;
    uint32_t refusal = dispute->own.refusal ? dispute->own.refusal : dispute->theirs.refusal;
    char message[CF_MESSAGE_MAX] = "";

    if (refusal) {
        cf_layout_name(&comm->layout, dispute->peer, message);
        return cf_fail(CF_ERROR_REFUSED, "%s refused to send or receive: %.*s", message,
                       (int)sizeof finding->reason, cf_refusal_reason(refusal, finding));
    }
    describe(comm, dispute, false, message);
    cf_text_append(message, sizeof message, ", but ");
    describe(comm, dispute, true, message);
    return cf_fail(CF_ERROR_MISMATCH, "%s; a send and its receive must be alike", message);
}
