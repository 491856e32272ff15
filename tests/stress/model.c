#include <stdlib.h>
#include <string.h>

#include "tests/stress/step.h"

enum {
    ALL_RANKS = -1
};

static size_t locate(const cf_strides *strides, size_t element)
{
    return strides->block ? element / strides->block * strides->stride + element % strides->block
                          : element;
}

bool step_uses(const struct step *step, const struct rig *rig, enum side side)
{
    return !cf_collective_has_root(step->collective) || rig->rank == step->root ||
           side != (step->collective == CF_REDUCE ? PART : WHOLE);
}

static bool holds_parts(const struct step *step, enum side side)
{
    return side == WHOLE && cf_collective_has_parts(step->collective);
}

size_t step_bytes(const struct step *step, const struct rig *rig, enum side side)
{
    size_t count = !holds_parts(step, side)     ? step->counts[rig->rank]
                   : step_uses(step, rig, side) ? step->end
                                                : 0;

    return locate(&step->strides[side], count) * cf_dtype_size(step->data.dtype);
}

/* Puts `rank`'s input for a part, or the reduction of ALL_RANKS, where a buffer has that part. */
static void paint(const struct step *step, const struct rig *rig, int rank, int part,
                  enum side side, char *buffer)
{
    const cf_strides *strides = &step->strides[side];
    size_t first = holds_parts(step, side) ? step->displacements[part] : 0;
    size_t count = step->counts[part];
    size_t size = cf_dtype_size(step->data.dtype);
    struct cf_data data = step->data;
    uint64_t values[PERIOD];

    data.seed += step->collective == CF_REDUCE_SCATTER ? (uint64_t)part : 0;
    if (rank == ALL_RANKS)
        cf_reference_reduce(&data, step->redop, rig->ranks, rig->seat.member->nodes, 0,
                            cf_smaller(count, PERIOD), values);
    else
        cf_reference_input(&data, rank, cf_smaller(count, PERIOD), values);
    for (size_t done = 0, run; done < count; done += run) {
        run = cf_smaller(count - done, PERIOD - done % PERIOD);
        if (strides->block)
            run = cf_smaller(run, strides->block - (first + done) % strides->block);
        memcpy(buffer + locate(strides, first + done) * size, (char *)values + done % PERIOD * size,
               run * size);
    }
}

/* Paints a call's input or its output, if `side` is the buffer that has it. */
static void paint_role(const struct step *step, const struct rig *rig, bool is_output,
                       enum side side, char *buffer)
{
    bool gathers = step->collective == CF_GATHER || step->collective == CF_ALLGATHER;
    enum side role = is_output == gathers ? WHOLE : PART;
    bool all = holds_parts(step, role);

    if (side != (step->in_place ? WHOLE : role) || !step_uses(step, rig, role))
        return;
    for (int part = all ? 0 : rig->rank; part < (all ? rig->ranks : rig->rank + 1); part++) {
        int rank = step->collective == CF_BROADCAST ? step->root : part;

        if (cf_collective_reduces(step->collective))
            rank = is_output ? ALL_RANKS : rig->rank;
        paint(step, rig, rank, part, side, buffer);
    }
}

/* A buffer with its guards, before or after the call. */
static char *model(const struct step *step, const struct rig *rig, enum side side, bool after,
                   size_t *bytes)
{
    char *image;

    *bytes = step_bytes(step, rig, side) + (size_t)2 * RIG_GUARD;
    image = memset(cf_allocate(*bytes), POISON, *bytes);
    paint_role(step, rig, false, side, image + RIG_GUARD);
    if (after)
        paint_role(step, rig, true, side, image + RIG_GUARD);
    return image;
}

void step_load(const struct step *step, const struct rig *rig)
{
    struct cf_seat seat = seat_for(rig, step->memory);

    for (enum side side = WHOLE; side < SIDES; side++) {
        size_t bytes;
        char *image = model(step, rig, side, false, &bytes);

        cf_seat_write(&seat, step->buffers[side] - RIG_GUARD, image, bytes);
        free(image);
    }
}

/* Returns `bytes` if there is none. In a reduction, any NaN will do for a NaN. */
static size_t find_difference(const struct step *step, const char *got, const char *wanted,
                              size_t bytes)
{
    cf_dtype dtype = step->data.dtype;
    size_t size = cf_dtype_size(dtype);

    if (memcmp(got, wanted, bytes) == 0)
        return bytes;
    for (size_t at = 0; at < bytes; at += size) {
        uint64_t bits[2] = {0};

        memcpy(&bits[0], got + at, size);
        memcpy(&bits[1], wanted + at, size);
        if (bits[0] != bits[1] &&
            !(cf_collective_reduces(step->collective) && cf_reference_is_nan(dtype, bits[0]) &&
              cf_reference_is_nan(dtype, bits[1])))
            return at;
    }
    return bytes;
}

