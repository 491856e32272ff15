#include <collforge/allreduce_rmsnorm.h>

#include <string.h>

#include <collforge/op.h>

#include "arguments.h"

static const char *const kernels[] = {"allreduce_rmsnorm", NULL};

/* A block takes a row per step, and a row is one piece. */
static void plan(const cf_call *call, const cf_limits *limits, cf_plan *plan)
{
    const struct rmsnorm_arguments *arguments = call->arguments;
    size_t rows = call->count / arguments->width;
    unsigned threads = (arguments->width / RMSNORM_PER_THREAD + 31) / 32 * 32;
    unsigned listeners = CF_LISTENERS(limits->ranks);

    plan->blocks = rows < limits->max_blocks ? (unsigned)rows : limits->max_blocks;
    plan->threads = threads > listeners ? threads : listeners;
    plan->piece = cf_bytes(1, arguments->width, CF_BF16);
    if (plan->piece > limits->piece_max)
        plan->refusal = "a row is too wide for this many ranks: use cf_allreduce";
}

CF_OP_DEFINE(allreduce_rmsnorm, .kernels = kernels, .plan = plan);

static const char *objection(const void *send, const void *recv, const void *weight, size_t width)
{
    if (width == 0 || width % RMSNORM_PER_THREAD != 0 ||
        width / RMSNORM_PER_THREAD > CF_MAX_THREADS)
        return "the width must be a multiple of 8, from 8 to 8192";
    if (!weight)
        return "weight is NULL";
    if (((uintptr_t)send | (uintptr_t)recv | (uintptr_t)weight) % 16 != 0)
        return "the buffers must be aligned to 16 bytes";
    return NULL;
}

cf_status cf_allreduce_rmsnorm(cf_comm *comm, const void *send, void *recv, const void *weight,
                               size_t rows, size_t width, float epsilon, cf_stream stream)
{
    struct rmsnorm_arguments arguments = {weight, (unsigned)width, epsilon};
    size_t bytes = cf_bytes(rows, width, CF_BF16);
    uint32_t epsilon_bits;

    memcpy(&epsilon_bits, &epsilon, sizeof epsilon_bits);
    return cf_call_submit(comm, &(cf_call){
                                    .size = sizeof(cf_call),
                                    .op = &cf_op_allreduce_rmsnorm,
                                    .memory = CF_MEMORY_GPU,
                                    .stream = stream,
                                    .count = bytes / cf_dtype_size(CF_BF16),
                                    .dtype = CF_BF16,
                                    .redop = CF_SUM,
                                    .detail = (uint64_t)width << 32 | epsilon_bits,
                                    .send = {send, bytes, .shared = 0},
                                    .recv = {recv, bytes, .shared = 0},
                                    .arguments = &arguments,
                                    .refusal = objection(send, recv, weight, width),
                                });
}
