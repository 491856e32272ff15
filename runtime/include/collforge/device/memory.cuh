// Loads and stores: ordered ones for flags, and wide ones at any alignment for data.
#ifndef COLLFORGE_DEVICE_MEMORY_CUH
#define COLLFORGE_DEVICE_MEMORY_CUH

#include <stdint.h>

#define CF_INLINE __device__ __forceinline__
#define CF_COLD inline __device__ __noinline__
// Keeps a branch out of the way. A small call's time is mostly that of one warp's instructions.
#define CF_RARELY(condition) __builtin_expect(static_cast<bool>(condition), 0)

namespace cf
{

constexpr unsigned warp_size = 32;

CF_INLINE unsigned lane()
{
    return threadIdx.x % warp_size;
}

// All ordering is at system scope, since a peer may be another GPU or the host.

CF_INLINE uint64_t load_relaxed(const uint64_t *at)
{
    uint64_t value = 0;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
    return value;
}

CF_INLINE uint64_t load_acquire(const uint64_t *at)
{
    uint64_t value = 0;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
    return value;
}

CF_INLINE void store_relaxed(uint64_t *at, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

CF_INLINE void store_release(uint64_t *at, uint64_t value)
{
    asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

CF_INLINE void fence()
{
    asm volatile("fence.acq_rel.sys;" ::: "memory");
}

// The kernel of an op that overlaps may start before the last one in its stream has ended, and
// touches no memory before this.
CF_INLINE void await_stream()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets such a kernel start behind this one. The block must have no wait for a peer left, since the
// next kernel may take the multiprocessors that the peer needs.
CF_INLINE void admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Two neighbouring words in one access. Each is whole, but one may be newer than the other.
struct Pair {
    uint64_t low;
    uint64_t high;
};

CF_INLINE Pair load_pair(const uint64_t *at)
{
    Pair pair{};
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(pair.low), "=l"(pair.high)
                 : "l"(at)
                 : "memory");
    return pair;
}

CF_INLINE void store_pair(uint64_t *at, Pair pair)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(pair.low),
                 "l"(pair.high)
                 : "memory");
}

// Aligned accesses to data that the cache should let go of first, and to data that it should keep.

CF_INLINE uint4 load_streaming(const char *at)
{
    return __ldcs(reinterpret_cast<const uint4 *>(at));
}

CF_INLINE void store_streaming(uint4 *at, uint4 value)
{
    asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(value.x),
                 "r"(value.y), "r"(value.z), "r"(value.w)
                 : "memory");
}

CF_INLINE void store_cached(uint4 *at, uint4 value)
{
    asm volatile("st.global.cg.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(value.x),
                 "r"(value.y), "r"(value.z), "r"(value.w)
                 : "memory");
}

// One thread has the L2 cache fetch all these bytes, where the GPU can. The address and the length
// are multiples of 16.
CF_INLINE void prefetch([[maybe_unused]] const char *at, [[maybe_unused]] unsigned bytes)
{
#if __CUDA_ARCH__ >= 900
    if (bytes > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(at), "r"(bytes));
#endif
}

CF_INLINE bool is_aligned(const void *at, unsigned alignment)
{
    return reinterpret_cast<uintptr_t>(at) % alignment == 0;
}

// The part of `most` bytes from `offset` that lies within `total`.
CF_INLINE unsigned clip(uint64_t total, uint64_t offset, unsigned most)
{
    if (offset >= total)
        return 0;
    return total - offset < most ? static_cast<unsigned>(total - offset) : most;
}

// The same within a piece, in fewer instructions.
CF_INLINE unsigned clip32(unsigned total, unsigned offset, unsigned most)
{
    return min(total - min(total, offset), most);
}

// Runs finish(i, start(i)) for i from `first` to below `end`, with the starts of a batch together,
// so that the loads in them overlap.
template <int batch, typename Start, typename Finish>
CF_INLINE void in_batches(int first, int end, Start start, Finish finish)
{
#pragma unroll 1
    for (; first < end; first += batch) {
        decltype(start(0)) started[batch] = {};
#pragma unroll
        for (int k = 0; k < batch; k++)
            if (first + k < end)
                started[k] = start(first + k);
#pragma unroll
        for (int k = 0; k < batch; k++)
            if (first + k < end)
                finish(first + k, started[k]);
    }
}

