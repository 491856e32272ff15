/*
 * usage: reduce_flavour [FLAVOUR]
 * Compares one flavour, or all that the CPU has, with the model. Exits with 77 if it ran none.
 */
#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/reduce/flavour.h"
#include "runtime/reduce/reduce.h"
#include "tests/reduce/model.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    ROOM = 2 << 20,
    GUARD = 256,
    GUARD_BYTE = 0xa5,
    SKIPPED = 77
};

typedef struct types {
    cf_dtype from, to;
} types;

static const types all_types[] = {
    {CF_I8, CF_I8},       {CF_U8, CF_U8},           {CF_I32, CF_I32},         {CF_U32, CF_U32},
    {CF_I64, CF_I64},     {CF_U64, CF_U64},         {CF_F64, CF_F64},         {CF_F16, CF_F16},
    {CF_BF16, CF_BF16},   {CF_F32, CF_F32},         {CF_F16, CF_F32},         {CF_BF16, CF_F32},
    {CF_F32, CF_F16},     {CF_F32, CF_BF16},        {CF_F8_E4M3, CF_F8_E4M3}, {CF_F8_E4M3, CF_F32},
    {CF_F32, CF_F8_E4M3}, {CF_F8_E5M2, CF_F8_E5M2}, {CF_F8_E5M2, CF_F32},     {CF_F32, CF_F8_E5M2},
};

static cf_flavour flavour;
static long cases;
static uint64_t random_state = 1;

/* Each ends at a page that cannot be touched. */
static char *strided_end, *own_end, *output_end, *expected_end;

static void require(bool holds, const char *what)
{
    if (!holds) {
        printf("FAILED %s: %s\n", cf_flavour_name(flavour), what);
        exit(1);
    }
}

