#include <stdlib.h>
#include <string.h>

#include "tests/stress/step.h"

enum {
    POISON = 0xa5,
    /* Values repeat after this many elements. It is prime, so no wrong offset finds equal ones. */
    PERIOD = 1021,
    ALL_RANKS = -1
};

static size_t locate(const cf_strides *strides, size_t element)
{
    return strides->block ? element / strides->block * strides->stride + element % strides->block
                          : element;
}

size_t step_bytes(const struct step *step, const struct rig *rig, enum side side)
{
    size_t count = side == PART || step->collective == CF_ALLREDUCE ? step->counts[rig->rank]
                   : rig->rank == step->root                        ? step->end
                                                                    : 0;

    return locate(&step->strides[side], count) * cf_dtype_size(step->data.dtype);
}

/* Puts a rank's input, or the reduction of ALL_RANKS, into a buffer from element `first`. */
static void paint(const struct step *step, const struct rig *rig, int rank, enum side side,
                  size_t first, char *buffer)
{
    const cf_strides *strides = &step->strides[side];
    size_t count = step->counts[rank == ALL_RANKS ? 0 : rank];
    size_t size = cf_dtype_size(step->data.dtype);
    uint64_t values[PERIOD];

    if (rank == ALL_RANKS)
        cf_reference_reduce(&step->data, step->redop, rig->ranks, rig->seat.member->nodes, 0,
                            cf_smaller(count, PERIOD), values);
    else
        cf_reference_input(&step->data, rank, cf_smaller(count, PERIOD), values);
    for (size_t done = 0, run; done < count; done += run) {
        run = cf_smaller(count - done, PERIOD - done % PERIOD);
        if (strides->block)
            run = cf_smaller(run, strides->block - (first + done) % strides->block);
        memcpy(buffer + locate(strides, first + done) * size, (char *)values + done % PERIOD * size,
               run * size);
    }
}

static void paint_side(const struct step *step, const struct rig *rig, enum side side, bool after,
                       char *buffer)
{
    bool filled = after || side == (step->collective == CF_GATHER ? PART : WHOLE);

    if (step->collective == CF_ALLREDUCE) {
        bool reduced = after && side == (step->in_place ? WHOLE : PART);

        if (reduced || side == WHOLE)
            paint(step, rig, reduced ? ALL_RANKS : rig->rank, side, 0, buffer);
    } else if (side == PART) {
        if (filled && !step->in_place)
            paint(step, rig, rig->rank, side, 0, buffer);
    } else if (rig->rank == step->root) {
        for (int rank = 0; rank < rig->ranks; rank++)
            if (filled || (step->in_place && rank == rig->rank))
                paint(step, rig, rank, side, step->displacements[rank], buffer);
    }
}

/* A buffer with its guards, before or after the call. */
static char *model(const struct step *step, const struct rig *rig, enum side side, bool after,
                   size_t *bytes)
{
    char *image;

    *bytes = step_bytes(step, rig, side) + (size_t)2 * RIG_GUARD;
    image = memset(cf_allocate(*bytes), POISON, *bytes);
    paint_side(step, rig, side, after, image + RIG_GUARD);
    return image;
}

static struct cf_seat seat_of(const struct step *step, const struct rig *rig)
{
    struct cf_seat seat = rig->seat;

    seat.memory = step->memory;
    return seat;
}

void step_load(const struct step *step, const struct rig *rig)
{
    struct cf_seat seat = seat_of(step, rig);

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
            !(step->collective == CF_ALLREDUCE && cf_reference_is_nan(dtype, bits[0]) &&
              cf_reference_is_nan(dtype, bits[1])))
            return at;
    }
    return bytes;
}

void step_verify(const struct step *step, const struct rig *rig, bool worked)
{
    struct cf_seat seat = seat_of(step, rig);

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
        step->data.dtype = (cf_dtype)(CF_F64 + 1);
        return true;
    case BAD_ROOT_OR_REDUCTION:
        step->root = step->aligned ? -1 : rig->ranks;
        /* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the flaw */
        step->redop = (cf_redop)(CF_AVG + 1);
        return true;
    case NULL_BUFFER:
        step->buffers[PART] = NULL;
        return *count > 0;
    case HUGE_COUNT:
        *count = SIZE_MAX - 1;
        return true;
    case BAD_STRIDES:
        step->strides[PART] = (cf_strides)CF_STRIDES(3, 2);
        return *count > 0 && step->collective != CF_ALLREDUCE;
    case OVERLAPPING_PARTS:
        step->displacements[next] = step->displacements[rig->rank];
        return step->collective == CF_GATHER && step->uneven && step->root == rig->rank &&
               next != rig->rank && *count > 0 && step->counts[next] > 0;
    default:
        return step->flaw == FLAWLESS;
    }
}

static cf_status call(const struct step *step, const struct rig *rig)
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

    if (step->collective == CF_ALLREDUCE)
        return cf_allreduce(rig->comm, step->buffers[WHOLE], part, count, dtype, step->redop,
                            step->memory, stream);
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
    size_t own_part = step->collective == CF_ALLREDUCE ? 0 : step->displacements[rig->rank];
    struct step passed = *step;
    cf_status status;

    if (step->in_place)
        passed.buffers[PART] = step->buffers[WHOLE] + own_part * cf_dtype_size(step->data.dtype);
    status = spoil(&passed, rig)
                 ? call(&passed, rig)
                 : cf_comm_refuse(rig->comm, "the dice say so", step->memory, rig->seat.stream);
    /* The arrays are the caller's again at once. */
    explicit_bzero(&passed, sizeof passed);
    return status;
}
