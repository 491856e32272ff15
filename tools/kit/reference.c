#include "tools/kit/reference.h"

#include <math.h>
#include <string.h>

static bool is_float(cf_dtype dtype)
{
    return dtype == CF_F16 || dtype == CF_BF16 || dtype == CF_F32 || dtype == CF_F64;
}

static bool is_signed(cf_dtype dtype)
{
    return dtype == CF_I8 || dtype == CF_I32 || dtype == CF_I64;
}

/* A 16-bit float: `fraction` bits of it, the rest exponent and sign. */
static double decode_short(unsigned bits, int fraction)
{
    int top = (1 << (15 - fraction)) - 1;
    int exponent = (int)(bits & 0x7fff) >> fraction;
    unsigned mantissa = bits & ((1U << fraction) - 1);
    double size;

    if (exponent == top)
        size = mantissa ? NAN : INFINITY;
    else if (exponent == 0)
        size = ldexp(mantissa, 1 - top / 2 - fraction);
    else
        size = ldexp(mantissa | 1U << fraction, exponent - top / 2 - fraction);
    return bits >> 15 ? -size : size;
}

static unsigned encode_short(double value, int fraction)
{
    int top = (1 << (15 - fraction)) - 1;
    int bias = top / 2;
    unsigned sign = signbit(value) ? 0x8000 : 0;
    double infinity = (double)(top << fraction);
    int exponent;
    double bits;

    if (!isfinite(value))
        return isnan(value) ? 0x7fff : sign | (unsigned)infinity;
    exponent = value == 0 || ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
    /* The leading one of the mantissa, or its rounding up to two, carries into the exponent. */
    bits = ldexp(exponent + bias - 1, fraction) + rint(ldexp(fabs(value), fraction - exponent));
    return sign | (unsigned)fmin(bits, infinity);
}

union single {
    float value;
    uint32_t bits;
};

union twice {
    double value;
    uint64_t bits;
};

double cf_reference_decode(cf_dtype dtype, uint64_t bits)
{
    if (dtype == CF_F64)
        return (union twice){.bits = bits}.value;
    if (dtype == CF_F32)
        return (union single){.bits = (uint32_t)bits}.value;
    return decode_short((unsigned)bits, dtype == CF_F16 ? 10 : 7);
}

uint64_t cf_reference_encode(cf_dtype dtype, double value)
{
    if (dtype == CF_F64)
        return (union twice){.value = value}.bits;
    if (dtype == CF_F32)
        return (union single){.value = (float)value}.bits;
    return encode_short(value, dtype == CF_F16 ? 10 : 7);
}

/* Cuts an integer to its type's width, and widens it again as its type would. */
static uint64_t wrap(cf_dtype dtype, uint64_t value)
{
    unsigned spare = 64 - 8 * (unsigned)cf_dtype_size(dtype);

    return is_signed(dtype) ? (uint64_t)((int64_t)(value << spare) >> spare)
                            : value << spare >> spare;
}

static uint64_t input_bits(const struct cf_data *data, int rank, size_t index)
{
    uint64_t x = data->seed * UINT64_C(0x9e3779b97f4a7c15) + ((uint64_t)rank << 48) + index;
    double size;

    for (int round = 0; round < 3; round++)
        x = (x ^ x >> 29) * UINT64_C(0xd6e8feb86659fd93) + 1;
    x ^= x >> 32;
    /* Mostly odd, or products over many ranks would all wrap to zero. */
    if (!is_float(data->dtype))
        return wrap(data->dtype, x | (x >> 61 != 0));
    size = data->any_order ? (double)(1 + (x >> 61)) : 0.5 + 1.5 * (double)(x >> 11) * 0x1p-53;
    return cf_reference_encode(data->dtype, x & 1 ? -size : size);
}

static uint64_t reduce_integers(const struct cf_data *data, cf_redop redop, int ranks, size_t index)
{
    cf_dtype dtype = data->dtype;
    uint64_t total = input_bits(data, 0, index);

    for (int rank = 1; rank < ranks; rank++) {
        uint64_t next = input_bits(data, rank, index);
        bool less = is_signed(dtype) ? (int64_t)next < (int64_t)total : next < total;

        if (redop == CF_MIN || redop == CF_MAX)
            total = less == (redop == CF_MIN) ? next : total;
        else
            total = wrap(dtype, redop == CF_PROD ? total * next : total + next);
    }
    if (redop != CF_AVG)
        return total;
    return is_signed(dtype) ? (uint64_t)((int64_t)total / ranks) : total / (uint64_t)ranks;
}

/* A double has over twice a float's digits, so rounding its result is the float operation. */
static double held(cf_dtype dtype, double value)
{
    return dtype == CF_F64 ? value : (double)(float)value;
}

static uint64_t reduce_floats(const struct cf_data *data, cf_redop redop, int ranks, size_t index)
{
    cf_dtype dtype = data->dtype;
    double total = cf_reference_decode(dtype, input_bits(data, 0, index));

    for (int rank = 1; rank < ranks; rank++) {
        double next = cf_reference_decode(dtype, input_bits(data, rank, index));

        if (redop == CF_MIN || redop == CF_MAX)
            total = redop == CF_MIN ? fmin(total, next) : fmax(total, next);
        else
            total = held(dtype, redop == CF_PROD ? total * next : total + next);
    }
    return cf_reference_encode(dtype, redop == CF_AVG ? held(dtype, total / ranks) : total);
}

/* Both supported CPUs are little-endian, as GPUs are. */
static void put(cf_dtype dtype, void *elements, size_t index, uint64_t bits)
{
    size_t size = cf_dtype_size(dtype);

    memcpy((char *)elements + index * size, &bits, size);
}

void cf_reference_input(const struct cf_data *data, int rank, size_t count, void *elements)
{
    for (size_t i = 0; i < count; i++)
        put(data->dtype, elements, i, input_bits(data, rank, i));
}

void cf_reference_reduce(const struct cf_data *data, cf_redop redop, int ranks, size_t count,
                         void *elements)
{
    for (size_t i = 0; i < count; i++)
        put(data->dtype, elements, i,
            is_float(data->dtype) ? reduce_floats(data, redop, ranks, i)
                                  : reduce_integers(data, redop, ranks, i));
}
