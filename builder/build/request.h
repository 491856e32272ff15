/* What `collforge build` and `collforge fetch` are asked for, checked and planned. */
#ifndef CF_BUILDER_BUILD_REQUEST_H
#define CF_BUILDER_BUILD_REQUEST_H

#include "builder/plan.h"
#include "builder/toolchain/mpi.h"

struct cf_package_format {
    const char *name;      /* as in --package */
    const char *generator; /* CPack's name */
    const char *extension;
};

/* The folder in the build folder where CPack works. */
#define CF_STAGING_NAME "collforge-staging"

#define CF_PACKAGE_FORMAT_COUNT 4
extern const struct cf_package_format cf_package_formats[CF_PACKAGE_FORMAT_COUNT];

/* One host build. The variants of a toolkit share its plan and its fatbins. */
struct cf_variant {
    const char *name; /* "cu13-noib" */
    const char *cpu;
    bool ib;
    bool outside_ops; /* they work with either variant of a toolkit, so one builds them */
    bool mpi;         /* the adapter works with any variant, so the first for its CPU builds it */
    const struct cf_build_plan *plan;
};

struct cf_request {
    const struct cf_context *context;
    const char *source; /* these three are absolute */
    const char *build_dir;
    const char *out;
    unsigned formats; /* bit i stands for cf_package_formats[i] */
    unsigned release;
    unsigned jobs;
    bool with_ib; /* which variants of each toolkit are wanted */
    bool without_ib;
    struct cf_strings cpus;
    struct cf_mpi mpi;
    struct cf_op_set ops;
    struct cf_gpus gpus;
    struct cf_build_plan *plans; /* one for each toolkit */
    size_t plan_count;
    struct cf_variant *variants;
    size_t variant_count;
};

/* Checks every flag and accepts a plan for each toolkit, installed or not. Changes nothing. */
cf_status cf_request_read(const struct cf_context *context, struct cf_request *request);

/* Completes the plan of a toolkit that is installed, or has been fetched since it was planned. */
cf_status cf_request_complete(struct cf_request *request, struct cf_build_plan *plan);

bool cf_request_wants_format(const struct cf_request *request, const char *name);

/* The formats of the MPI adapter. It links the site's MPI, which a manylinux wheel may not. */
unsigned cf_request_mpi_formats(const struct cf_request *request);

/* Whether a built-in op is built, which is when the runtime is packaged. */
bool cf_plan_has_runtime(const struct cf_build_plan *plan);

/* Whether it has anything to package. */
bool cf_variant_is_built(const struct cf_request *request, const struct cf_variant *variant);

/* Whether rdma-core's headers must be there: for an IB variant that is built, or named by --ib. */
bool cf_request_needs_verbs(const struct cf_request *request);

/* "cu13". */
const char *cf_plan_cuda_name(struct cf_arena *arena, const struct cf_build_plan *plan);

#endif
