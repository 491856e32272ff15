// Loads and stores: ordered ones for flags, and wide ones at any alignment for data.
#ifndef COLLFORGE_DEVICE_MEMORY_CUH
#define COLLFORGE_DEVICE_MEMORY_CUH

#include <stdint.h>

#define CF_INLINE __device__ __forceinline__
#define CF_COLD inline __device__ __noinline__

namespace cf
{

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

// Aligned stores of data that the cache should let go of first, and of data that it should keep.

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

CF_COLD uint4 load_bytes(const char *at, unsigned valid)
{
    uint32_t word[4] = {};
#pragma unroll
    for (unsigned i = 0; i < 16; i++)
        if (i < valid)
            word[i / 4] |= static_cast<uint32_t>(static_cast<uint8_t>(at[i])) << (i % 4 * 8);
    return {word[0], word[1], word[2], word[3]};
}

CF_COLD void store_bytes(char *at, uint4 value, unsigned valid)
{
    const uint32_t word[4] = {value.x, value.y, value.z, value.w};
#pragma unroll
    for (unsigned i = 0; i < 16; i++)
        if (i < valid)
            at[i] = static_cast<char>(word[i / 4] >> (i % 4 * 8));
}

} // namespace detail

// These take any address and touch only the first `valid` bytes; the rest load as zero. They mark
// the data as used once, which leaves the L2 cache to the staging area.

CF_INLINE uint4 load16(const char *at, unsigned valid)
{
    const auto *word = reinterpret_cast<const uint32_t *>(at);

    if (valid == 16 && is_aligned(at, 16))
        return __ldcs(reinterpret_cast<const uint4 *>(at));
    if (valid == 16 && is_aligned(at, 4))
        return {word[0], word[1], word[2], word[3]};
    return detail::load_bytes(at, valid);
}

CF_INLINE void store16(char *at, uint4 value, unsigned valid)
{
    auto *word = reinterpret_cast<uint32_t *>(at);

    if (valid == 16 && is_aligned(at, 16)) {
        store_streaming(reinterpret_cast<uint4 *>(at), value);
    } else if (valid == 16 && is_aligned(at, 4)) {
        word[0] = value.x;
        word[1] = value.y;
        word[2] = value.z;
        word[3] = value.w;
    } else {
        detail::store_bytes(at, value, valid);
    }
}

// The 8-byte word `index` of a buffer of `bytes`.
CF_INLINE uint2 load_word(const char *buffer, uint64_t bytes, unsigned index)
{
    const char *at = buffer + index * 8ULL;
    const unsigned valid = clip(bytes, index * 8ULL, 8);

    if (valid == 8 && is_aligned(at, 8))
        return *reinterpret_cast<const uint2 *>(at);
    if (valid == 0)
        return {};
    const uint4 value = detail::load_bytes(at, valid);
    return {value.x, value.y};
}

CF_INLINE void store_word(char *buffer, uint64_t bytes, unsigned index, uint2 value)
{
    char *at = buffer + index * 8ULL;
    const unsigned valid = clip(bytes, index * 8ULL, 8);

    if (valid == 8 && is_aligned(at, 8))
        *reinterpret_cast<uint2 *>(at) = value;
    else
        detail::store_bytes(at, {value.x, value.y, 0, 0}, valid);
}

} // namespace cf

#endif
