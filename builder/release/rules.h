/* The rules of the release check, each of which adds its findings. */
#ifndef CF_BUILDER_RELEASE_RULES_H
#define CF_BUILDER_RELEASE_RULES_H

#include "builder/inspect/binary.h"
#include "builder/release/check.h"
#include "builder/release/package.h"

/* A package, or one file in it. */
struct cf_subject {
    struct cf_arena *arena;
    struct cf_release *release;
    const struct cf_package *package;

    const char *file;               /* NULL for the package as a whole */
    struct cf_span bytes;           /* for a link, where it leads; for a package, its metadata */
    const struct cf_binary *binary; /* NULL unless the file is code */

    /* Of a program or a shared library. */
    struct cf_strings exported;
    struct cf_strings imported;
    struct cf_strings search_paths; /* RPATH and RUNPATH */
    bool is_library;
};

void cf_finding_add(const struct cf_subject *subject, const char *rule, const char *format, ...)
    CF_PRINTF(3, 4);

/* Fills in the last group of members, for an ELF file. */
cf_status cf_subject_read_symbols(struct cf_subject *subject);

/* The outside op whose library the file is, or NULL. */
const char *cf_subject_outside_op(const struct cf_subject *subject);

/* For a package and for each of its files. */
void cf_rule_cpu(const struct cf_subject *subject);
void cf_rule_driver(const struct cf_subject *subject);
void cf_rule_rdma_core(const struct cf_subject *subject);
cf_status cf_rule_build_paths(const struct cf_subject *subject, struct cf_codec *codec);

/* For each file. */
void cf_rule_glibc(const struct cf_subject *subject);
cf_status cf_rule_exports(const struct cf_subject *subject);

/* For a package. */
void cf_rule_targets(const struct cf_subject *subject, const struct cf_binary *binaries,
                     size_t count);
void cf_rule_shared_files(const struct cf_subject *subject, const struct cf_package *others,
                          size_t count);

#endif
