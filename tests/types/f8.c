/* 8-bit floats: every value and pair, and the sizes at which their wide form fills a buffer. */
#include <math.h>
#include <stdlib.h>

#include "runtime/communicator.h"
#include "tests/types/scenarios.h"

enum {
    VALUES = 256,
    PAIRS = VALUES * VALUES
};

static void allreduce(struct rig *rig, uint8_t *data, size_t count, cf_dtype dtype, cf_redop redop,
                      uint8_t factor)
{
    char *buffer = rig->arena[0];

    cf_seat_write(&rig->seat, buffer, data, count);
    if (redop == CF_PREMUL_SUM)
        OK(rig, cf_allreduce_premul(rig->comm, buffer, buffer, count, dtype,
                                    &(cf_factor)CF_FACTOR(&factor, CF_MEMORY_HOST), rig_memory,
                                    rig->seat.stream));
    else
        OK(rig, cf_allreduce(rig->comm, buffer, buffer, count, dtype, redop, rig_memory,
                             rig->seat.stream));
    OK(rig, cf_comm_sync(rig->comm));
    cf_seat_read(&rig->seat, data, buffer, count);
}

static void check_pair(cf_dtype dtype, cf_redop redop, unsigned left, unsigned right, uint8_t got)
{
    float a = (float)cf_reference_decode(dtype, left);
    float b = (float)cf_reference_decode(dtype, right);
    float least = isnan(b) || b < a ? b : a;
    float most = isnan(b) || b > a ? b : a;
    float results[] = {[CF_SUM] = a + b, [CF_PROD] = a * b,      [CF_MIN] = least,
                       [CF_MAX] = most,  [CF_AVG] = (a + b) / 2, [CF_PREMUL_SUM] = a * b};
    unsigned wanted = (unsigned)cf_reference_encode(dtype, results[redop]);

    CHECK(got == wanted, "the %s of the %s %#x and %#x is %#x, not %#x", cf_redop_name(redop),
          cf_dtype_name(dtype), left, right, got, wanted);
}

static void run_pairs(struct rig *rig)
{
    uint8_t *data = cf_allocate(PAIRS);

    for (cf_dtype dtype = CF_F8_E4M3; dtype <= CF_F8_E5M2; dtype++) {
        for (cf_redop redop = CF_SUM; redop <= CF_AVG; redop++) {
            for (unsigned i = 0; i < PAIRS; i++)
                data[i] = (uint8_t)(rig->rank == 0 ? i / VALUES : i % VALUES);
            allreduce(rig, data, PAIRS, dtype, redop, 0);
            for (unsigned i = 0; i < PAIRS; i++)
                check_pair(dtype, redop, i / VALUES, i % VALUES, data[i]);
        }
    }
    free(data);
}

/* For two ranks. */
void f8_pairs(struct rig *rig)
{
    also_registered(rig, run_pairs);
}

/* For one rank, whose result is the product. */
void f8_factors(struct rig *rig)
{
    uint8_t data[VALUES];

    for (cf_dtype dtype = CF_F8_E4M3; dtype <= CF_F8_E5M2; dtype++) {
        for (unsigned factor = 0; factor < VALUES; factor++) {
            for (unsigned i = 0; i < VALUES; i++)
                data[i] = (uint8_t)i;
            allreduce(rig, data, VALUES, dtype, CF_PREMUL_SUM, (uint8_t)factor);
            for (unsigned i = 0; i < VALUES; i++)
                check_pair(dtype, CF_PREMUL_SUM, i, factor, data[i]);
        }
    }
}

/* For three ranks. These owe nothing to the reference. */
void f8_known(struct rig *rig)
{
    static const struct {
        cf_dtype dtype;
        cf_redop redop;
        uint8_t inputs[3];
        uint8_t factor;
        uint8_t result;
    } cases[] = {
        {CF_F8_E4M3, CF_SUM, {0x58, 0x38, 0x38}, 0, 0x59},  /* 16 + 1 + 1, rounded once */
        {CF_F8_E4M3, CF_SUM, {0x7e, 0x7e, 0xfe}, 0, 0x7e},  /* 448 + 448 - 448 */
        {CF_F8_E4M3, CF_SUM, {0xfe, 0xfe, 0xfe}, 0, 0xfe},  /* saturates */
        {CF_F8_E4M3, CF_AVG, {0x7e, 0x7e, 0x7e}, 0, 0x7e},  /* but not before the division */
        {CF_F8_E4M3, CF_SUM, {0x01, 0x03, 0x04}, 0, 0x08},  /* subnormals make a normal */
        {CF_F8_E4M3, CF_SUM, {0x80, 0x80, 0x80}, 0, 0x80},  /* -0 */
        {CF_F8_E4M3, CF_MAX, {0x38, 0xff, 0x7e}, 0, 0x7f},  /* NaN */
        {CF_F8_E5M2, CF_SUM, {0x48, 0x3c, 0x3c}, 0, 0x49},  /* 8 + 1 + 1 */
        {CF_F8_E5M2, CF_MAX, {0x3c, 0x7c, 0x3c}, 0, 0x7b},  /* infinity saturates */
        {CF_F8_E5M2, CF_SUM, {0x7c, 0x3c, 0xfc}, 0, 0x7f},  /* but not before the sum */
        {CF_F8_E5M2, CF_PROD, {0x01, 0x01, 0x78}, 0, 0x00}, /* 2^-17, a tie */
        {CF_F8_E5M2, CF_PROD, {0x01, 0x01, 0x79}, 0, 0x01},
        /* 1.125 * 1.5 rounds to 1.75 on each rank, and their sum less 1.5 is 2 and not 1.875. */
        {CF_F8_E4M3, CF_PREMUL_SUM, {0x39, 0x39, 0xb8}, 0x3c, 0x40},
    };

    for (size_t i = 0; i < CF_COUNT_OF(cases); i++) {
        uint8_t bits = cases[i].inputs[rig->rank];

        allreduce(rig, &bits, 1, cases[i].dtype, cases[i].redop, cases[i].factor);
        CHECK(bits == cases[i].result, "case %zu gave %#x", i, bits);
    }
}

static void run_sizes(struct rig *rig)
{
    size_t stage = rig->comm->flow.stage_bytes;
    size_t edges[] = {16, CF_NOTE_BYTES / 2, CF_NOTE_BYTES, stage / 2, stage};
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, 0, 0);

    workload.canonical_nan = true;
    for (size_t i = 0; i < 2 * CF_COUNT_OF(edges); i++) {
        workload.count = edges[i / 2] + i % 2;
        workload.data.dtype = i % 4 < 2 ? CF_F8_E4M3 : CF_F8_E5M2;
        workload.data.specials = i % 3 == 0;
        workload.redop = i % 2 ? CF_AVG : CF_SUM;
        rig_run(rig, workload, (struct layout){i % 3 == 1, i % 2, i % 5});
    }
    for (size_t which = 1; which < 3; which++)
        rig_run(rig, reducing(rig, workload, which), (struct layout){.in_place = true});
#ifdef KERNELS
    /* Several steps of the kernel's pipeline. */
    workload.count = rig->arena_bytes - 1001;
    for (size_t which = 0; which < 3; which++)
        rig_run(rig, reducing(rig, workload, which), (struct layout){0});
#endif
}

void f8_sizes(struct rig *rig)
{
    also_registered(rig, run_sizes);
}
