/* The launch path. It neither allocates nor waits, and keeps no count that a graph could freeze. */
#include <string.h>

#include "base/text.h"
#include "runtime/check.h"
#include "runtime/pairwise/launch.h"
#include "runtime/region.h"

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

static void give_reason(cf_launch *launch, const char *reason)
{
    launch->has_aside = 1;
    cf_text_append((char *)launch->aside, sizeof launch->aside, "%s", reason);
}

static uint64_t place_of(const cf_comm *comm, const cf_buffer *buffer, bool hidden,
                         uint64_t *serial)
{
    return hidden && buffer->shared ? CF_PLACE_PRIVATE : cf_regions_place(comm, buffer, serial);
}

static cf_launch data_launch(const cf_comm *comm, const cf_call *call, const cf_plan *plan)
{
    /* Peers know nothing of this rank's factor, or of its strides. */
    bool hidden = plan->staged || call->factor_memory;
    cf_launch launch = comm->launch;

    launch.signature[CF_FIELD_SEND] =
        place_of(comm, &call->send, hidden || call->send_spread.block, &launch.serial[0]);
    launch.signature[CF_FIELD_RECV] =
        place_of(comm, &call->recv, hidden || call->recv_spread.block, &launch.serial[1]);
    launch.has_aside = call->parts != NULL;
    for (int rank = 0; call->parts && rank < launch.ranks; rank++)
        launch.aside[rank] = call->parts[rank].bytes;
    launch.send = call->send.address;
    launch.recv = (char *)call->recv.address;
    launch.bytes = cf_bytes(1, call->count, call->dtype);
    launch.piece = (uint32_t)plan->piece;
    launch.root = call->root;
    launch.redop = (int32_t)call->redop;
    launch.dtype = (uint16_t)call->dtype;
    launch.factor_memory = (uint16_t)call->factor_memory;
    launch.factor = call->factor;
    return launch;
}

static cf_status launch_kernel(const struct cf_module *module, const cf_plan *plan,
                               cf_launch *launch, const void *arguments, CUstream stream)
{
    void *parameters[] = {launch, (void *)(arguments ? arguments : no_arguments)};

    return cf_module_launch(module, plan, parameters, stream);
}

/* How far a call has got. */
struct attempt {
    enum cf_refusal refusal; /* with the thread's last error as its detail */
    struct cf_capture *capture;
    bool launched;
};

static cf_status launch_relay(cf_comm *comm, struct cf_request request, CUstream stream,
                              bool captured)
{
    cf_relay_launch launch = cf_proxy_prepare(&comm->proxy, &request, comm->limits.max_blocks);
    CUfunction kernel = request.module ? request.module->relay : NULL;
    void *parameters[] = {&launch};
    CUresult result = cf_cu.launch(kernel ? kernel : comm->modules.relay, request.blocks, 1, 1,
                                   CF_MAX_THREADS, 1, 1, 0, stream, parameters, NULL);

    if (result == CUDA_SUCCESS)
        cf_proxy_summon(&comm->proxy, captured);
    return cf_driver_check(result, "launch the kernel");
}

static cf_status deposit_for_proxy(cf_comm *comm, const struct cf_module *module, const void *to,
                                   const void *table, size_t bytes, CUstream stream)
{
    return cf_module_deposit(module, (CUdeviceptr)cf_queue_seen_by_gpu(&comm->proxy.queue, to),
                             table, bytes, stream);
}

static cf_status launch_relayed(cf_comm *comm, const struct cf_module *module, const cf_call *call,
                                CUstream stream, const struct attempt *attempt)
{
    struct cf_request request = {*call, module, .refusal = attempt->refusal};
    cf_status status = CF_OK;

    if (attempt->refusal)
        cf_text_append(request.reason, sizeof request.reason, "%s", cf_last_error());
    if (call->legs)
        status = deposit_for_proxy(comm, module, comm->flow.pairwise.legs, call->legs,
                                   call->leg_count * sizeof *call->legs, stream);
    else if (call->parts && !attempt->refusal)
        status = deposit_for_proxy(comm, module, comm->flow.parts, call->parts,
                                   (size_t)comm->layout.ranks * sizeof *call->parts, stream);
    return status == CF_OK ? launch_relay(comm, request, stream, attempt->capture != NULL) : status;
}

cf_status cf_comm_launch_test(cf_comm *comm, uint64_t timeout_ns)
{
    cf_plan plan = agreement_plan(comm);
    cf_launch launch = agreement_launch(comm);

    if (comm->path == CF_PATH_RELAY)
        return launch_relay(comm, (struct cf_request){.call.memory = CF_MEMORY_GPU},
                            comm->gpu.stream, false);
    launch.timeout_ns = timeout_ns;
    return launch_kernel(&comm->modules.items[0], &plan, &launch, NULL, comm->gpu.stream);
}

