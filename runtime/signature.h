/* What the ranks compare in each call, and how to say in words where they differ. */
#ifndef CF_RUNTIME_SIGNATURE_H
#define CF_RUNTIME_SIGNATURE_H

#include "runtime/communicator.h"

/* Why a rank refuses a call. These travel between ranks, so the values are fixed. */
enum cf_refusal {
    CF_REFUSAL_NONE,
    CF_REFUSAL_EARLIER = CF_REFUSAL_LATCHED,
    CF_REFUSAL_OP,
    CF_REFUSAL_MEMORY,
    CF_REFUSAL_TYPE,
    CF_REFUSAL_ROOT,
    CF_REFUSAL_SIZE,
    CF_REFUSAL_BUFFER,
    CF_REFUSAL_OVERLAP,
    CF_REFUSAL_STREAM,
    CF_REFUSAL_NO_GPU,
    CF_REFUSAL_NO_PATH
};

/* Fills the fields that must be equal. `op` is the index of the op's module. */
void cf_signature_pack(uint64_t signature[CF_FIELD_SEND], size_t op, const cf_call *call,
                       const cf_plan *plan, enum cf_refusal refusal);

/* A call as the host's engine takes it, but for its patience and queue. */
struct cf_errand cf_errand_of(const struct cf_modules *modules, const struct cf_module *module,
                              const cf_call *call, enum cf_refusal refusal, const char *reason);

cf_dtype cf_signature_dtype(const struct cf_signature *signature);

/* Up to CF_REASON_BYTES, and not always terminated. */
const char *cf_refusal_reason(uint64_t refusal, const struct cf_finding *finding);

/* The error for a verdict of no. */
cf_status cf_finding_explain(const cf_comm *comm, const struct cf_finding *finding);

#endif
