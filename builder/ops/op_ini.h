/* An op's folder and its op.ini. docs/op-ini.md describes the format. */
#ifndef CF_BUILDER_OPS_OP_INI_H
#define CF_BUILDER_OPS_OP_INI_H

#include "builder/archs/filter.h"

#define CF_OP_INI_FORMAT 1

struct cf_op_argument {
    const char *name;
    const char *type;
};

struct cf_op_arguments {
    struct cf_op_argument *items;
    size_t count;
};

struct cf_op_spec {
    const char *name;   /* a C identifier, from the folder's name */
    const char *folder; /* absolute */

    const char *package;
    const char *version;
    const char *license;
    const char *description;
    const char *maintainer;
    const char *kernels; /* this and `sources` are relative to the folder */
    struct cf_strings sources;
    struct cf_strings cuda_flags;
    struct cf_strings c_flags;
    struct cf_strings link_flags;
    struct cf_op_arguments arguments;
    struct cf_op_limits limits;
};

/* The op name for a folder's name: "My-Op" gives "my_op". */
cf_status cf_op_name_from_folder(struct cf_arena *arena, const char *folder, const char **name);

/*
 * Reads the `size` bytes of an op.ini, which need no terminator, and touches no file. Errors are
 * CF_ERROR_ARGUMENT and start with "PATH:LINE:". Leaves `folder` NULL.
 */
cf_status cf_op_ini_parse(struct cf_arena *arena, const char *name, const char *path,
                          const char *data, size_t size, struct cf_op_spec *op);

/* Reads FOLDER/op.ini and checks that the files it names exist. */
cf_status cf_op_load(struct cf_arena *arena, const char *folder, struct cf_op_spec *op);

#endif
