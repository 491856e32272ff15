/* What cf_reduce_arrays must give, one element at a time. It shares no code with the runtime. */
#ifndef CF_TESTS_REDUCE_MODEL_H
#define CF_TESTS_REDUCE_MODEL_H

#include <stdbool.h>

#include <collforge/combine.h>

size_t model_size(cf_dtype type);
bool model_is_float(cf_dtype type);

/* The bits of the float of that type which is nearest to the value. */
uint64_t model_encode(cf_dtype type, double value);

char *model_source(const cf_combine *combine, int source);

/* Writes to `expected` in place of combine->to. */
void model_reduce(const cf_combine *combine, char *expected);

#endif
