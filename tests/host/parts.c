/* Uneven parts and strided buffers, against a model of every byte of both buffers. */
#include <stdlib.h>
#include <string.h>

#include "tests/host/scenarios.h"

enum {
    RANKS_MAX = 16,
    POISON = 0xa5
};

/* All ranks draw the same one. */
struct plan {
    bool to_root;
    bool uneven;
    bool in_place;
    int root;
    cf_dtype dtype;
    size_t counts[RANKS_MAX];
    size_t displacements[RANKS_MAX];
    size_t end;
    cf_strides whole; /* a block of 0 is passed as NULL */
    cf_strides part;  /* this rank's */
};

static size_t draw(uint64_t *random, size_t below)
{
    *random = *random * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (size_t)(*random >> 24) % below;
}

static cf_strides draw_strides(uint64_t *random)
{
    static const size_t blocks[] = {0, 0, 1, 1, 3, 4, 64, 1001, 20000};
    size_t block = blocks[draw(random, CF_COUNT_OF(blocks))];

    return (cf_strides)CF_STRIDES(block, block + draw(random, block < 4 ? 3 : 5));
}

static void draw_plan(const struct rig *rig, uint64_t *random, size_t most, struct plan *plan)
{
    static const cf_dtype dtypes[] = {CF_U8, CF_F16, CF_F32, CF_F64};
    size_t ranks = (size_t)rig->ranks;
    size_t even = draw(random, most);
    size_t turn = draw(random, ranks);

    *plan = (struct plan){.dtype = dtypes[draw(random, CF_COUNT_OF(dtypes))]};
    plan->to_root = draw(random, 2);
    plan->uneven = draw(random, 3) > 0;
    plan->in_place = draw(random, 4) == 0;
    plan->root = (int)draw(random, ranks);
    plan->whole = draw_strides(random);
    for (size_t i = 0; i < ranks; i++) {
        /* Uneven parts lie backwards, from any rank, with gaps. */
        size_t rank = plan->uneven ? (turn + ranks - i) % ranks : i;
        cf_strides strides = draw_strides(random);

        plan->counts[rank] = !plan->uneven ? even : draw(random, 4) ? draw(random, most) : 0;
        plan->displacements[rank] = plan->end + (plan->uneven ? draw(random, 9) : 0);
        plan->end = plan->displacements[rank] + plan->counts[rank];
        if ((int)rank == rig->rank)
            plan->part = strides;
    }
    plan->in_place = plan->in_place && rig->rank == plan->root;
    if (plan->in_place)
        plan->whole.block = plan->part.block = 0;
}

static size_t locate(const cf_strides *strides, size_t element)
{
    return strides->block ? element / strides->block * strides->stride + element % strides->block
                          : element;
}

/* Puts a rank's part into an image of a buffer, from element `first`. */
static void paint(const struct plan *plan, int rank, uint64_t seed, const cf_strides *strides,
                  size_t first, unsigned char *image)
{
    size_t size = cf_dtype_size(plan->dtype);

    for (size_t i = 0; i < plan->counts[rank]; i++) {
        uint64_t value = (seed + (uint64_t)rank * 1000003 + i) * UINT64_C(0x9e3779b97f4a7c15);

        value ^= value >> 32;
        memcpy(image + RIG_GUARD + locate(strides, first + i) * size, &value, size);
    }
}

static cf_status call(const struct rig *rig, const struct plan *plan, char *whole, char *part)
{
    bool is_root = rig->rank == plan->root;
    /* Nonsense, where it is to be ignored. */
    const cf_strides *whole_strides =
        is_root ? (plan->whole.block ? &plan->whole : NULL) : &(cf_strides){0};
    const cf_strides *part_strides = plan->part.block ? &plan->part : NULL;
    const size_t *counts = is_root ? plan->counts : NULL;
    size_t count = plan->counts[rig->rank];

    if (plan->uneven && plan->to_root)
        return cf_gatherv_strided(rig->comm, part, part_strides, count, whole, whole_strides,
                                  counts, plan->displacements, plan->dtype, plan->root, rig_memory,
                                  rig->seat.stream);
    if (plan->uneven)
        return cf_scatterv_strided(rig->comm, whole, whole_strides, counts, plan->displacements,
                                   part, part_strides, count, plan->dtype, plan->root, rig_memory,
                                   rig->seat.stream);
    if (plan->to_root)
        return cf_gather_strided(rig->comm, part, part_strides, whole, whole_strides, count,
                                 plan->dtype, plan->root, rig_memory, rig->seat.stream);
    return cf_scatter_strided(rig->comm, whole, whole_strides, part, part_strides, count,
                              plan->dtype, plan->root, rig_memory, rig->seat.stream);
}

