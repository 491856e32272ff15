#include "runtime/reduce/f8.h"

#include <math.h>
#include <string.h>

/* A finite magnitude with `places` bits of fraction, as a multiple of the least subnormal. */
#define UNITS(bits, places)                                                                        \
    (float)((bits) >> (places)                                                                     \
                ? ((bits) % (1ULL << (places)) + (1ULL << (places))) << ((bits) >> (places)) >> 1  \
                : (unsigned long long)(bits))
#define E4M3(bits) ((bits) == 0x7f ? NAN : UNITS(bits, 3) * 0x1p-9f)
#define E5M2(bits) ((bits) > 0x7c ? NAN : (bits) == 0x7c ? INFINITY : UNITS(bits, 2) * 0x1p-16f)

/* NOLINTBEGIN(bugprone-macro-parentheses): `value` is a macro's name, with or without a sign */
#define FOUR(value, at) value(at), value((at) + 1), value((at) + 2), value((at) + 3)
#define ROW(value, at)                                                                             \
    FOUR(value, at), FOUR(value, (at) + 4), FOUR(value, (at) + 8), FOUR(value, (at) + 12)
#define HALF(value)                                                                                \
    ROW(value, 0), ROW(value, 16), ROW(value, 32), ROW(value, 48), ROW(value, 64), ROW(value, 80), \
        ROW(value, 96), ROW(value, 112)
/* NOLINTEND(bugprone-macro-parentheses) */

static const float e4m3_values[256] = {HALF(E4M3), HALF(-E4M3)};
static const float e5m2_values[256] = {HALF(E5M2), HALF(-E5M2)};

void cf_f8_widen(cf_dtype type, float *to, const uint8_t *from, size_t count)
{
    const float *values = type == CF_F8_E4M3 ? e4m3_values : e5m2_values;

    for (size_t i = 0; i < count; i++)
        to[i] = values[from[i]];
}

enum {
    LANES = 4,
    F32_PLACES = 23,
    F32_BIAS = 127,
    F32_INFINITY = 0x7f800000,
    F8_NAN = 0x7f
};

typedef int32_t lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));

struct format {
    int places;
    int bias;
    int32_t greatest; /* as the bits of a float */
};

static inline lanes choose(lanes mask, lanes if_set, lanes if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

static inline lanes narrow(struct format format, lanes bits)
{
    int dropped = F32_PLACES - format.places;
    int32_t rebias = (F32_BIAS - format.bias) << F32_PLACES;
    /* The last place of this float is worth the least subnormal, so adding it rounds to those. */
    lanes anchor = (lanes){0} + rebias + ((dropped + 1) << F32_PLACES);
    lanes magnitude = bits & INT32_MAX;
    lanes held = choose(magnitude < format.greatest, magnitude, (lanes){0} + format.greatest);
    lanes normal = (held - rebias + (1 << (dropped - 1)) - 1 + (held >> dropped & 1)) >> dropped;
    lanes subnormal = (lanes)((floats)held + (floats)anchor) - anchor;
    lanes rounded = choose(held < rebias + (1 << F32_PLACES), subnormal, normal);

    return choose(magnitude > F32_INFINITY, (lanes){0} + F8_NAN, rounded | (bits >> 24 & 0x80));
}

static inline void narrow_some(struct format format, uint8_t *to, const float *from, size_t count)
{
    lanes bits = {0};
    uint32_t packed;

    memcpy(&bits, from, count * sizeof *from);
    bits = narrow(format, bits);
    packed = (uint32_t)bits[0] | (uint32_t)bits[1] << 8 | (uint32_t)bits[2] << 16 |
             (uint32_t)bits[3] << 24;
    memcpy(to, &packed, count);
}

void cf_f8_narrow(cf_dtype type, uint8_t *to, const float *from, size_t count)
{
    struct format format =
        type == CF_F8_E4M3 ? (struct format){3, 7, 0x43e00000} : (struct format){2, 15, 0x47600000};
    size_t at = 0;

    for (; count - at >= LANES; at += LANES)
        narrow_some(format, to + at, from + at, LANES);
    for (; at < count; at++)
        narrow_some(format, to + at, from + at, 1);
}