namespace detail
{

template <typename Unit> CF_INLINE uint32_t load_unit(const char *at)
{
    return *reinterpret_cast<const Unit *>(at);
}

template <typename Unit> CF_INLINE void store_unit(char *at, uint32_t value)
{
    *reinterpret_cast<Unit *>(at) = static_cast<Unit>(value);
}

// So many 4-byte words from any address. They lie in one aligned word more, of which the first and
// the last are shared with the neighbours, and so are touched only in part.
template <unsigned words> CF_INLINE uint4 load_skewed(const char *at)
{
    const unsigned skew = reinterpret_cast<uintptr_t>(at) % 4;
    const char *start = at - skew;
    const char *end = start + words * 4ULL;
    const uint32_t first_byte = skew % 2 ? load_unit<uint8_t>(at) : 0;
    const uint32_t first_half = skew == 1 || skew == 2 ? load_unit<uint16_t>(start + 2) : 0;
    const uint32_t last_half = skew >= 2 ? load_unit<uint16_t>(end) : 0;
    const uint32_t last_byte = skew % 2 ? load_unit<uint8_t>(end + (skew & 2)) : 0;
    uint32_t word[5] = {};

#pragma unroll
    for (unsigned k = 0; k < words; k++)
        if (k > 0 || skew == 0)
            word[k] = load_unit<uint32_t>(start + k * 4ULL);
    word[0] |= first_byte << skew * 8 | first_half << 16;
    word[words] = last_half | last_byte << (skew & 2) * 8;
#pragma unroll
    for (unsigned k = 0; k < 4; k++)
        word[k] = __funnelshift_r(word[k], word[k + 1], skew * 8);
    return {word[0], word[1], words > 2 ? word[2] : 0, word[3]};
}

template <unsigned words> CF_INLINE void store_skewed(char *at, uint4 value)
{
    const uint32_t word[4] = {value.x, value.y, value.z, value.w};
    const unsigned skew = reinterpret_cast<uintptr_t>(at) % 4;
    char *start = at - skew;
    char *end = start + words * 4ULL;

    if (skew == 0)
        store_unit<uint32_t>(at, word[0]);
    if (skew % 2) {
        store_unit<uint8_t>(at, word[0]);
        store_unit<uint8_t>(end + (skew & 2), word[words - 1] >> 24);
    }
    if (skew == 1 || skew == 2)
        store_unit<uint16_t>(start + 2, word[0] >> skew % 2 * 8);
#pragma unroll
    for (unsigned k = 1; k < words; k++)
        store_unit<uint32_t>(start + k * 4ULL, __funnelshift_l(word[k - 1], word[k], skew * 8));
    if (skew >= 2)
        store_unit<uint16_t>(end, word[words - 1] >> (32 - skew * 8));
}

// The 16 bytes that start `skew` bytes into this lane's word, and end in the next lane's. The last
// lane's end in the first lane's `below`.
CF_INLINE uint4 shifted(uint4 own, uint4 below, unsigned skew)
{
    const uint4 shown = lane() == 0 ? below : own;
    const int next_lane = static_cast<int>(lane() + 1);
    const auto next = [=](uint32_t word) { return __shfl_sync(~0U, word, next_lane); };
    uint32_t word[8] = {own.x,         own.y,         own.z,         own.w,
                        next(shown.x), next(shown.y), next(shown.z), next(shown.w)};

#pragma unroll
    for (unsigned k = 0; k < 6; k++)
        word[k] = skew & 8 ? word[k + 2] : word[k];
#pragma unroll
    for (unsigned k = 0; k < 5; k++)
        word[k] = skew & 4 ? word[k + 1] : word[k];
#pragma unroll
    for (unsigned k = 0; k < 4; k++)
        word[k] = __funnelshift_r(word[k], word[k + 1], skew * 8);
    return {word[0], word[1], word[2], word[3]};
}

// Whether the whole warp is here, with 16 bytes each, end to end.
CF_INLINE bool is_row(const char *at, unsigned valid)
{
    const uint64_t start = reinterpret_cast<uintptr_t>(at) - lane() * 16ULL;
    int same = 0;

    if (__activemask() != ~0U)
        return false;
    __match_all_sync(~0U, start, &same);
    return __all_sync(~0U, same && valid == 16);
}

// Narrow stores are slow, so the lanes of a row trade bytes until they have aligned words. The last
// lane is left with the row's two ends, which go out as one store of bytes.
CF_INLINE void store_row(char *at, uint4 value)
{
    constexpr unsigned last = warp_size - 1;
    const unsigned gap = -reinterpret_cast<uintptr_t>(at) % 16;
    const uint4 word = shifted(value, value, gap);
    const uint32_t ends[4] = {__shfl_sync(~0U, word.x, last), __shfl_sync(~0U, word.y, last),
                              __shfl_sync(~0U, word.z, last), __shfl_sync(~0U, word.w, last)};
    const uint32_t end = lane() & 8   ? (lane() & 4 ? ends[3] : ends[2])
                         : lane() & 4 ? ends[1]
                                      : ends[0];

    // To its caller, each lane seems to have stored its own bytes.
    __syncwarp();
    if (lane() < last)
        store_streaming(reinterpret_cast<uint4 *>(at + gap), word);
    if (lane() < 16)
        store_unit<uint8_t>(at - lane() * 16ULL + (last * 16 + gap + lane()) % (warp_size * 16),
                            end >> lane() % 4 * 8);
    __syncwarp();
}

CF_COLD uint4 load_bytes(const char *at, unsigned valid)
{
    uint32_t word[4] = {};

    if (valid == 16)
        return load_skewed<4>(at);
    if (valid == 8)
        return load_skewed<2>(at);
#pragma unroll
    for (unsigned i = 0; i < 15; i++)
        if (i < valid)
            word[i / 4] |= load_unit<uint8_t>(at + i) << (i % 4 * 8);
    return {word[0], word[1], word[2], word[3]};
}

CF_COLD void store_bytes(char *at, uint4 value, unsigned valid)
{
    const uint32_t word[4] = {value.x, value.y, value.z, value.w};

    if (valid == 8)
        return store_skewed<2>(at, value);
    if (is_row(at, valid))
        return store_row(at, value);
    if (valid == 16)
        return store_skewed<4>(at, value);
#pragma unroll
    for (unsigned i = 0; i < 15; i++)
        if (i < valid)
            store_unit<uint8_t>(at + i, word[i / 4] >> (i % 4 * 8));
}

} // namespace detail

