/* Reading the little-endian fields of binary formats, at any alignment. */
#ifndef CF_BASE_BYTES_H
#define CF_BASE_BYTES_H

#include <stdint.h>

static inline uint16_t cf_read_u16(const unsigned char *at)
{
    return (uint16_t)(at[0] | at[1] << 8);
}

static inline uint32_t cf_read_u32(const unsigned char *at)
{
    return cf_read_u16(at) | (uint32_t)cf_read_u16(at + 2) << 16;
}

static inline uint64_t cf_read_u64(const unsigned char *at)
{
    return cf_read_u32(at) | (uint64_t)cf_read_u32(at + 4) << 32;
}

#endif
