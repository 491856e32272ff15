/* Seeded inputs and a plain CPU reference for the reductions. It shares no code with the kernels.
 */
#ifndef CF_KIT_REFERENCE_H
#define CF_KIT_REFERENCE_H

#include <stdbool.h>
#include <stdint.h>

#include <collforge/types.h>

struct cf_data {
    cf_dtype dtype;
    uint64_t seed;
    /*
     * Floats are normally full of significant bits, so that another order of summation shows.
     * This makes them small whole numbers, for libraries that promise no order.
     */
    bool any_order;
    /* Mixes in zeros of both signs, subnormals, infinities and NaNs. */
    bool specials;
};

/* The first `count` elements of a rank's input. */
void cf_reference_input(const struct cf_data *data, int rank, size_t count, void *elements);

/* The bits of a rank's factor for CF_PREMUL_SUM. The seed has no say, since a graph freezes it. */
uint64_t cf_reference_factor(const struct cf_data *data, int rank);

/*
 * `count` elements, from `first`, of the reduction of all ranks' inputs: in rank order within each
 * node, then by the fixed tree across them. `nodes` has cf_comm_node of each rank, or is NULL for
 * one node. A NaN has all bits set but the sign.
 */
void cf_reference_reduce(const struct cf_data *data, cf_redop redop, int ranks, const int *nodes,
                         size_t first, size_t count, void *elements);

bool cf_reference_is_nan(cf_dtype dtype, uint64_t bits);

/* Between a float's bits and its value, rounding to nearest, ties to even. 8-bit floats saturate.
 */
double cf_reference_decode(cf_dtype dtype, uint64_t bits);
uint64_t cf_reference_encode(cf_dtype dtype, double value);

#endif