// These take any address and touch only the first `valid` bytes; the rest load as zero. They mark
// the data as used once, which leaves the L2 cache to the staging area.

CF_INLINE uint4 load16(const char *at, unsigned valid)
{
    const auto *word = reinterpret_cast<const uint32_t *>(at);

    if (valid == 16 && is_aligned(at, 16))
        return load_streaming(at);
    if (valid == 16 && is_aligned(at, 4))
        return {word[0], word[1], word[2], word[3]};
    return detail::load_bytes(at, valid);
}

CF_INLINE void store16(char *at, uint4 value, unsigned valid)
{
    if (valid == 16 && is_aligned(at, 16))
        store_streaming(reinterpret_cast<uint4 *>(at), value);
    else
        detail::store_bytes(at, value, valid);
}

// The 8-byte word `index` of a buffer of `bytes`.
CF_INLINE uint2 load_word(const char *buffer, uint64_t bytes, unsigned index)
{
    const char *at = buffer + index * 8ULL;
    const bool is_whole = index < bytes / 8 && is_aligned(buffer, 8);
    uint2 word{};

    if (is_whole)
        word = *reinterpret_cast<const uint2 *>(at);
    if (CF_RARELY(!is_whole && index * 8ULL < bytes)) {
        const uint4 value = detail::load_bytes(at, clip(bytes, index * 8ULL, 8));

        word = {value.x, value.y};
    }
    return word;
}

CF_INLINE void store_word(char *buffer, uint64_t bytes, unsigned index, uint2 value)
{
    char *at = buffer + index * 8ULL;

    if (CF_RARELY(index >= bytes / 8 || !is_aligned(buffer, 8)))
        detail::store_bytes(at, {value.x, value.y, 0, 0}, clip(bytes, index * 8ULL, 8));
    else
        *reinterpret_cast<uint2 *>(at) = value;
}

} // namespace cf

#endif
