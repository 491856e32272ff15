/* Where every call comes in, and the calls that block. */
#include <string.h>

#include "runtime/check.h"
#include "runtime/pairwise/launch.h"

static cf_status fail_refusing(const cf_comm *comm, const cf_call *call, const char *cause,
                               bool latches)
{
    char name[CF_MESSAGE_MAX] = "";

    cf_layout_name(&comm->layout, comm->layout.rank, name);
    return cf_fail(CF_ERROR_REFUSED, "%s refuses the call: %s. It fails on %s%s", name, cause,
                   call->legs ? "its peers too" : "every rank",
                   latches ? "; once all have called cf_comm_sync, the communicator works again"
                           : "");
}

static cf_status enqueue(cf_comm *comm, const struct cf_module *module, const cf_call *call)
{
    cf_status earlier = cf_comm_check(comm);
    struct cf_visit visit;
    cf_status status;

    if (cf_status_lasts(earlier))
        return earlier;
    /* Behind a latched error, the call is refused when its turn comes. */
    visit = cf_gpu_enter(&comm->gpu);
    status = cf_comm_enqueue(comm, module, call);
    cf_gpu_leave(&comm->gpu, visit);
    if (earlier != CF_OK)
        return cf_comm_check(comm);
    return status == CF_ERROR_REFUSED ? fail_refusing(comm, call, cf_last_error(), true) : status;
}

/* Returns the error that they have left. */
static cf_status finish_gpu_calls(cf_comm *comm)
{
    struct cf_visit visit;
    cf_status status;

    if (!cf_order_may_be_busy(&comm->order))
        return cf_comm_check(comm);
    visit = cf_gpu_enter(&comm->gpu);
    status = cf_comm_drain(comm);
    /* The peers count on this call. Without it, all later ones would pair up wrongly. */
    if (status != CF_OK)
        cf_comm_break(comm);
    cf_gpu_leave(&comm->gpu, visit);
    return status == CF_OK ? cf_comm_check(comm) : status;
}

/* A blocking call on a communicator whose GPU calls bypass the engine. */
struct blocked {
    cf_comm *comm;
    const struct cf_module *module;
    const struct cf_errand *errand;
    bool answered;
    cf_status status; /* of that */
};

static bool faces_kernel(void *context, const cf_leg *leg)
{
    cf_comm *comm = ((struct blocked *)context)->comm;
    struct cf_visit visit = cf_gpu_enter(&comm->gpu);
    bool faces = leg ? cf_pairwise_faces_kernel(comm, leg) : cf_comm_faces_kernel(comm);

    cf_gpu_leave(&comm->gpu, visit);
    return faces;
}

/* The kernels' verdict is a no. `leg` is NULL for a collective. */
static bool answer_kernels(void *context, const cf_leg *leg)
{
    struct blocked *blocked = context;
    cf_comm *comm = blocked->comm;
    struct cf_visit visit = cf_gpu_enter(&comm->gpu);

    blocked->answered = true;
    blocked->status = cf_comm_answer_kernels(comm, blocked->module, blocked->errand, leg);
    if (blocked->status == CF_OK)
        blocked->status = cf_comm_drain(comm);
    if (blocked->status != CF_OK)
        cf_comm_break(comm);
    cf_gpu_leave(&comm->gpu, visit);
    return blocked->status == CF_OK;
}

/* A blocking call returns that verdict, and does not leave it latched. */
static cf_status collect_answer(const struct blocked *blocked)
{
    if (blocked->status != CF_OK)
        return blocked->status;
    if (blocked->errand->signature.field[CF_FIELD_REFUSAL] == CF_REFUSAL_EARLIER)
        return cf_comm_check(blocked->comm);
    return cf_comm_sync(blocked->comm);
}

static cf_status run(cf_comm *comm, const struct cf_module *module, const cf_call *call,
                     enum cf_refusal refusal, const char *reason)
{
    struct cf_errand errand = cf_errand_of(&comm->modules, module, call, refusal, reason);
    struct blocked blocked = {comm, module, &errand, .status = CF_OK};
    cf_status status = CF_OK;
    bool finished;

    errand.patience = &comm->patience;
    if (comm->path == CF_PATH_KERNELS)
        errand.lookout = (struct cf_lookout){faces_kernel, answer_kernels, &blocked};
    cf_proxy_hold(&comm->proxy);
    finished = cf_flow_run(&comm->flow, &errand);
    if (comm->flow.withdrawn)
        answer_kernels(&blocked, NULL);
    if (blocked.answered) {
        status = collect_answer(&blocked);
    } else if (!finished) {
        status = cf_comm_check(comm);
    } else if (!cf_verdict_is_yes(&comm->flow.verdict)) {
        struct cf_finding finding = cf_flow_finding(&comm->flow);

        status = cf_finding_explain(comm, &finding);
    }
    cf_proxy_let_go(&comm->proxy);
    return status;
}

static cf_status run_refusing(cf_comm *comm, const struct cf_module *module, const cf_call *call,
                              enum cf_refusal refusal)
{
    char cause[CF_MESSAGE_MAX];
    cf_status status;

    cf_error_copy(cause, sizeof cause);
    status = run(comm, module, call, refusal, cause);
    if (cf_status_lasts(status))
        return status;
    return refusal == CF_REFUSAL_EARLIER ? cf_comm_check(comm)
                                         : fail_refusing(comm, call, cause, false);
}

cf_status cf_comm_block(cf_comm *comm, const struct cf_module *module, const cf_call *call)
{
    const struct cf_gpu *gpu = comm->path == CF_PATH_NONE ? NULL : &comm->gpu;
    cf_status earlier = finish_gpu_calls(comm);
    enum cf_refusal refusal;

    if (cf_status_lasts(earlier))
        return earlier;
    refusal = earlier == CF_OK ? cf_call_check(comm, module, call, gpu) : CF_REFUSAL_EARLIER;
    return refusal ? run_refusing(comm, module, call, refusal)
                   : run(comm, module, call, refusal, "");
}

static cf_status submit(cf_comm *comm, const cf_call *call)
{
    const struct cf_module *module;
    cf_call whole;
    cf_status status;

    if (!call || call->size < offsetof(cf_call, refusal) + sizeof call->refusal)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_call_submit: set the call's size to sizeof(cf_call)");
    if (call->size < sizeof whole) {
        memset(&whole, 0, sizeof whole);
        call = memcpy(&whole, call, call->size);
    }
    status = cf_modules_find(&comm->modules, call->op, &module);
    if (status != CF_OK)
        return status;
    if (call->memory == CF_MEMORY_HOST || comm->path == CF_PATH_NONE)
        return cf_comm_block(comm, module, call);
    return enqueue(comm, module, call);
}

cf_status cf_call_submit(cf_comm *comm, const cf_call *call)
{
    if (cf_comm_usable(comm, call && call->op ? call->op->name : __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    return cf_comm_result(comm, submit(comm, call));
}

cf_status cf_comm_refuse(cf_comm *comm, const char *reason, cf_memory memory, cf_stream stream)
{
    if (cf_comm_usable(comm, __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    /* A refusal outweighs any difference, so any op will do. */
    return cf_call_submit(comm,
                          &(cf_call){sizeof(cf_call), comm->modules.items[0].op, memory, stream,
                                     .refusal = reason && *reason ? reason : "it gives no reason"});
}
