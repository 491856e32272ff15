/* The loops of loops.h, compiled once for each instruction set. */
#ifndef CF_RUNTIME_REDUCE_FLAVOUR_H
#define CF_RUNTIME_REDUCE_FLAVOUR_H

#include <stdbool.h>

#include <collforge/combine.h>

/* From the least wanted to the most. */
typedef enum cf_flavour {
    CF_FLAVOUR_PLAIN,
    CF_FLAVOUR_NEON,
    CF_FLAVOUR_AVX2,
    CF_FLAVOUR_AVX512,
    CF_FLAVOURS
} cf_flavour;

const char *cf_flavour_name(cf_flavour flavour);

/* Whether the CPU has it, and the kernel saves its registers. Slow: a hypervisor may be asked. */
bool cf_flavour_is_usable(cf_flavour flavour);

/* cf_reduce_arrays with a given usable flavour. */
void cf_reduce_as(cf_flavour flavour, const cf_combine *combine);

/* A flavour's loops. They count on the default floating-point modes, as does all below. */
typedef void cf_loops(const cf_combine *combine);
cf_loops cf_reduce_plain, cf_reduce_neon, cf_reduce_avx2, cf_reduce_avx512;

/* What the loops lack, a tile at a time. The first adds 8-bit floats, the second also factors. */
void cf_reduce_converting(cf_loops *loops, const cf_combine *combine);
void cf_reduce_multiplying(cf_loops *loops, const cf_combine *combine);

#endif
