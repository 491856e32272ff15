/* One random call, and a model of every byte of its buffers. */
#ifndef CF_TESTS_STRESS_STEP_H
#define CF_TESTS_STRESS_STEP_H

#include "tests/gpu/rig.h"

enum {
    RANKS_MAX = 16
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

/* An allreduce sends the first and receives the second. */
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

size_t draw(uint64_t *random, size_t below);
bool one_in(uint64_t *random, size_t odds);

/* Draws what the ranks have in common. Returns whether the step is large. */
bool step_draw(struct step *step, const struct rig *rig, uint64_t *common, bool may_be_large);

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
