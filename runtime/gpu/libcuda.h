/* Which libcuda a process takes. It is decided from files, because only one may ever be opened. */
#ifndef CF_RUNTIME_GPU_LIBCUDA_H
#define CF_RUNTIME_GPU_LIBCUDA_H

#include <limits.h>

#include <collforge/op.h>

#include "base/error.h"
#include "runtime/gpu/elf.h"

#define CF_LIBCUDA "libcuda.so.1"
#define CF_LIBCUDA_FILES_MAX 16
#define CF_LIBCUDA_BRANCHES_MAX 32

/* A driver's version, such as 580.95.05. All zero where it is not known. */
struct cf_driver_version {
    unsigned parts[3]; /* the first is its branch */
    char text[24];
};

struct cf_libcuda_file {
    char path[PATH_MAX];
    struct cf_driver_version version;
    bool on_path; /* the dynamic loader could find it; else it lies in a folder of cuda-compat */
    bool is_stub;
    size_t branch_count; /* of kernel drivers that it lists for forward compatibility */
    unsigned branches[CF_LIBCUDA_BRANCHES_MAX];
};

/* What files tell of a node. */
struct cf_libcuda_node {
    struct cf_driver_version kernel;
    size_t file_count; /* in the loader's order, then cuda-compat's */
    struct cf_libcuda_file files[CF_LIBCUDA_FILES_MAX];
    size_t cc_count; /* of those GPUs whose model is known, without repeats */
    unsigned ccs[8];
};

enum cf_libcuda_source {
    CF_LIBCUDA_NONE, /* no file was found, so only the loader can tell */
    CF_LIBCUDA_SYSTEM,
    CF_LIBCUDA_COMPAT,
    CF_LIBCUDA_SETTING,
    CF_LIBCUDA_LOADED,
    CF_LIBCUDA_STUB /* there is no other, and it is not to be opened */
};

struct cf_libcuda {
    enum cf_libcuda_source source;
    char path[PATH_MAX]; /* for dlopen; just CF_LIBCUDA if no file was found */
    bool is_default;     /* the loader would take it, and what lies beside it, by name */
    struct cf_driver_version version;
    struct cf_driver_version kernel;
    char why[CF_MESSAGE_MAX];
};

/* libcuda.c: `setting` is COLLFORGE_LIBCUDA or NULL. Loads nothing. */
cf_status cf_libcuda_choose(const char *setting, const cf_op *const *ops, size_t op_count,
                            struct cf_libcuda *choice);

/* Fails if `setting` names another library than the one behind the handle `loaded`. */
cf_status cf_libcuda_check_setting(const char *setting, void *loaded);

/* The handle is never to be closed: libcuda does not survive being unloaded. */
cf_status cf_libcuda_load(const struct cf_libcuda *choice, void **library);

/* libcuda_files.c: `node` starts as all zero. */
void cf_libcuda_survey(struct cf_libcuda_node *node);

struct cf_driver_version cf_kernel_driver_version(void);

/* From the name of the file that `path` leads to. */
struct cf_driver_version cf_libcuda_version(const char *path);

/* libcuda_rules.c, which touches no file: the first version that stands as a word in `text`. */
struct cf_driver_version cf_driver_version_find(const char *text);

/* Reads the JSON of the note .note.cuda.fwd_compatibility. */
void cf_libcuda_read_branches(struct cf_view json, struct cf_libcuda_file *file);

/* The CC of a model such as "NVIDIA H100 80GB HBM3", or 0. */
unsigned cf_cc_of_model(const char *model);

/* The oldest driver branch that runs these ops on this node. */
unsigned cf_libcuda_needed(const struct cf_libcuda_node *node, const cf_op *const *ops,
                           size_t op_count);

void cf_libcuda_decide(const struct cf_libcuda_node *node, unsigned needed,
                       struct cf_libcuda *choice);

#endif
