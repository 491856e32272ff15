// Spreading copies and other work over the warps of a block.
#ifndef COLLFORGE_DEVICE_COPY_CUH
#define COLLFORGE_DEVICE_COPY_CUH

#include <collforge/device/staging.cuh>

namespace cf
{

constexpr unsigned warp_size = 32;

CF_INLINE unsigned lane()
{
    return threadIdx.x % warp_size;
}

// Which end of a copy is scratch, which decides what stays in the cache.
enum class Route {
    direct,     // neither
    to_stage,   // the destination
    from_stage, // the source is one of this rank's stages, and is discarded
    from_result
};

namespace detail
{

constexpr unsigned copy_depth = 4; // 16-byte loads in flight per thread
constexpr unsigned copy_tile = warp_size * copy_depth * 16;

// A tile at any alignment: whole words of the destination, each cut from two words of the source.
// The ends go byte by byte, so nothing outside either buffer is touched.
CF_COLD void copy_ragged(char *to, const char *from, unsigned bytes)
{
    constexpr unsigned depth = 8;
    const unsigned head =
        min(bytes, 4 + static_cast<unsigned>(-reinterpret_cast<uintptr_t>(to) % 4));
    const unsigned words = bytes - head < 4 ? 0 : (bytes - head - 4) / 4;
    const unsigned skew = reinterpret_cast<uintptr_t>(from + head) % 4;
    const auto *source = reinterpret_cast<const uint32_t *>(from + head - skew);
    auto *target = reinterpret_cast<uint32_t *>(to + head);
    const unsigned edge = lane() < head ? lane() : lane() + words * 4;
    const char edge_value = edge < bytes ? from[edge] : '\0';

    for (unsigned first = lane(); first < words; first += depth * warp_size) {
        uint32_t low[depth] = {};
        uint32_t high[depth] = {};
#pragma unroll
        for (unsigned k = 0; k < depth; k++) {
            const unsigned i = first + k * warp_size;

            if (i < words)
                low[k] = __ldcs(source + i);
            if (i < words && skew != 0)
                high[k] = __ldcs(source + i + 1);
        }
#pragma unroll
        for (unsigned k = 0; k < depth; k++) {
            const unsigned i = first + k * warp_size;

            if (i < words)
                target[i] = __funnelshift_r(low[k], high[k], skew * 8);
        }
    }
    if (edge < bytes)
        to[edge] = edge_value;
}

template <Route route> CF_INLINE void copy_aligned(char *to, const char *from, unsigned bytes)
{
    const auto *source = reinterpret_cast<const uint4 *>(from) + lane();
    auto *target = reinterpret_cast<uint4 *>(to) + lane();
    uint4 value[copy_depth] = {};

#pragma unroll
    for (unsigned k = 0, i = 0; k < copy_depth; k++, i += warp_size)
        if ((i + lane()) * 16 < bytes)
            value[k] = route == Route::from_result ? __ldcg(source + i) : __ldcs(source + i);
#pragma unroll
    for (unsigned k = 0, i = 0; k < copy_depth; k++, i += warp_size) {
        if ((i + lane()) * 16 >= bytes)
            break;
        if (route == Route::to_stage)
            store_cached(target + i, value[k]);
        else
            store_streaming(target + i, value[k]);
    }
}

} // namespace detail

// One whole warp copies up to detail::copy_tile bytes, at any alignment.
template <Route route> CF_INLINE void copy_by_warp(char *to, const char *from, unsigned bytes)
{
    if (is_aligned(to, 16) && is_aligned(from, 16) && bytes % 16 == 0)
        detail::copy_aligned<route>(to, from, bytes);
    else if (bytes > 0)
        detail::copy_ragged(to, from, bytes);
    if (route == Route::from_stage) {
        const unsigned line = lane() * 128;

        __syncwarp();
        if (line < bytes)
            discard_line(from + line);
    }
}

// One copy of at most the length given to Tiles::copy. Any alignment; the two do not overlap.
struct Copy {
    char *to;
    const char *from;
    unsigned bytes;
};

// Deals tiles of work to the block's warps in turn, carrying on from one batch to the next, so that
// short batches keep all warps busy. All threads of the block make the same calls on it.
class Tiles
{
  public:
    // To the first so many warps; the others must not use it.
    CF_INLINE explicit Tiles(unsigned warps = blockDim.x / warp_size) : warps_(warps)
    {
    }

    // Calls work(i) on one whole warp for each i below `count`.
    template <typename Work> CF_INLINE void each(unsigned count, Work work)
    {
        for (; turn_ < count; turn_ += warps_)
            work(turn_);
        turn_ -= count;
    }

    // Makes the copies describe(0) to describe(count - 1), none longer than `longest` bytes.
    template <Route route, typename Describe>
    CF_INLINE void copy(unsigned count, unsigned longest, Describe describe)
    {
        each(count * ((longest + detail::copy_tile - 1) / detail::copy_tile), [&](unsigned i) {
            const Copy whole = describe(static_cast<int>(i % count));
            const unsigned offset = i / count * detail::copy_tile;

            copy_by_warp<route>(whole.to + offset, whole.from + offset,
                                clip(whole.bytes, offset, detail::copy_tile));
        });
    }

    template <Route route> CF_INLINE void copy(Copy only)
    {
        copy<route>(1, only.bytes, [&](int) { return only; });
    }

  private:
    unsigned warps_;
    unsigned turn_ = threadIdx.x / warp_size;
};

} // namespace cf

#endif
