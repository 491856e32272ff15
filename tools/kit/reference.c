#include "tools/kit/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/kit/failure.h"

static bool is_float(cf_dtype dtype)
{
    return dtype == CF_F16 || dtype == CF_BF16 || dtype == CF_F32 || dtype == CF_F64 ||
           dtype == CF_F8_E4M3 || dtype == CF_F8_E5M2;
}

static bool is_signed(cf_dtype dtype)
{
    return dtype == CF_I8 || dtype == CF_I32 || dtype == CF_I64;
}

/* A float of up to 16 bits. The last two are the bits of magnitudes. */
struct format {
    unsigned sign;
    int fraction;
    int bias;
    unsigned finite; /* the greatest that is */
    unsigned most;   /* that rounding gives */
};

static const struct format formats[] = {
    [CF_F16] = {0x8000, 10, 15, 0x7bff, 0x7c00},
    [CF_BF16] = {0x8000, 7, 127, 0x7f7f, 0x7f80},
    [CF_F8_E4M3] = {0x80, 3, 7, 0x7e, 0x7e},
    [CF_F8_E5M2] = {0x80, 2, 15, 0x7b, 0x7b},
};

static double decode_short(unsigned bits, const struct format *format)
{
    unsigned magnitude = bits & (format->sign - 1);
    int exponent = (int)(magnitude >> format->fraction);
    unsigned mantissa = bits & ((1U << format->fraction) - 1);
    double size;

    if (magnitude > format->finite)
        size = mantissa ? NAN : INFINITY;
    else if (exponent == 0)
        size = ldexp(mantissa, 1 - format->bias - format->fraction);
    else
        size = ldexp(mantissa | 1U << format->fraction, exponent - format->bias - format->fraction);
    return bits & format->sign ? -size : size;
}

static unsigned encode_short(double value, const struct format *format)
{
    int bias = format->bias;
    int fraction = format->fraction;
    unsigned sign = signbit(value) ? format->sign : 0;
    int exponent;
    double bits;

    if (!isfinite(value))
        return isnan(value) ? format->sign - 1 : sign | format->most;
    exponent = value == 0 || ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
    /* The leading one of the mantissa, or its rounding up to two, carries into the exponent. */
    bits = ldexp(exponent + bias - 1, fraction) + rint(ldexp(fabs(value), fraction - exponent));
    return sign | (unsigned)fmin(bits, format->most);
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
    return decode_short((unsigned)bits, &formats[dtype]);
}

uint64_t cf_reference_encode(cf_dtype dtype, double value)
{
    if (dtype == CF_F64)
        return (union twice){.value = value}.bits;
    if (dtype == CF_F32)
        return (union single){.value = (float)value}.bits;
    return encode_short(value, &formats[dtype]);
}

bool cf_reference_is_nan(cf_dtype dtype, uint64_t bits)
{
    return is_float(dtype) && isnan(cf_reference_decode(dtype, bits));
}

/* Cuts an integer to its type's width, and widens it again as its type would. */
static uint64_t wrap(cf_dtype dtype, uint64_t value)
{
    unsigned spare = 64 - 8 * (unsigned)cf_dtype_size(dtype);

    return is_signed(dtype) ? (uint64_t)((int64_t)(value << spare) >> spare)
                            : value << spare >> spare;
}

/* One element in eight is a zero, or nearly, on every rank; in another, a few ranks are not finite.
 */
static uint64_t with_specials(cf_dtype dtype, size_t index, uint64_t random, uint64_t usual)
{
    uint64_t sign = UINT64_C(1) << (8 * cf_dtype_size(dtype) - 1);

    if (index % 8 == 1)
        return (usual & sign) | (index % 16 == 1 ? 0 : random % 4);
    /* For 8-bit floats these are the greatest finite value and the bits after it. */
    if (index % 8 == 2 && random % 8 == 0)
        return (usual & sign) | (cf_reference_encode(dtype, INFINITY) + random / 8 % 2);
    return usual;
}

static uint64_t input_bits(const struct cf_data *data, int rank, size_t index)
{
    uint64_t x = data->seed * UINT64_C(0x9e3779b97f4a7c15) + ((uint64_t)rank << 48) + index;
    uint64_t bits;
    double size;

    for (int round = 0; round < 3; round++)
        x = (x ^ x >> 29) * UINT64_C(0xd6e8feb86659fd93) + 1;
    x ^= x >> 32;
    /* Mostly odd, or products over many ranks would all wrap to zero. */
    if (!is_float(data->dtype))
        return wrap(data->dtype, x | (x >> 61 != 0));
    /* The logarithms average about 0, so that products over many ranks stay finite. */
    size = data->any_order ? (double)(1 + (x >> 61)) : 0.5 + 1.1 * (double)(x >> 11) * 0x1p-53;
    bits = cf_reference_encode(data->dtype, x & 1 ? -size : size);
    return data->specials ? with_specials(data->dtype, index, x >> 1, bits) : bits;
}

