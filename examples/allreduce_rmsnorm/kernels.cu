// Each block sends a row to every peer, sums what arrives, and normalises it while it is still in
// registers. That suits the few rows of decoding; for many, an allreduce moves fewer bytes.
#include <collforge/device/op.cuh>

#include "arguments.h"

using Row = cf::Accumulator<__nv_bfloat16, uint4>;

// One instruction fetches a whole row into L2, so that it is there when the peers have answered.
CF_INLINE void prefetch(const char *row, unsigned bytes)
{
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(row), "r"(bytes));
}

// In a fixed order, so that every rank gets the same bits.
CF_INLINE float block_sum(float value)
{
    __shared__ float warps[CF_MAX_THREADS / cf::warp_size];
    float sum = 0;

    for (int distance = cf::warp_size / 2; distance > 0; distance /= 2)
        value += __shfl_down_sync(~0U, value, distance);
    if (cf::lane() == 0)
        warps[threadIdx.x / cf::warp_size] = value;
    __syncthreads();
    for (unsigned warp = 0; warp < blockDim.x / cf::warp_size; warp++)
        sum += warps[warp];
    return sum;
}

CF_INLINE uint4 normalise(Row row, uint4 weights, const rmsnorm_arguments &arguments)
{
    Row weight;
    float squares = 0;

    weight.take(0, CF_SUM, weights);
    for (const float x : row.value)
        squares += x * x;
    const float scale =
        rsqrtf(block_sum(squares) / static_cast<float>(arguments.width) + arguments.epsilon);

    for (unsigned i = 0; i < Row::count; i++)
        row.value[i] *= scale * weight.value[i];
    return row.finish(CF_SUM, 1);
}

CF_KERNEL(allreduce_rmsnorm)(CF_LAUNCH launch, rmsnorm_arguments arguments)
{
    cf::Call call(launch);
    const unsigned column = threadIdx.x * 16;
    const unsigned valid = cf::clip(launch.piece, column, 16);
    const uint64_t stride = static_cast<uint64_t>(gridDim.x) * launch.piece;
    uint64_t row = static_cast<uint64_t>(blockIdx.x) * launch.piece;

    if (!call.begin())
        return;
    prefetch(arguments.weight, launch.piece);
    for (unsigned step = 0; row < launch.bytes; step++, row += stride) {
        const uint4 own = cf::load16(launch.send + row + column, valid);

        if (row + stride < launch.bytes)
            prefetch(launch.send + row + stride, launch.piece);
        for (int distance = 0; distance < launch.ranks; distance++)
            cf::store16(cf::stage(call, call.peer(distance), step, launch.rank) + column, own,
                        valid);
        if (step == 0 && !call.agree())
            return;
        if (!cf::barrier(call, step))
            return;

        const Row sum = cf::reduce16<__nv_bfloat16>(launch.ranks, CF_SUM, valid, [&](int rank) {
            return cf::stage(call, launch.rank, step, rank) + column;
        });
        const uint4 weights = cf::load16(arguments.weight + column, valid);

        cf::store16(launch.recv + row + column, normalise(sum, weights, arguments), valid);
    }
}