static char *map_room(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *room =
        mmap(NULL, ROOM + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(room != MAP_FAILED && mprotect(room + ROOM, page, PROT_NONE) == 0, "no memory");
    return room + ROOM;
}

static uint64_t random_bits(void)
{
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    random_state ^= random_state << 17;
    return random_state;
}

static size_t random_below(size_t limit)
{
    return (size_t)(random_bits() >> 16) % limit;
}

enum {
    SPECIALS = 24
};

/* Zeros, subnormals, ones, the greatest, infinities and NaNs of both kinds; and integers' edges. */
static uint64_t special(cf_dtype type, size_t which)
{
    uint64_t sign = 1ull << (model_size(type) * 8 - 1);
    uint64_t infinity = model_is_float(type) ? model_encode(type, INFINITY) : sign / 2;
    uint64_t one = model_is_float(type) ? model_encode(type, 1) : 7;
    uint64_t normal = infinity & -infinity;
    uint64_t magnitudes[SPECIALS / 2] = {
        0,   1,       3,        normal - 1,   normal,       one - 1,
        one, one + 1, infinity, infinity - 1, infinity + 1, sign - 1,
    };

    return magnitudes[which / 2] | (which % 2 ? sign : 0);
}

/* Mostly floats near 1, whose sums and products stay finite and depend on the order. */
static uint64_t random_element(cf_dtype type, int sources)
{
    if (random_below(8 * (size_t)sources) == 0)
        return special(type, random_below(SPECIALS));
    if (random_below(8 * (size_t)sources) == 0)
        return random_bits();
    if (!model_is_float(type))
        return random_bits() | 1; /* so that long products are not 0 */
    return model_encode(type,
                        (0.5 + (double)random_bits() * 0x1.2p-64) * (random_below(2) ? 1 : -1));
}

static void put(const cf_combine *job, int source, size_t at, uint64_t bits)
{
    size_t size = model_size(job->from_type);

    memcpy(model_source(job, source) + at * size, &bits, size);
}

/* Sources run up to the end of their rooms, so their alignment follows from the count. */
static cf_combine lay_out(types types, cf_redop redop, int sources, size_t count)
{
    size_t size = model_size(types.from), to_size = model_size(types.to);
    size_t stride = (count + random_below(3)) * size;
    bool backwards = random_below(4) == 0;
    char *last = strided_end - count * size;

    require(stride * (size_t)sources <= ROOM, "the case is too large");
    return (cf_combine){
        .to = output_end - GUARD - (count + random_below(64)) * to_size,
        .first = backwards ? last : last - (size_t)(sources - 1) * stride,
        .stride = backwards ? -(int64_t)stride : (int64_t)stride,
        .own = own_end - count * size,
        .count = count,
        .sources = sources,
        .own_index = (int32_t)random_below((size_t)sources + 1) - 1,
        .divisor = redop == CF_AVG ? sources + (int32_t)random_below(3) : 1,
        .to_type = (uint8_t)types.to,
        .from_type = (uint8_t)types.from,
        .redop = (uint8_t)redop,
        /* Only the element's own bytes of it count. */
        .factor = random_element(types.from, 1) ^ (size < 8 ? random_bits() << 8 * size : 0),
    };
}

static void fill_at_random(const cf_combine *job)
{
    for (int source = 0; source < job->sources; source++)
        for (size_t at = 0; at < job->count; at++)
            put(job, source, at, random_element(job->from_type, job->sources));
}

static void compare(const cf_combine *job, const char *expected)
{
    size_t size = model_size(job->to_type);

    cases++;
    if (memcmp(job->to, expected, job->count * size) == 0)
        return;
    for (size_t at = 0; at < job->count; at++) {
        uint64_t got = 0, wanted = 0;

        memcpy(&got, (char *)job->to + at * size, size);
        memcpy(&wanted, expected + at * size, size);
        if (got != wanted)
            printf("type %d to %d, reduction %d, %d sources, divisor %d: element %zu of %" PRIu64
                   " is %#" PRIx64 ", not %#" PRIx64 "\n",
                   job->from_type, job->to_type, job->redop, job->sources, job->divisor, at,
                   job->count, got, wanted);
        require(got == wanted, "a wrong result");
    }
}

static void reduce_plainly(const cf_combine *job)
{
    cf_reduce_as(flavour, job);
}

/* Out of place between guards, and then in place, which spoils one source. */
static void check_with(void (*reduce)(const cf_combine *), cf_combine job)
{
    size_t bytes = job.count * model_size(job.to_type);
    unsigned char *before = (unsigned char *)job.to - GUARD, *after = before + GUARD + bytes;
    char *expected = expected_end - bytes;

    model_reduce(&job, expected);
    memset(before, GUARD_BYTE, GUARD + bytes + GUARD);
    reduce(&job);
    compare(&job, expected);
    for (size_t i = 0; i < GUARD; i++)
        require(before[i] == GUARD_BYTE && after[i] == GUARD_BYTE, "a write outside the output");
    if (job.from_type == job.to_type) {
        job.to = model_source(&job, (int)random_below((size_t)job.sources));
        reduce(&job);
        compare(&job, expected);
    }
}

static void check_random(types types, cf_redop redop, int sources, size_t count)
{
    cf_combine job = lay_out(types, redop, sources, count);

    fill_at_random(&job);
    check_with(reduce_plainly, job);
}

static void check_shapes(types types, cf_redop redop)
{
    static const size_t counts[] = {63, 64, 65, 127, 128, 129, 255, 256, 257, 383};
    static const int sources[] = {1, 2, 3, 7, 8, 9, 16, 17};
    size_t size = model_size(types.from), tile = 8192 / (size == 2 ? 4 : size);

    for (size_t count = 0; count <= 34; count++)
        check_random(types, redop, 1 + (int)random_below(4), count);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        check_random(types, redop, 1 + (int)random_below(4), counts[i]);
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        check_random(types, redop, sources[i], 256 / size + 71);
    check_random(types, redop, 300, 256 / size + 19);
    check_random(types, redop, 9, tile + 339);
    check_random(types, redop, 1, tile + 339);
}

/* Trapping on every exception, flushing subnormals, and rounding upward. */
static void reduce_in_odd_modes(const cf_combine *job)
{
    fenv_t usual, odd, after;

    fegetenv(&usual);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_ALL_EXCEPT); /* most Arm CPUs cannot */
    fegetenv(&odd);
#if defined(__x86_64__)
#define MODES __mxcsr
    odd.MODES |= 0x8040; /* FTZ, DAZ */
#else
#define MODES __fpcr
    odd.MODES |= 0x7000000; /* AHP, DN, FZ */
#endif
    fesetenv(&odd);
    cf_reduce_as(flavour, job);
    fegetenv(&after);
    fesetenv(&usual);
    require(after.MODES == odd.MODES, "the caller's floating-point modes changed");
}

/* Every pair in vectors, in both modes, and then each pair by itself. */
static void check_specials(types types, cf_redop redop)
{
    cf_combine job = lay_out(types, redop, 2, (size_t)SPECIALS * SPECIALS);

    for (int odd = 0; odd < 2; odd++) {
        for (size_t at = 0; at < job.count; at++) {
            put(&job, 0, at, special(types.from, at / SPECIALS));
            put(&job, 1, at, special(types.from, at % SPECIALS));
        }
        check_with(odd ? reduce_in_odd_modes : reduce_plainly, job);
    }
    for (size_t pair = 0; pair < job.count; pair++) {
        cf_combine single = lay_out(types, redop, 2, 1);

        put(&single, 0, 0, special(types.from, pair / SPECIALS));
        put(&single, 1, 0, special(types.from, pair % SPECIALS));
        check_with(reduce_plainly, single);
    }
}

