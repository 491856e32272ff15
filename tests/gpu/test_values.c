/* Every type, reduction, root, count and number of ranks, bit for bit against the CPU reference. */
#include <math.h>
#include <string.h>

#include "runtime/communicator.h"
#include "tests/gpu/rig.h"

static const struct layout apart = {0};
static const struct layout in_place = {.in_place = true};

static void run_others(struct rig *rig, cf_dtype dtype)
{
    for (enum cf_collective collective = CF_SCATTER; collective < CF_COLLECTIVES; collective++) {
        struct cf_workload workload = rig_workload(collective, 0, 1);

        workload.data.dtype = dtype;
        do {
            workload.data.specials = (dtype + workload.redop) % 2;
            workload.count = SMALL;
            rig_run(rig, workload, workload.redop % 2 ? in_place : apart);
            workload.count = workload.redop == CF_SUM ? LARGE : MEDIUM_BYTES / cf_dtype_size(dtype);
            rig_run(rig, workload, workload.redop % 2 ? apart : in_place);
        } while (cf_collective_reduces(collective) && cf_redop_name(++workload.redop));
    }
}

static void run_types(struct rig *rig)
{
    for (cf_dtype dtype = 0; cf_dtype_name(dtype); dtype++) {
        for (cf_redop redop = 0; cf_redop_name(redop); redop++) {
            struct cf_workload workload = rig_workload(CF_ALLREDUCE, SMALL, 0);

            workload.data.dtype = dtype;
            workload.redop = redop;
            rig_run(rig, workload, redop % 2 ? in_place : apart);
            workload.count = MEDIUM_BYTES / cf_dtype_size(dtype);
            rig_run(rig, workload, dtype % 2 ? in_place : apart);
            workload.count = LARGE;
            rig_run(rig, workload, redop % 2 ? apart : in_place);
        }
        run_others(rig, dtype);
    }
}

static void types(struct rig *rig)
{
    cf_region *regions[2];

    run_types(rig);
    rig_register(rig, true, regions);
    run_types(rig);
}

static void roots(struct rig *rig)
{
    for (int root = 0; root < rig->ranks; root++) {
        for (enum cf_collective collective = CF_SCATTER; collective <= CF_REDUCE; collective++) {
            rig_run(rig, rig_workload(collective, SMALL, root), root % 2 ? apart : in_place);
            rig_run(rig, rig_workload(collective, LARGE, root), root % 2 ? in_place : apart);
        }
    }
}

/* Bytes on both sides of each place where an algorithm, a grid or a number of steps changes. */
static void run_counts(struct rig *rig, enum cf_collective collective)
{
    const cf_limits *limits = &rig->comm->limits;
    size_t step = limits->max_blocks * limits->piece_max;
    size_t edges[] = {1, 8, 16, 2048, 0, 0, step, 2 * step, 4 * step};
    /* The ranks over which a step spreads a single part. */
    int spread =
        cf_collective_has_parts(collective) ? 1 : rig->ranks - (collective == CF_BROADCAST);
    struct cf_workload workload = rig_workload(collective, 0, rig->ranks / 2);

    for (size_t i = 0; i < rig->comm->modules.count; i++)
        if (strcmp(rig->comm->modules.items[i].op->name, cf_collective_names[collective]) == 0)
            memcpy(&edges[4], rig->comm->modules.items[i].switch_points, 2 * sizeof *edges);
    CHECK(edges[4] > 0, "no switch point");
    workload.data.dtype = CF_U8;
    for (size_t i = 0; i < CF_COUNT_OF(edges); i++) {
        size_t edge = edges[i] * (i > 5 ? (size_t)spread : 1);

        for (workload.count = edge ? edge - 1 : 0; workload.count <= edge + 1; workload.count++)
            rig_run(rig, workload, workload.count % 2 ? in_place : apart);
    }
}

static void counts(struct rig *rig)
{
    cf_region *regions[2];

    roots(rig);
    for (int registered = 0; registered < 2; registered++) {
        if (registered)
            rig_register(rig, true, regions);
        for (enum cf_collective collective = 0; collective < CF_COLLECTIVES; collective++)
            run_counts(rig, collective);
        rig_run_each(rig, apart);
    }
}

