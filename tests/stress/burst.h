/* A few steps, on any of the communicators, with no wait between them. */
#ifndef CF_TESTS_STRESS_BURST_H
#define CF_TESTS_STRESS_BURST_H

#include "tests/stress/circle.h"

/* What a rank keeps from one burst to the next. */
struct player {
    struct dice dice;
    struct circle circles[CIRCLES];
    char *host_arena[SIDES];
    long steps, exchanges, on_parts, mismatches, refusals, graphs;
};

/* Collective over the job. Draws a burst, makes its calls, and checks what comes of them. */
void burst_play(struct player *player);

/* Draws and loads a collective of the whole job that has nothing wrong with it. */
void burst_load_plain(struct player *player, struct step *step);

#endif
