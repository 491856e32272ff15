#include "tests/reduce/model.h"

#include <math.h>
#include <string.h>

typedef struct format {
    int size;
    int fraction_bits; /* 0 for integers */
    bool is_signed;
} format;

static const format formats[] = {
    [CF_I8] = {1, 0, true},   [CF_U8] = {1, 0, false},     [CF_I32] = {4, 0, true},
    [CF_U32] = {4, 0, false}, [CF_I64] = {8, 0, true},     [CF_U64] = {8, 0, false},
    [CF_F16] = {2, 10, true}, [CF_BF16] = {2, 7, true},    [CF_F32] = {4, 23, true},
    [CF_F64] = {8, 52, true}, [CF_F8_E4M3] = {1, 3, true}, [CF_F8_E5M2] = {1, 2, true},
};

size_t model_size(cf_dtype type)
{
    return (size_t)formats[type].size;
}

bool model_is_float(cf_dtype type)
{
    return formats[type].fraction_bits != 0;
}

char *model_source(const cf_combine *combine, int source)
{
    if (source == combine->own_index)
        return (char *)combine->own;
    return (char *)combine->first + source * combine->stride;
}

static double decode(cf_dtype type, uint64_t bits)
{
    int places = formats[type].fraction_bits, sign_at = formats[type].size * 8 - 1;
    int top = (1 << (sign_at - places)) - 1, exponent = (int)(bits >> places) & top;
    uint64_t one = 1ull << places, fraction = bits % one;
    double value;

    /* In e4m3 the top exponent is an ordinary one, but for one NaN. */
    if (exponent == top && (type != CF_F8_E4M3 || fraction == one - 1))
        value = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        value = ldexp((double)fraction, 1 - top / 2 - places);
    else
        value = ldexp((double)(one + fraction), exponent - top / 2 - places);
    return bits >> sign_at ? -value : value;
}

uint64_t model_encode(cf_dtype type, double value)
{
    int places = formats[type].fraction_bits, sign_at = formats[type].size * 8 - 1;
    int top = (1 << (sign_at - places)) - 1, least = 1 - top / 2, exponent;
    uint64_t sign = (uint64_t)(signbit(value) != 0) << sign_at;
    uint64_t most = type == CF_F8_E4M3 ? 0x7e : type == CF_F8_E5M2 ? 0x7b : (uint64_t)top << places;
    uint64_t bits;

    if (isnan(value))
        return (1ull << sign_at) - 1;
    if (isinf(value))
        return sign | most;
    exponent = value == 0 || ilogb(value) < least ? least : ilogb(value);
    bits = (uint64_t)rint(ldexp(fabs(value), places - exponent));
    bits += (uint64_t)(exponent - least) << places;
    return sign | (bits < most ? bits : most);
}

/* A double has over twice the places of a float, so rounding through it changes no result. */
static double rounded(const cf_combine *combine, double value)
{
    return combine->from_type == CF_F64 ? value : (float)value;
}

static uint64_t element(const cf_combine *combine, int source, size_t at)
{
    cf_dtype type = combine->from_type;
    size_t size = model_size(type);
    uint64_t factor = 0, bits = 0;

    memcpy(&bits, model_source(combine, source) + at * size, size);
    if (combine->redop != CF_PREMUL_SUM || source != combine->own_index)
        return bits;
    memcpy(&factor, &combine->factor, size);
    if (!model_is_float(type))
        return bits * factor;
    return model_encode(type, rounded(combine, decode(type, bits) * decode(type, factor)));
}

static bool is_sum(const cf_combine *combine)
{
    return combine->redop == CF_SUM || combine->redop == CF_AVG || combine->redop == CF_PREMUL_SUM;
}

static uint64_t reduce_floats(const cf_combine *combine, size_t at)
{
    double total = decode(combine->from_type, element(combine, 0, at));

    for (int source = 1; source < combine->sources; source++) {
        double next = decode(combine->from_type, element(combine, source, at));

        if (is_sum(combine))
            total = rounded(combine, total + next);
        else if (combine->redop == CF_PROD)
            total = rounded(combine, total * next);
        else if (isnan(next) || (combine->redop == CF_MIN ? next < total : next > total))
            total = next;
    }
    if (combine->redop == CF_AVG)
        total = rounded(combine, total / combine->divisor);
    return model_encode(combine->to_type, total);
}

/* The number that the type's low bits stand for. */
static __int128 number(cf_dtype type, uint64_t bits)
{
    __int128 range = (__int128)1 << formats[type].size * 8, value = bits & (range - 1);

    return formats[type].is_signed && value >= range / 2 ? value - range : value;
}

static uint64_t reduce_integers(const cf_combine *combine, size_t at)
{
    cf_dtype type = combine->from_type;
    uint64_t total = element(combine, 0, at);

    for (int source = 1; source < combine->sources; source++) {
        uint64_t next = element(combine, source, at);

        if (is_sum(combine))
            total += next;
        else if (combine->redop == CF_PROD)
            total *= next;
        else if ((number(type, next) < number(type, total)) == (combine->redop == CF_MIN))
            total = next;
    }
    return combine->redop == CF_AVG ? (uint64_t)(number(type, total) / combine->divisor) : total;
}

void model_reduce(const cf_combine *combine, char *expected)
{
    size_t size = model_size(combine->to_type);

    for (size_t at = 0; at < combine->count; at++) {
        uint64_t bits = model_is_float(combine->from_type) ? reduce_floats(combine, at)
                                                           : reduce_integers(combine, at);

        memcpy(expected + at * size, &bits, size);
    }
}
