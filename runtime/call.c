/* The launch path. It neither allocates nor waits, and keeps no count that a graph could freeze. */
#include "runtime/check.h"
#include "runtime/region.h"
#include <string.h>

/* Zeros for the second parameter of a kernel launched only to agree, of the most that CUDA allows.
 */
static unsigned char no_arguments[32764];

static cf_plan agreement_plan(const cf_comm *comm)
{
    return (cf_plan){.blocks = 1, .threads = CF_LISTENERS(comm->limits.ranks)};
}

static cf_launch agreement_launch(const cf_comm *comm)
{
    cf_launch launch = comm->launch;

    launch.agree_only = 1;
    launch.signature[CF_FIELD_SEND] = CF_PLACE_UNUSED;
    launch.signature[CF_FIELD_RECV] = CF_PLACE_UNUSED;
    return launch;
}

static cf_launch data_launch(const cf_comm *comm, const cf_call *call, const cf_plan *plan)
{
    cf_launch launch = comm->launch;

    launch.signature[CF_FIELD_SEND] = cf_regions_place(comm, &call->send, &launch.serial[0]);
    launch.signature[CF_FIELD_RECV] = cf_regions_place(comm, &call->recv, &launch.serial[1]);
    launch.send = call->send.address;
    launch.recv = (char *)call->recv.address;
    launch.bytes = cf_bytes(1, call->count, call->dtype);
    launch.piece = (uint32_t)plan->piece;
    launch.root = call->root;
    launch.redop = (int32_t)call->redop;
    return launch;
}

static cf_status launch_kernel(const struct cf_module *module, const cf_plan *plan,
                               cf_launch *launch, const void *arguments, CUstream stream)
{
    void *parameters[] = {launch, (void *)(arguments ? arguments : no_arguments)};

    return cf_driver_check(cf_cu.launch(module->kernels[plan->kernel], plan->blocks, 1, 1,
                                        plan->threads, 1, 1, 0, stream, parameters, NULL),
                           "launch the kernel");
}

cf_status cf_comm_launch_test(cf_comm *comm, uint64_t timeout_ns)
{
    cf_plan plan = agreement_plan(comm);
    cf_launch launch = agreement_launch(comm);

    launch.timeout_ns = timeout_ns;
    return launch_kernel(&comm->modules.items[0], &plan, &launch, NULL, comm->gpu.stream);
}

static enum cf_refusal make_plan(const cf_comm *comm, const struct cf_module *module,
                                 const cf_call *call, cf_plan *plan)
{
    cf_limits limits = comm->limits;

    memcpy(limits.switch_points, module->switch_points, sizeof limits.switch_points);
    module->op->plan(call, &limits, plan);
    return cf_plan_check(comm, module, plan);
}

/* How far a call has got. */
struct attempt {
    enum cf_refusal refusal; /* with the thread's last error as its detail */
    struct cf_capture *capture;
    bool launched;
};

static cf_status enqueue(cf_comm *comm, const struct cf_module *module, const cf_call *call,
                         CUstream stream, struct attempt *attempt)
{
    bool moves_data;
    cf_plan plan = {0};
    cf_launch launch;
    cf_status status = cf_order_before(&comm->order, stream, &attempt->capture);

    if (status != CF_OK)
        return status;
    if (!attempt->refusal)
        attempt->refusal = cf_call_check(comm, call, attempt->capture != NULL);
    if (!attempt->refusal && call->count > 0)
        attempt->refusal = make_plan(comm, module, call, &plan);
    moves_data = !attempt->refusal && call->count > 0;
    if (!moves_data)
        plan = agreement_plan(comm);
    launch = moves_data ? data_launch(comm, call, &plan) : agreement_launch(comm);
    cf_signature_pack(launch.signature, (size_t)(module - comm->modules.items), call, &plan,
                      attempt->refusal);

    status = launch_kernel(module, &plan, &launch, moves_data ? call->arguments : NULL, stream);
    attempt->launched = status == CF_OK;
    return attempt->launched ? cf_order_after(&comm->order, stream, attempt->capture) : status;
}

/* The peers count on every call. One that this rank dropped would pair up all later ones wrongly.
 */
static cf_status announce(cf_comm *comm, const struct cf_module *module, const cf_call *call)
{
    struct attempt attempt = {0};
    cf_status status;

    if (comm->context_ranks > 1 && (!call->stream || call->stream == CU_STREAM_LEGACY))
        status = cf_fail(CF_ERROR_ARGUMENT,
                         "ranks that share a CUDA context would wait for each other on its default "
                         "stream: give each a stream of its own");
    else
        status = enqueue(comm, module, call, call->stream, &attempt);
    if (status != CF_OK && !attempt.capture && !attempt.launched) {
        attempt.refusal = CF_REFUSAL_STREAM;
        status = enqueue(comm, module, call, comm->gpu.stream, &attempt);
    }
    if (status != CF_OK && !attempt.capture)
        cf_comm_break(comm);
    if (status != CF_OK || !attempt.refusal)
        return status;
    return cf_fail(CF_ERROR_REFUSED,
                   "rank %d refuses %s: %s. The call fails on every rank; once all have called "
                   "cf_comm_sync, the communicator works again",
                   comm->bootstrap.rank, module->op->name, cf_last_error());
}

static cf_status submit(cf_comm *comm, const cf_call *call)
{
    const struct cf_module *module;
    struct cf_visit visit;
    cf_status earlier;
    cf_status status;

    if (!call || call->size < offsetof(cf_call, refusal) + sizeof call->refusal)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_call_submit: set the call's size to sizeof(cf_call)");
    status = cf_modules_find(&comm->modules, call->op, &module);
    if (status != CF_OK)
        return status;
    earlier = cf_comm_check(comm);
    if (cf_status_lasts(earlier))
        return earlier;
    /* Behind a latched error, the kernel refuses the call by itself. */
    visit = cf_gpu_enter(&comm->gpu);
    status = announce(comm, module, call);
    cf_gpu_leave(&comm->gpu, visit);
    return earlier != CF_OK ? cf_comm_check(comm) : status;
}

cf_status cf_call_submit(cf_comm *comm, const cf_call *call)
{
    if (!comm)
        return cf_comm_fail_null(call && call->op ? call->op->name : __func__);
    return cf_comm_result(comm, submit(comm, call));
}
