// Spreading copies and other work over the warps of a block.
#ifndef COLLFORGE_DEVICE_COPY_CUH
#define COLLFORGE_DEVICE_COPY_CUH

#include <collforge/device/staging.cuh>

namespace cf
{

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

template <Route route> CF_INLINE uint4 load_along(const uint4 *at)
{
    return route == Route::from_result ? __ldcg(at) : __ldcs(at);
}

template <Route route> CF_INLINE void store_along(uint4 *at, uint4 value)
{
    if (route == Route::to_stage)
        store_cached(at, value);
    else
        store_streaming(at, value);
}

// A tile at any alignment: whole words of the destination, each cut from two words of the source.
// Up to 31 bytes at each end go singly, so nothing outside either buffer is touched.
template <Route route> CF_COLD void copy_ragged(char *to, const char *from, unsigned bytes)
{
    const unsigned gap = -reinterpret_cast<uintptr_t>(to) % 16;
    const unsigned skew = (reinterpret_cast<uintptr_t>(from) + gap) % 16;
    const unsigned head = min(bytes, skew > gap ? gap + 16 : gap);
    const unsigned sources = (bytes - head + skew) / 16;
    const unsigned words = sources - (sources > 0 && skew > 0);
    const unsigned tail = head + words * 16 + lane();
    const auto *source = reinterpret_cast<const uint4 *>(from + head - skew);
    auto *target = reinterpret_cast<uint4 *>(to + head);
    const char first = lane() < head ? from[lane()] : '\0';
    const char last = tail < bytes ? from[tail] : '\0';
    uint4 value[copy_depth + 1] = {};

#pragma unroll
    for (unsigned k = 0, i = lane(); k < copy_depth; k++, i += warp_size)
        if (i < sources)
            value[k] = load_along<route>(source + i);
    if (lane() < head)
        to[lane()] = first;
    if (tail < bytes)
        to[tail] = last;
#pragma unroll
    for (unsigned k = 0, i = lane(); k < copy_depth; k++, i += warp_size) {
        const uint4 word = shifted(value[k], value[k + 1], skew);

        if (i < words)
            store_along<route>(target + i, word);
    }
}

template <Route route> CF_INLINE void copy_aligned(char *to, const char *from, unsigned bytes)
{
    const auto *source = reinterpret_cast<const uint4 *>(from) + lane();
    auto *target = reinterpret_cast<uint4 *>(to) + lane();
    uint4 value[copy_depth] = {};

#pragma unroll
    for (unsigned k = 0, i = 0; k < copy_depth; k++, i += warp_size)
        if ((i + lane()) * 16 < bytes)
            value[k] = load_along<route>(source + i);
#pragma unroll
    for (unsigned k = 0, i = 0; k < copy_depth; k++, i += warp_size) {
        if ((i + lane()) * 16 >= bytes)
            break;
        store_along<route>(target + i, value[k]);
    }
}

} // namespace detail

// One whole warp copies up to detail::copy_tile bytes, at any alignment. With `tidy`, both
// addresses and the length must be multiples of 16.
template <Route route, bool tidy = false>
CF_INLINE void copy_by_warp(char *to, const char *from, unsigned bytes)
{
    if (tidy || (is_aligned(to, 16) && is_aligned(from, 16) && bytes % 16 == 0))
        detail::copy_aligned<route>(to, from, bytes);
    else if (bytes > 0)
        detail::copy_ragged<route>(to, from, bytes);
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
    template <Route route, bool tidy = false, typename Describe>
    CF_INLINE void copy(unsigned count, unsigned longest, Describe describe)
    {
        constexpr unsigned tile = detail::copy_tile;

        each(count * ((longest + tile - 1) / tile), [&](unsigned i) {
            const Copy whole = describe(static_cast<int>(i % count));
            const unsigned offset = i / count * tile;

            copy_by_warp<route, tidy>(whole.to + offset, whole.from + offset,
                                      clip32(whole.bytes, offset, tile));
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