/* The image of the whole (0) or the part (1), with its guards, before or after the call. */
static unsigned char *model(const struct rig *rig, const struct plan *plan, int which, bool after,
                            size_t *bytes)
{
    size_t elements = which ? locate(&plan->part, plan->counts[rig->rank])
                            : locate(&plan->whole, rig->rank == plan->root ? plan->end : 0);
    bool filled = after || which == plan->to_root;
    unsigned char *image;

    *bytes = elements * cf_dtype_size(plan->dtype) + (size_t)2 * RIG_GUARD;
    image = malloc(*bytes);
    CHECK(image && *bytes <= rig->arena_bytes, "no room for %zu bytes", *bytes);
    memset(image, POISON, *bytes);
    if (which == 1 && filled && !plan->in_place)
        paint(plan, rig->rank, rig->seed, &plan->part, 0, image);
    for (int rank = 0; which == 0 && rig->rank == plan->root && rank < rig->ranks; rank++)
        if (filled || (plan->in_place && rank == rig->rank))
            paint(plan, rank, rig->seed, &plan->whole, plan->displacements[rank], image);
    return image;
}

static void run_plan(struct rig *rig, struct plan *plan, bool as_graph)
{
    char *whole = rig->arena[0] + RIG_GUARD;
    char *part = plan->in_place
                     ? whole + plan->displacements[rig->rank] * cf_dtype_size(plan->dtype)
                     : rig->arena[1] + RIG_GUARD;
    struct plan forgotten = *plan;
    size_t bytes;

    rig->seed++;
    for (int which = 0; which < 2; which++) {
        unsigned char *image = model(rig, plan, which, false, &bytes);

        cf_seat_write(&rig->seat, rig->arena[which], image, bytes);
        free(image);
    }
    if (as_graph)
        CF_CUDA(cf_cuda.begin_capture(rig->seat.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    OK(rig, call(rig, &forgotten, whole, part));
    /* The arrays are the caller's again at once. */
    explicit_bzero(&forgotten, sizeof forgotten);
    if (as_graph) {
        CUgraphExec graph = cf_cuda_end_capture(rig->seat.stream);

        rig_barrier(rig);
        CF_CUDA(cf_cuda.replay(graph, rig->seat.stream));
    }
    OK(rig, cf_comm_sync(rig->comm));
    for (int which = 0; which < 2; which++) {
        unsigned char *wanted = model(rig, plan, which, true, &bytes);
        unsigned char *got = malloc(bytes);

        CHECK(got, "out of memory");
        cf_seat_read(&rig->seat, got, rig->arena[which], bytes);
        CHECK(memcmp(got, wanted, bytes) == 0, "rank %d, call %d: the %s is wrong", rig->rank,
              (int)rig->seed, which ? "part" : "whole");
        free(got);
        free(wanted);
    }
    if (as_graph)
        rig_barrier(rig);
}

static void run_plans(struct rig *rig, int count, size_t most, bool graphs)
{
    uint64_t random = rig->seed;
    struct plan plan;

    CHECK(rig->ranks <= RANKS_MAX, "too many ranks");
    for (int i = 0; i < count; i++) {
        draw_plan(rig, &random, most, &plan);
        run_plan(rig, &plan, graphs);
    }
}

void parts(struct rig *rig)
{
    cf_region *regions[2];

    run_plans(rig, 60, 40, false);
    if (rig->ranks > 12)
        return;
    run_plans(rig, 20, 5000, false);
    run_plans(rig, 8, 200000, false);
    rig_register(rig, true, regions);
    run_plans(rig, 8, 100000, false);
}

void parts_in_graphs(struct rig *rig)
{
    run_plans(rig, 20, 40, true);
    run_plans(rig, 20, 200000, true);
}

static cf_status finish(const struct rig *rig, cf_status status)
{
    return rig_memory == CF_MEMORY_HOST ? status : cf_comm_sync(rig->comm);
}

static void expect_failure(struct rig *rig, const struct plan *plan, char *part, cf_status wanted,
                           const char *text)
{
    for (int which = 0; which < 2; which++)
        cf_seat_fill(&rig->seat, rig->arena[which], POISON, 4096);
    EXPECT(rig, finish(rig, call(rig, plan, rig->arena[0], part)), wanted, text);
    for (int which = 0; which < 2; which++)
        rig_verify_untouched(rig, rig->arena[which], 4096);
    run_plans(rig, 1, 40, false);
}

/* For three or more ranks. Every rank hears what was wrong, and on which. */
void bad_parts(struct rig *rig)
{
    struct plan good = {.to_root = true, .uneven = true, .root = 1, .dtype = CF_F32};
    struct plan bad;
    char *part = rig->arena[1];

    for (int rank = 0; rank < rig->ranks; rank++) {
        good.counts[rank] = 5;
        good.displacements[rank] = (size_t)(rig->ranks - rank) * 10;
    }
    for (int direction = 0; direction < 2; direction++, good.to_root = !good.to_root) {
        bad = good;
        bad.counts[2] = rig->rank == 2 ? 7 : 5;
        expect_failure(rig, &bad, part, CF_ERROR_MISMATCH,
                       "v with count 7, type f32, but the root");
        /* The total is right. */
        bad.counts[0] = rig->rank == 0 ? 3 : 5;
        expect_failure(rig, &bad, part, CF_ERROR_MISMATCH, "), has count 5 for it");
        bad = good;
        bad.uneven = rig->rank != 2;
        expect_failure(rig, &bad, part, CF_ERROR_MISMATCH, "v with count 5, type f32, but rank 2");
        bad = good;
        bad.displacements[2] = SIZE_MAX - 2;
        expect_failure(rig, &bad, part, CF_ERROR_REFUSED, "of rank 2 overflow");
        bad = good;
        bad.part = (cf_strides)CF_STRIDES(rig->rank == 2 ? 3 : 0, 2);
        expect_failure(rig, &bad, part, CF_ERROR_REFUSED, "are empty or overlap");
        bad.part = (cf_strides)CF_STRIDES(rig->rank == 2 ? 1 : 0, SIZE_MAX / 3);
        expect_failure(rig, &bad, part, CF_ERROR_REFUSED, "more than any memory");
        expect_failure(rig, &good, rig->arena[0] + 44, CF_ERROR_REFUSED, "keep them apart");
    }
    bad = good;
    bad.displacements[0] = bad.displacements[2] + 4;
    expect_failure(rig, &bad, part, CF_ERROR_REFUSED, "parts of recv overlap at element");
    /* What is only read may overlap, and the root's own part may lie in a gap. */
    bad.to_root = false;
    OK(rig, finish(rig, call(rig, &bad, rig->arena[0], part)));
    OK(rig, finish(rig, call(rig, &good, rig->arena[0], rig->arena[0] + 60)));
}

void own_reason(struct rig *rig)
{
    struct cf_workload workload = rig_workload(CF_ALLREDUCE, CHUNK, 0);
    cf_status status;

    rig_place(rig, &workload, (struct layout){0});
    for (int refuser = 0; refuser < rig->ranks; refuser++) {
        rig_prepare(rig, &workload);
        status = rig->rank == refuser
                     ? cf_comm_refuse(rig->comm, "a 100% odd %s type", rig_memory, rig->seat.stream)
                     : cf_workload_call(&workload, rig->comm, rig->seat.stream);
        EXPECT(rig, finish(rig, status), CF_ERROR_REFUSED, ": a 100% odd %s type");
        rig_verify_no_output(rig, &workload);
    }
    rig_run(rig, workload, (struct layout){0});
}
