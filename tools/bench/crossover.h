/* Where one algorithm should give way to another, from their times at the same rising sizes. */
#ifndef CF_BENCH_CROSSOVER_H
#define CF_BENCH_CROSSOVER_H

#include <stddef.h>

/*
 * How many of the sizes, from the first, the algorithm for small messages should take. The cut is
 * the best over all sizes together, so no single measurement decides it.
 */
size_t cf_crossover(const double *small_us, const double *large_us, size_t sizes);

#endif