bool cf_comm_faces_kernel(cf_comm *comm)
{
    struct cf_pinned *pinned = comm->gpu.pinned;
    int rank = comm->layout.rank;
    CUresult result =
        cf_cu.copy_to_host(&pinned->epoch_sample, CF_WINDOW_FIELD(&comm->window, rank, epoch),
                           sizeof pinned->epoch_sample, comm->gpu.stream);

    for (size_t i = 0; i < 2 && result == CUDA_SUCCESS; i++)
        result = cf_cu.copy_to_host(pinned->signatures[i],
                                    CF_WINDOW_FIELD(&comm->window, rank, mailbox[0].signature) +
                                        i * sizeof(cf_mailbox),
                                    sizeof pinned->signatures[i], comm->gpu.stream);
    if (result != CUDA_SUCCESS || cf_gpu_finish(&comm->gpu, &comm->patience) != CF_OK)
        return false;
    for (int peer = 0; peer < comm->layout.ranks; peer++)
        if (pinned->signatures[pinned->epoch_sample % 2][peer][0] >> 32 ==
            (uint32_t)(pinned->epoch_sample | CF_FLAG_PERIOD))
            return true;
    return false;
}

static cf_status answer_collective(cf_comm *comm, const struct cf_module *module,
                                   const struct cf_errand *errand)
{
    cf_plan plan = agreement_plan(comm);
    cf_launch launch = agreement_launch(comm);

    memcpy(launch.signature, &errand->signature, sizeof errand->signature);
    give_reason(&launch, errand->reason);
    /* cf_comm_split has no kernel, and any op's can agree. */
    if (!module->kernels)
        module = comm->modules.items;
    return launch_kernel(module, &plan, &launch, NULL, comm->gpu.stream);
}

cf_status cf_comm_answer_kernels(cf_comm *comm, const struct cf_module *module,
                                 const struct cf_errand *errand, const cf_leg *leg)
{
    cf_call one = {sizeof one, module->op, errand->call->memory, .legs = leg, .leg_count = 1};
    enum cf_refusal refusal = (enum cf_refusal)errand->signature.field[CF_FIELD_REFUSAL];
    struct cf_capture *capture;
    cf_status status = cf_order_before(&comm->order, comm->gpu.stream, &capture);

    if (status == CF_OK)
        status =
            leg ? cf_pairwise_launch(comm, module, &one, refusal, errand->reason, comm->gpu.stream)
                : answer_collective(comm, module, errand);
    return status == CF_OK ? cf_order_after(&comm->order, comm->gpu.stream, capture) : status;
}

static enum cf_refusal make_plan(const cf_comm *comm, const struct cf_module *module,
                                 const cf_call *call, cf_plan *plan)
{
    cf_limits limits = comm->limits;

    memcpy(limits.switch_points, module->switch_points, sizeof limits.switch_points);
    module->op->plan(call, &limits, plan);
    return cf_plan_check(comm, module, plan);
}

static cf_status launch_planned(cf_comm *comm, const struct cf_module *module, const cf_call *call,
                                CUstream stream, enum cf_refusal *refusal)
{
    bool moves_data = call->count > 0 || call->uneven;
    cf_plan plan = {0};
    cf_launch launch;

    if (!*refusal && moves_data)
        *refusal = make_plan(comm, module, call, &plan);
    moves_data = moves_data && !*refusal;
    if (!moves_data)
        plan = agreement_plan(comm);
    launch = moves_data ? data_launch(comm, call, &plan) : agreement_launch(comm);
    cf_signature_pack(launch.signature, (size_t)(module - comm->modules.items), call, &plan,
                      *refusal);
    if (*refusal)
        give_reason(&launch, cf_last_error());
    return launch_kernel(module, &plan, &launch, moves_data ? call->arguments : NULL, stream);
}

static cf_status enqueue(cf_comm *comm, const struct cf_module *module, const cf_call *call,
                         CUstream stream, struct attempt *attempt)
{
    cf_status status = cf_order_before(&comm->order, stream, &attempt->capture);

    if (status != CF_OK)
        return status;
    /* Memory that a graph allocates does not exist yet while it is captured. */
    if (!attempt->refusal)
        attempt->refusal = cf_call_check(comm, module, call, attempt->capture ? NULL : &comm->gpu);
    if (comm->path == CF_PATH_RELAY)
        status = launch_relayed(comm, module, call, stream, attempt);
    else if (call->legs)
        status = cf_pairwise_launch(comm, module, call, attempt->refusal, cf_last_error(), stream);
    else
        status = launch_planned(comm, module, call, stream, &attempt->refusal);
    attempt->launched = status == CF_OK;
    return attempt->launched ? cf_order_after(&comm->order, stream, attempt->capture) : status;
}

/* The peers count on every call. One that this rank dropped would pair up all later ones wrongly.
 */
cf_status cf_comm_enqueue(cf_comm *comm, const struct cf_module *module, const cf_call *call)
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
    return status == CF_OK && attempt.refusal ? CF_ERROR_REFUSED : status;
}