/* Every 16-bit float, or every pair of bytes. */
static void check_every_input(types types, cf_redop redop, int sources)
{
    cf_combine job = lay_out(types, redop, sources, 1 << 16);

    for (size_t at = 0; at < job.count; at++) {
        put(&job, 0, at, at);
        if (sources == 2)
            put(&job, 1, at,
                model_size(types.from) == 1 ? at >> 8 : at ^ random_below(0x10000) >> at % 16);
    }
    check_with(reduce_plainly, job);
}

/* Floats on and beside every tie between two short floats. */
static void check_rounding(cf_dtype to)
{
    cf_combine job = lay_out((types){CF_F32, to}, CF_SUM, 1, (size_t)1 << 8 * model_size(to));
    cf_combine widen = lay_out((types){to, CF_F32}, CF_SUM, 1, 1);

    for (uint32_t side = 0; side < 3; side++) {
        for (size_t at = 0; at < job.count; at++) {
            uint16_t halves[2] = {(uint16_t)at, (uint16_t)(at + 1)};
            float low, high;

            widen.own_index = 0;
            widen.own = &halves[0];
            model_reduce(&widen, (char *)&low);
            widen.own = &halves[1];
            model_reduce(&widen, (char *)&high);
            if (isinf(high))
                put(&job, 0, at,
                    model_encode(CF_F32, low) + (to == CF_F16 ? 0xfff : 0x7fff) + side);
            else
                put(&job, 0, at, model_encode(CF_F32, ((double)low + high) / 2) + side - 1);
        }
        check_with(reduce_plainly, job);
    }
}

/* Every byte times every factor. */
static void check_every_factor(cf_dtype type)
{
    cf_combine job = lay_out((types){type, type}, CF_PREMUL_SUM, 1, 256);

    job.own_index = 0;
    for (job.factor = 0; job.factor < 256; job.factor++) {
        for (size_t at = 0; at < job.count; at++)
            put(&job, 0, at, at);
        check_with(reduce_plainly, job);
    }
}

static void check_divisors(cf_dtype type)
{
    for (int32_t step = 1; step <= 300; step++) {
        cf_combine job = lay_out((types){type, type}, CF_AVG, 1, 256);

        job.divisor = step <= 290 ? step : 65531 + step - 290;
        for (size_t at = 0; at < job.count; at++)
            put(&job, 0, at, random_bits() << 8 | at);
        check_with(reduce_plainly, job);
    }
}

static void check_flavour(void)
{
    for (size_t i = 0; i < COUNT_OF(all_types); i++) {
        types types = all_types[i];
        size_t size = model_size(types.from);

        for (cf_redop redop = CF_SUM; redop <= CF_PREMUL_SUM; redop++) {
            check_shapes(types, redop);
            check_specials(types, redop);
            if (size <= 2 && types.from == types.to)
                check_every_input(types, redop, 2);
        }
        if (size <= 2)
            check_every_input(types, CF_SUM, 1);
        if (size == 1 && types.from == types.to)
            check_every_factor(types.from);
        if (size > model_size(types.to))
            check_rounding(types.to);
        if (types.from == types.to)
            check_divisors(types.from);
    }
}

static void check_dispatch(void)
{
    cf_combine job = lay_out((types){CF_BF16, CF_BF16}, CF_AVG, 3, 1001);
    cf_flavour best = CF_FLAVOUR_PLAIN;

    for (cf_flavour each = 0; each < CF_FLAVOURS; each++)
        best = cf_flavour_is_usable(each) ? each : best;
    require(strcmp(cf_reduce_flavour(), cf_flavour_name(best)) == 0, "it is not the best");
    fill_at_random(&job);
    check_with(cf_reduce_arrays, job);
    printf("cf_reduce uses %s\n", cf_reduce_flavour());
}

int main(int argc, char **argv)
{
    int status = SKIPPED;
    bool known = false;

    strided_end = map_room();
    own_end = map_room();
    output_end = map_room();
    expected_end = map_room();
    check_dispatch();
    for (flavour = 0; flavour < CF_FLAVOURS; flavour++) {
        if (argc > 1 && strcmp(argv[1], cf_flavour_name(flavour)) != 0)
            continue;
        known = true;
        if (!cf_flavour_is_usable(flavour)) {
            printf("SKIPPED reductions with %s: this CPU lacks it\n", cf_flavour_name(flavour));
            continue;
        }
        cases = 0;
        check_flavour();
        printf("passed %s: %ld cases\n", cf_flavour_name(flavour), cases);
        status = 0;
    }
    if (!known)
        printf("there is no flavour %s\n", argv[1]);
    return known ? status : 2;
}