void step_verify(const struct step *step, const struct rig *rig, bool worked)
{
    struct cf_seat seat = seat_for(rig, step->memory);

    for (enum side side = WHOLE; side < SIDES; side++) {
        size_t bytes;
        char *wanted = model(step, rig, side, worked, &bytes);
        char *got = cf_allocate(bytes);
        size_t at;

        cf_seat_read(&seat, got, step->buffers[side] - RIG_GUARD, bytes);
        at = find_difference(step, got, wanted, bytes);
        CHECK(at == bytes,
              "rank %d, after step %ld %s (%s%s of %zu %s, %s, root %d, %s memory%s): byte %ld of "
              "buffer %d (block %zu, stride %zu) is wrong",
              rig->rank, step->number, worked ? "worked" : "failed",
              cf_collective_names[step->collective], step->uneven ? "v" : "",
              step->counts[rig->rank], cf_dtype_name(step->data.dtype), cf_redop_name(step->redop),
              step->root, step->memory == CF_MEMORY_HOST ? "host" : "GPU",
              step->in_place ? ", in place" : "", (long)at - RIG_GUARD, side,
              step->strides[side].block, step->strides[side].stride);
        free(got);
        free(wanted);
    }
}

/* False if the flaw would do no harm to this call. */
static bool spoil(struct step *step, const struct rig *rig)
{
    size_t *count = &step->counts[rig->rank];
    int next = (rig->rank + 1) % rig->ranks;

    switch (step->flaw) {
    case BAD_TYPE:
        /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the flaw */
        step->data.dtype = (cf_dtype)(CF_F8_E5M2 + 1);
        step->redop = CF_SUM; /* there is no factor of such a type */
        return true;
    case BAD_ROOT_OR_REDUCTION:
        step->root = step->aligned ? -1 : rig->ranks;
        /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the flaw */
        step->redop = (cf_redop)(CF_PREMUL_SUM + 1);
        return step->collective != CF_ALLGATHER;
    case NULL_BUFFER:
        step->buffers[step_uses(step, rig, PART) ? PART : WHOLE] = NULL;
        return *count > 0;
    case HUGE_COUNT:
        *count = SIZE_MAX - 1;
        return true;
    case BAD_STRIDES:
        step->strides[PART] = (cf_strides)CF_STRIDES(3, 2);
        return *count > 0 && step_has_forms(step);
    case OVERLAPPING_PARTS:
        step->displacements[next] = step->displacements[rig->rank];
        return step->collective == CF_GATHER && step->uneven && step->root == rig->rank &&
               next != rig->rank && *count > 0 && step->counts[next] > 0;
    default:
        return step->flaw == FLAWLESS;
    }
}

static char *passed_buffer(const struct step *step, const struct rig *rig, enum side side)
{
    return step_uses(step, rig, side) || step->aligned ? step->buffers[side] : NULL;
}

static cf_status call_plain(const struct step *step, const struct rig *rig)
{
    bool gathers = step->collective == CF_ALLGATHER;
    struct cf_workload workload = {
        .collective = step->collective,
        .data = step->data,
        .count = step->counts[rig->rank],
        .redop = step->redop,
        .root = step->root,
        .memory = step->memory,
        .send = passed_buffer(step, rig, gathers ? PART : WHOLE),
        .recv = passed_buffer(step, rig, gathers ? WHOLE : PART),
    };

    return cf_workload_call(&workload, rig->comm, rig->seat.stream);
}

static cf_status call_with_forms(const struct step *step, const struct rig *rig)
{
    bool is_root = rig->rank == step->root;
    char *whole = is_root ? step->buffers[WHOLE] : NULL;
    char *part = step->buffers[PART];
    const cf_strides *of_whole = step->strides[WHOLE].block ? &step->strides[WHOLE] : NULL;
    const cf_strides *of_part = step->strides[PART].block ? &step->strides[PART] : NULL;
    const size_t *counts = is_root ? step->counts : NULL;
    size_t count = step->counts[rig->rank];
    cf_dtype dtype = step->data.dtype;
    cf_stream stream = rig->seat.stream;

    if (step->collective == CF_GATHER && step->uneven)
        return cf_gatherv_strided(rig->comm, part, of_part, count, whole, of_whole, counts,
                                  step->displacements, dtype, step->root, step->memory, stream);
    if (step->uneven)
        return cf_scatterv_strided(rig->comm, whole, of_whole, counts, step->displacements, part,
                                   of_part, count, dtype, step->root, step->memory, stream);
    if (step->collective == CF_GATHER)
        return cf_gather_strided(rig->comm, part, of_part, whole, of_whole, count, dtype,
                                 step->root, step->memory, stream);
    return cf_scatter_strided(rig->comm, whole, of_whole, part, of_part, count, dtype, step->root,
                              step->memory, stream);
}

cf_status step_call(const struct step *step, const struct rig *rig)
{
    size_t own_part = holds_parts(step, WHOLE) ? step->displacements[rig->rank] : 0;
    struct step passed = *step;
    cf_status status;

    if (step->in_place)
        passed.buffers[PART] = step->buffers[WHOLE] + own_part * cf_dtype_size(step->data.dtype);
    status = spoil(&passed, rig)
                 ? (step_has_forms(step) ? call_with_forms : call_plain)(&passed, rig)
                 : cf_comm_refuse(rig->comm, "the dice say so", step->memory, rig->seat.stream);
    /* The arrays are the caller's again at once. */
    explicit_bzero(&passed, sizeof passed);
    return status;
}
