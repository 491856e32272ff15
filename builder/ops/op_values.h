/* The kinds of value in an op.ini. Each reader takes the trimmed text after the equals sign. */
#ifndef CF_BUILDER_OPS_OP_VALUES_H
#define CF_BUILDER_OPS_OP_VALUES_H

#include "builder/util/arena.h"

/* Stores the value in `field` and returns NULL, or returns what is wrong with it. */
typedef const char *cf_value_reader(struct cf_arena *arena, const char *text, void *field);

cf_value_reader cf_value_format;     /* stores nothing */
cf_value_reader cf_value_text;       /* const char * */
cf_value_reader cf_value_package;    /* const char * */
cf_value_reader cf_value_version;    /* const char * */
cf_value_reader cf_value_kernels;    /* const char * */
cf_value_reader cf_value_sources;    /* struct cf_strings */
cf_value_reader cf_value_flags;      /* struct cf_strings */
cf_value_reader cf_value_cuda_flags; /* struct cf_strings */
cf_value_reader cf_value_arguments;  /* struct cf_op_arguments */
cf_value_reader cf_value_cc;         /* unsigned */
cf_value_reader cf_value_cuda;       /* unsigned */
cf_value_reader cf_value_switch;     /* bool */

/* What is wrong with nvcc flags that leave the device code unlinked, or NULL. */
const char *cf_flags_check_linked(struct cf_arena *arena, const struct cf_strings *flags);

/* The text without one pair of quotes that encloses all of it. */
const char *cf_value_unquote(struct cf_arena *arena, const char *text);

#endif
