/* The release check. docs/release-check.md lists its rules. */
#ifndef CF_BUILDER_RELEASE_CHECK_H
#define CF_BUILDER_RELEASE_CHECK_H

#include "builder/plan.h"

struct cf_finding {
    const char *package; /* its path */
    const char *file;    /* inside it; NULL where it is about the package as a whole */
    const char *rule;
    const char *message; /* what is wrong, and the way out */
};

/* A folder of the build machine, which no package may name. */
struct cf_build_folder {
    const char *title; /* "the source folder" */
    const char *path;
};

/* What is known of how the packages were built; only `context` must be set. Then the results. */
struct cf_release {
    const struct cf_context *context;
    const char *source; /* whose exports.map files say what is public */
    struct cf_op_set ops;
    const struct cf_build_plan *plans;
    size_t plan_count;
    struct cf_build_folder *folders;
    size_t folder_count;

    struct cf_finding *findings;
    size_t finding_count;
};

/* Takes NULL, and passes over the folders that every system has and packages may name. */
void cf_release_add_folder(struct cf_release *release, const char *title, const char *path);

/* Adds the folders of the sources, the outside ops, the cache and the plans' toolkits. */
void cf_release_add_known_folders(struct cf_release *release);

/* Each path is a package or an installed tree. A broken rule is a finding, and no error. */
cf_status cf_release_examine(struct cf_release *release, const struct cf_strings *paths);

/* Writes the findings to stderr. With any, the status is CF_ERROR_UNSUPPORTED. */
cf_status cf_release_verdict(const struct cf_release *release);

#endif
