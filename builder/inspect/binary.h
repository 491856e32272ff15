/* One file of code: a fatbin, a cubin, an object, a library or a program. */
#ifndef CF_BUILDER_INSPECT_BINARY_H
#define CF_BUILDER_INSPECT_BINARY_H

#include "builder/archs/filter.h"
#include "builder/inspect/codec.h"
#include "builder/inspect/kind.h"

/* Fatbins of one binary that are alike in all of this. A bare cubin counts as a fatbin. */
struct cf_code {
    const char *op;     /* the Collforge op, or NULL */
    const char *member; /* in a static library, the object that holds the first of them */
    size_t count;
    struct cf_target_set targets; /* empty if there is only LTO IR */
    unsigned ptx_version;         /* the newest; 0 without PTX */
    bool zstd;
    bool empty; /* nothing to launch, like the one that nvcc adds to each program that it links */
};

struct cf_op_note {
    const char *name;
    struct cf_op_limits limits; /* only min_cc and max_cc */
};

struct cf_binary {
    const char *path; /* inside what was inspected; "" for that file itself */
    enum cf_file_kind kind;

    struct cf_code *codes;
    size_t code_count;
    struct cf_op_note *ops; /* if it was built by Collforge */
    size_t op_count;
    const char
        *undefined;   /* in a fatbin or cubin file, a symbol that awaits a device link; or NULL */
    unsigned cuda;    /* the newest CUDA known to have built one of its cubins, or 0 */
    bool cuda_unread; /* some cubin may come from a newer one */

    /* Host code only; NULL or empty where it does not apply. */
    const char *cpu;
    const char *glibc; /* the newest symbol version that it needs: "2.28" */
    const char *soname;
    struct cf_strings needed;
};

/* Carries over from one binary to the next. cf_reader_start() fills it. */
struct cf_reader {
    struct cf_arena *arena;
    struct cf_codec codec;
    unsigned gpu_cc; /* every image that this GPU would load is unpacked and checked; 0 for none */
};

struct cf_reader cf_reader_start(struct cf_arena *arena, unsigned gpu_cc);
void cf_reader_close(struct cf_reader *reader);

/* `kind` is that of a file of code. Nothing in `binary` points into `file`. */
cf_status cf_binary_read(struct cf_reader *reader, struct cf_span file, enum cf_file_kind kind,
                         struct cf_binary *binary);

#endif
