#include "tests/stress/step.h"

#define LARGEST ((size_t)8 << 20)

enum {
    DTYPES = CF_F8_E5M2 + 1,
    REDOPS = CF_PREMUL_SUM + 1
};

/* SplitMix64. */
size_t draw(uint64_t *random, size_t below)
{
    uint64_t value = *random += UINT64_C(0x9e3779b97f4a7c15);

    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (size_t)(value ^ value >> 31) % below;
}

bool one_in(uint64_t *random, size_t odds)
{
    return draw(random, odds) == 0;
}

static int draw_other(uint64_t *random, int value, int below)
{
    return (value + 1 + (int)draw(random, (size_t)below - 1)) % below;
}

/* Of the largest buffer. Algorithms change at powers of two, so many sizes are next to one. */
static size_t draw_bytes(uint64_t *random, bool large)
{
    size_t power = large                ? LARGEST >> draw(random, 5)
                   : one_in(random, 12) ? (size_t)16384 << draw(random, 6)
                                        : (size_t)8 << draw(random, 11);

    return one_in(random, 3) ? power + 8 * draw(random, 3) - 8
                             : power / 2 + draw(random, power / 2);
}

static void draw_counts(struct step *step, const struct rig *rig, uint64_t *random, bool large)
{
    size_t parts = cf_collective_has_parts(step->collective) ? (size_t)rig->ranks : 1;
    size_t count = draw_bytes(random, large) / cf_dtype_size(step->data.dtype) / parts;

    for (int rank = 0; rank < rig->ranks; rank++)
        step->counts[rank] = !step->uneven       ? count
                             : one_in(random, 4) ? 0
                                                 : draw(random, count + 2);
}

void step_draw(struct step *step, const struct rig *rig, uint64_t *common, bool large)
{
    *step = (struct step){.memory = rig_memory};
    step->collective = (enum cf_collective)draw(common, CF_COLLECTIVES);
    step->uneven = step_has_forms(step) && one_in(common, 2);
    step->data.dtype = (cf_dtype)draw(common, DTYPES);
    step->data.seed = draw(common, SIZE_MAX);
    step->data.specials = one_in(common, 4);
    step->redop = (cf_redop)draw(common, REDOPS);
    step->root = (int)draw(common, (size_t)rig->ranks);
    step->aligned = one_in(common, 2);
    draw_counts(step, rig, common, large);
}

static void alter_count(struct step *step, const struct rig *rig, uint64_t *own)
{
    int rank = rig->rank == step->root ? draw_other(own, rig->rank, rig->ranks) : rig->rank;
    size_t before = step->counts[rank];
    struct step other = *step;

    if (one_in(own, 2))
        draw_counts(&other, rig, own, one_in(own, 4));
    other.counts[rank] += other.counts[rank] == before;
    for (int i = 0; i < rig->ranks; i++)
        if (i == rank || !step->uneven)
            step->counts[i] = other.counts[rank];
}

static void alter_op(struct step *step, const struct rig *rig, uint64_t *own)
{
    size_t most = LARGEST / cf_dtype_size(step->data.dtype) / (size_t)rig->ranks;
    size_t count = cf_smaller(step->counts[rig->rank], most);

    if (step_has_forms(step) && one_in(own, 2))
        step->uneven = !step->uneven;
    else
        step->collective = (enum cf_collective)draw_other(own, step->collective, CF_COLLECTIVES);
    step->uneven = step->uneven && step_has_forms(step);
    for (int rank = 0; rank < rig->ranks; rank++)
        step->counts[rank] = count;
}

/* To one that is no wider, so that the buffers still fit. */
static void alter_type(struct step *step, uint64_t *own)
{
    cf_dtype before = step->data.dtype;

    do
        step->data.dtype = (cf_dtype)draw_other(own, before, DTYPES);
    while (cf_dtype_size(step->data.dtype) > cf_dtype_size(before));
}

void step_alter(struct step *step, const struct rig *rig, uint64_t *own)
{
    size_t kind = draw(own, 5);
    bool has_root = cf_collective_has_root(step->collective);
    bool reduces = cf_collective_reduces(step->collective);

    if (kind < 2)
        alter_count(step, rig, own);
    else if (kind == 2)
        alter_op(step, rig, own);
    else if (kind == 3 || (!has_root && !reduces))
        alter_type(step, own);
    else if (reduces && (!has_root || one_in(own, 2)))
        step->redop = (cf_redop)draw_other(own, step->redop, REDOPS);
    else
        step->root = draw_other(own, step->root, rig->ranks);
}

static cf_strides draw_strides(uint64_t *own)
{
    static const size_t blocks[] = {1, 2, 3, 4, 16, 64, 1001, 20000};
    size_t block = blocks[draw(own, CF_COUNT_OF(blocks))];

    return (cf_strides)CF_STRIDES(block, block + draw(own, block < 4 ? 3 : 5));
}

/* Uneven parts lie in any order, with gaps. */
static void draw_displacements(struct step *step, const struct rig *rig, uint64_t *own)
{
    int order[RANKS_MAX] = {0};

    for (int i = 0; i < rig->ranks; i++) {
        size_t other = step->uneven ? draw(own, (size_t)i + 1) : (size_t)i;

        order[i] = order[other];
        order[other] = i;
    }
    for (int i = 0; i < rig->ranks; i++) {
        step->displacements[order[i]] = step->end + (step->uneven ? draw(own, 9) : 0);
        step->end = step->displacements[order[i]] + step->counts[order[i]];
    }
}

void step_place(struct step *step, const struct rig *rig, uint64_t *own, char *room[SIDES])
{
    draw_displacements(step, rig, own);
    step->in_place = step_uses(step, rig, WHOLE) && step_uses(step, rig, PART) && one_in(own, 3);
    for (enum side side = WHOLE; side < SIDES; side++) {
        size_t skew = step->aligned ? 0 : draw(own, 17) * cf_dtype_size(step->data.dtype);

        if (step_has_forms(step) && !step->in_place && one_in(own, 3))
            step->strides[side] = draw_strides(own);
        step->buffers[side] = room[side] + RIG_GUARD + skew;
        room[side] += ((skew + step_bytes(step, rig, side)) / RIG_GUARD + 3) * RIG_GUARD;
    }
}
