/* One random call, and a model of every byte of its buffers. */
#ifndef CF_TESTS_STRESS_STEP_H
#define CF_TESTS_STRESS_STEP_H

#include "tests/gpu/rig.h"

enum {
    RANKS_MAX = 16,
    POISON = 0xa5,
    /* Values repeat after this many elements. It is prime, so no wrong offset finds equal ones. */
    PERIOD = 1021
};

/* All ranks must make the same draws from `common`. */
struct dice {
    uint64_t common;
    uint64_t own;
};

/* What a rank does to get its call refused. */
enum flaw {
    FLAWLESS,
    OWN_REASON,
    BAD_TYPE,
    BAD_ROOT_OR_REDUCTION,
    NULL_BUFFER,
    HUGE_COUNT,
    BAD_STRIDES,
    OVERLAPPING_PARTS,
    FLAWS
};

/* An op with a single part sends the first and receives the second. */
enum side {
    WHOLE,
    PART,
    SIDES
};

struct step {
    enum cf_collective collective;
    bool uneven;
    cf_memory memory;
    struct cf_data data;
    cf_redop redop;
    int root;
    size_t counts[RANKS_MAX];
    bool aligned;

    /* The rest differs between ranks. */
    size_t displacements[RANKS_MAX];
    size_t end;
    cf_strides strides[SIDES]; /* a block of 0 is passed as NULL */
    bool in_place;
    enum flaw flaw;
    long number;
    char *buffers[SIDES];
};

/* Whether it is a scatter or a gather, which also have uneven and strided forms. */
static inline bool step_has_forms(const struct step *step)
{
    return step->collective == CF_SCATTER || step->collective == CF_GATHER;
}

static inline struct cf_seat seat_for(const struct rig *rig, cf_memory memory)
{
    struct cf_seat seat = rig->seat;

    seat.memory = memory;
    return seat;
}

/* Whether this rank's call uses the buffer. One that it does not is passed anyway, or else NULL. */
bool step_uses(const struct step *step, const struct rig *rig, enum side side);

size_t draw(uint64_t *random, size_t below);
bool one_in(uint64_t *random, size_t odds);

/* Draws what the ranks have in common. */
void step_draw(struct step *step, const struct rig *rig, uint64_t *common, bool large);

/* Makes this rank's call differ from the others', in anything but the kind of memory. */
void step_alter(struct step *step, const struct rig *rig, uint64_t *own);

/* Draws this rank's layout, and cuts the buffers from `room`, which moves on. */
void step_place(struct step *step, const struct rig *rig, uint64_t *own, char *room[SIDES]);

/* From a buffer's start to its end, without the guards. */
size_t step_bytes(const struct step *step, const struct rig *rig, enum side side);

void step_load(const struct step *step, const struct rig *rig);
cf_status step_call(const struct step *step, const struct rig *rig);

/* Unless the call has `worked`, every byte must be as it was loaded. */
void step_verify(const struct step *step, const struct rig *rig, bool worked);

#endif
