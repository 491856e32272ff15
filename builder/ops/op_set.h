/* The ops that a command is about: the built-in ones, and folders that the user names. */
#ifndef CF_BUILDER_OPS_OP_SET_H
#define CF_BUILDER_OPS_OP_SET_H

#include "builder/ops/op_ini.h"

struct cf_op_choice {
    struct cf_op_spec spec;
    bool builtin;
    bool wanted; /* false for a built-in op that the user's list leaves out */
    bool named;  /* the user's list names it */
};

struct cf_op_set {
    struct cf_op_choice *items;
    size_t count;
};

/*
 * The ops in `source`/ops, then the outside ones. `names` holds names and folders; if it is empty,
 * every built-in op is wanted. With a NULL `source` there are only folders.
 */
cf_status cf_op_set_load(struct cf_arena *arena, const char *source, const struct cf_strings *names,
                         struct cf_op_set *ops);

#endif