/* A result on its way. */
union total {
    uint64_t integer;
    double real;
};

/* A double has over twice a float's digits, so rounding its result is the float operation. */
static double held(cf_dtype dtype, double value)
{
    return dtype == CF_F64 ? value : (double)(float)value;
}

static uint64_t combine_integers(cf_dtype dtype, cf_redop redop, uint64_t left, uint64_t right)
{
    bool less = is_signed(dtype) ? (int64_t)right < (int64_t)left : right < left;

    if (redop == CF_MIN || redop == CF_MAX)
        return less == (redop == CF_MIN) ? right : left;
    return wrap(dtype, redop == CF_PROD ? left * right : left + right);
}

static double combine_floats(cf_dtype dtype, cf_redop redop, double left, double right)
{
    if (redop == CF_MIN || redop == CF_MAX)
        return isnan(right) || (redop == CF_MIN ? right < left : right > left) ? right : left;
    return held(dtype, redop == CF_PROD ? left * right : left + right);
}

static union total combine(cf_dtype dtype, cf_redop redop, union total left, union total right)
{
    if (is_float(dtype))
        return (union total){.real = combine_floats(dtype, redop, left.real, right.real)};
    return (union total){.integer = combine_integers(dtype, redop, left.integer, right.integer)};
}

uint64_t cf_reference_factor(const struct cf_data *data, int rank)
{
    if (data->any_order)
        return is_float(data->dtype) ? cf_reference_encode(data->dtype, 1 + rank % 2)
                                     : (uint64_t)(1 + rank % 2);
    return input_bits(&(struct cf_data){.dtype = data->dtype}, rank, 0);
}

/* A rank's element as it enters the reduction. */
static union total contribution(const struct cf_data *data, cf_redop redop, int rank, size_t index)
{
    cf_dtype dtype = data->dtype;
    uint64_t bits = input_bits(data, rank, index);

    if (redop == CF_PREMUL_SUM) {
        uint64_t factor = cf_reference_factor(data, rank);

        bits = is_float(dtype)
                   ? cf_reference_encode(dtype, held(dtype, cf_reference_decode(dtype, bits) *
                                                                cf_reference_decode(dtype, factor)))
                   : wrap(dtype, bits * factor);
    }
    return is_float(dtype) ? (union total){.real = cf_reference_decode(dtype, bits)}
                           : (union total){.integer = bits};
}

/* Fills in a total for each node, and returns how many there are. */
static size_t reduce_within(const struct cf_data *data, cf_redop redop, int ranks, const int *nodes,
                            size_t index, union total *totals)
{
    size_t seen = 0;

    for (int rank = 0; rank < ranks; rank++) {
        union total next = contribution(data, redop, rank, index);
        size_t node = nodes ? (size_t)nodes[rank] : 0;

        if (node > seen)
            cf_die("rank %d is on node %zu: number the nodes by their lowest ranks", rank, node);
        if (node == seen)
            totals[seen++] = next;
        else
            totals[node] = combine(data->dtype, redop, totals[node], next);
    }
    return seen;
}

/* The first nodes pair up until a power of two is left, and then neighbours until one is. */
static union total reduce_across(cf_dtype dtype, cf_redop redop, union total *totals, size_t count)
{
    size_t power = 1;

    while (2 * power <= count)
        power *= 2;
    for (size_t i = 0, pairs = count - power; i < power; i++)
        totals[i] =
            i < pairs ? combine(dtype, redop, totals[2 * i], totals[2 * i + 1]) : totals[i + pairs];
    for (size_t left = power / 2; left > 0; left /= 2)
        for (size_t i = 0; i < left; i++)
            totals[i] = combine(dtype, redop, totals[2 * i], totals[2 * i + 1]);
    return totals[0];
}

static uint64_t finish(cf_dtype dtype, union total total, int divisor)
{
    if (is_signed(dtype))
        return (uint64_t)((int64_t)total.integer / divisor);
    if (!is_float(dtype))
        return total.integer / (uint64_t)divisor;
    if (isnan(total.real))
        return UINT64_MAX >> (65 - 8 * cf_dtype_size(dtype));
    return cf_reference_encode(dtype, held(dtype, total.real / divisor));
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

void cf_reference_reduce(const struct cf_data *data, cf_redop redop, int ranks, const int *nodes,
                         size_t first, size_t count, void *elements)
{
    union total *totals = cf_allocate((size_t)ranks * sizeof *totals);

    for (size_t i = 0; i < count; i++) {
        size_t node_count = reduce_within(data, redop, ranks, nodes, first + i, totals);
        union total total = reduce_across(data->dtype, redop, totals, node_count);

        put(data->dtype, elements, i, finish(data->dtype, total, redop == CF_AVG ? ranks : 1));
    }
    free(totals);
}