static void each_op(struct rig *rig)
{
    cf_region *regions[2];

    rig_run_each(rig, apart);
    rig_register(rig, true, regions);
    rig_run_each(rig, in_place);
}

static void odd_floats(struct rig *rig)
{
    cf_region *regions[2];

    rig_run(rig, rig_workload(CF_ALLREDUCE, 10556587, 0), apart);
    rig_register(rig, true, regions);
    rig_run(rig, rig_workload(CF_ALLREDUCE, 10556587, 0), in_place);
}

#define HUGE_COUNT ((UINT64_C(1) << 32) + 4099)

static void huge(struct rig *rig)
{
    bool may_be_direct = cf_comm_node(rig->comm, 1) == 0;
    cf_region *regions[2];

    for (int registered = 0; registered <= may_be_direct; registered++) {
        if (registered)
            rig_register(rig, true, regions);
        for (enum cf_collective collective = 0; collective < CF_COLLECTIVES; collective++) {
            size_t count = cf_collective_has_parts(collective) ? HUGE_COUNT / 2 : HUGE_COUNT;
            struct cf_workload workload = rig_workload(collective, count, 1);

            workload.data.dtype = CF_U8;
            rig_run(rig, workload, in_place);
        }
    }
}

static void special_floats(struct rig *rig)
{
    static const cf_dtype dtypes[] = {CF_F16, CF_BF16, CF_F32, CF_F64};
    static const struct {
        cf_redop redop;
        double inputs[3];
        double result;
    } cases[] = {
        {CF_MAX, {NAN, 1, 2}, NAN},
        {CF_MAX, {1, NAN, 2}, NAN},
        {CF_MIN, {1, 2, NAN}, NAN},
        {CF_MIN, {1, -INFINITY, 2}, -INFINITY},
        {CF_SUM, {INFINITY, 1, -INFINITY}, NAN},
        {CF_SUM, {-0.0, -0.0, -0.0}, -0.0},
        {CF_SUM, {4096, 1, -4096}, 1},           /* lost by any 16-bit running sum */
        {CF_AVG, {49152, 49152, 49152}, 49152},  /* the sum is beyond f16 */
        {CF_SUM, {0x1p-24, 0x1p-24, 0}, 0x1p-23} /* subnormal in f16 */
    };

    for (size_t i = 0; i < CF_COUNT_OF(dtypes) * CF_COUNT_OF(cases); i++) {
        cf_dtype dtype = dtypes[i % CF_COUNT_OF(dtypes)];
        size_t row = i / CF_COUNT_OF(dtypes);
        uint64_t bits = cf_reference_encode(dtype, cases[row].inputs[rig->rank]);

        cf_seat_write(&rig->seat, rig->arena[0], &bits, sizeof bits);
        OK(rig, cf_allreduce(rig->comm, rig->arena[0], rig->arena[0], 1, dtype, cases[row].redop,
                             CF_MEMORY_GPU, rig->seat.stream));
        cf_seat_read(&rig->seat, &bits, rig->arena[0], sizeof bits);
        CHECK(isnan(cases[row].result) ? isnan(cf_reference_decode(dtype, bits))
                                       : bits == cf_reference_encode(dtype, cases[row].result),
              "case %zu in %s gave %g", row, cf_dtype_name(dtype),
              cf_reference_decode(dtype, bits));
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"types", types, 2, THREADS, 0, NULL},
        {"types", types, 5, THREADS, 0, NULL},
        {"special_floats", special_floats, 3, THREADS, 0, NULL},
        {"counts", counts, 1, THREADS, 0, NULL},
        {"counts", counts, 2, THREADS, 0, NULL},
        {"counts", counts, 3, THREADS, 0, NULL},
        {"counts", counts, 4, THREADS, 0, NULL},
        {"counts", counts, 16, THREADS, 0, NULL},
        {"each_op", each_op, 4, PROCESSES, 0, NULL},
        {"many_processes", each_op, 16, PROCESSES, 0, NULL},
        {"odd_floats", odd_floats, 8, THREADS, 0, NULL},
        {"huge", huge, 2, THREADS, HUGE_COUNT + 4096, NULL},
        {"special_floats", special_floats, 3, THREADS, 0, "abc"},
        {"huge", huge, 2, THREADS, HUGE_COUNT + 4096, "ab"},
    };

    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
