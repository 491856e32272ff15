// Buffers that are strided blocks, addressed as if their blocks lay end to end.
#ifndef COLLFORGE_DEVICE_SPREAD_CUH
#define COLLFORGE_DEVICE_SPREAD_CUH

#include <collforge/channel.h>
#include <collforge/device/memory.cuh>

namespace cf
{

// A byte of such a buffer, or of a contiguous one.
struct Place {
    char *base;
    cf_spread spread;
    uint64_t position;

    CF_INLINE char *at(uint64_t offset) const
    {
        const uint64_t byte = position + offset;

        if (spread.block == 0)
            return base + byte;
        return base + byte / spread.block * spread.stride + byte % spread.block;
    }

    CF_INLINE uint64_t alignments() const
    {
        return reinterpret_cast<uintptr_t>(base) | spread.block | spread.stride | position;
    }
};

CF_INLINE Place contiguous(const void *at)
{
    return {static_cast<char *>(const_cast<void *>(at)), {}, 0};
}

namespace detail
{

template <typename Unit>
CF_INLINE void copy_units(const Place &to, const Place &from, uint64_t bytes)
{
    for (uint64_t at = threadIdx.x * sizeof(Unit); at < bytes; at += blockDim.x * sizeof(Unit))
        *reinterpret_cast<Unit *>(to.at(at)) = *reinterpret_cast<const Unit *>(from.at(at));
}

} // namespace detail

// By the whole block, in the widest units that no block's edge cuts.
CF_COLD void copy_spread(Place to, Place from, uint64_t bytes)
{
    const uint64_t alignments = to.alignments() | from.alignments() | bytes;

    if (alignments % 16 == 0)
        detail::copy_units<uint4>(to, from, bytes);
    else if (alignments % 4 == 0)
        detail::copy_units<uint32_t>(to, from, bytes);
    else
        detail::copy_units<uint8_t>(to, from, bytes);
}

// load_word and store_word for `bytes` from a place.

CF_INLINE uint2 load_word(const Place &from, uint64_t bytes, unsigned index)
{
    uint64_t word = 0;

    if (from.spread.block == 0)
        return load_word(from.at(0), bytes, index);
    for (unsigned i = 0; i < clip(bytes, index * 8ULL, 8); i++)
        word |= static_cast<uint64_t>(static_cast<uint8_t>(*from.at(index * 8ULL + i))) << i * 8;
    return {static_cast<uint32_t>(word), static_cast<uint32_t>(word >> 32)};
}

CF_INLINE void store_word(const Place &to, uint64_t bytes, unsigned index, uint2 value)
{
    const uint64_t word = static_cast<uint64_t>(value.y) << 32 | value.x;

    if (to.spread.block == 0)
        return store_word(to.at(0), bytes, index, value);
    for (unsigned i = 0; i < clip(bytes, index * 8ULL, 8); i++)
        *to.at(index * 8ULL + i) = static_cast<char>(word >> i * 8);
}

} // namespace cf

#endif
