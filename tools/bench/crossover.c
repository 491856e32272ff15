#include "tools/bench/crossover.h"

#include <math.h>

/* A size counts by the logarithm of its ratio up to this, as a disturbed one can be far off. */
#define VOTE_MAX 0.15

size_t cf_crossover(const double *small_us, const double *large_us, size_t sizes)
{
    double gain = 0;
    double best_gain = 0;
    size_t best = 0;

    for (size_t i = 0; i < sizes; i++) {
        gain += fmax(-VOTE_MAX, fmin(VOTE_MAX, log(large_us[i] / small_us[i])));
        if (gain > best_gain) {
            best_gain = gain;
            best = i + 1;
        }
    }
    return best;
}
