/* A package as the release check sees it: what it says of itself, and the files that it installs.
 */
#ifndef CF_BUILDER_RELEASE_PACKAGE_H
#define CF_BUILDER_RELEASE_PACKAGE_H

#include "builder/inspect/unpack.h"

/* Such as "the file name" and "x86_64", or "Depends" and "libc6". */
struct cf_label {
    const char *where;
    const char *value;
};

struct cf_labels {
    struct cf_label *items;
    size_t count;
};

struct cf_package {
    const char *path;
    enum cf_file_kind kind; /* CF_FILE_FOLDER for an installed tree */
    const char *name;       /* with "-" where a wheel has "_"; "" for a folder */
    bool source;            /* it is the source tarball */

    struct cf_labels cpus;
    struct cf_labels glibcs;    /* the oldest that it claims to run on: "2.28" */
    struct cf_labels relations; /* one for each package or library that it names */
    struct cf_span metadata;    /* a DEB's control files, or an RPM's header */

    const char *root;        /* where its files are, until the unpacker is closed */
    struct cf_strings files; /* below `root` and sorted, links too */
    const char *manifest;    /* without white space; NULL if it has none */
};

/* Whether the name ends as a wheel's, RPM's, DEB's or tarball's does. */
bool cf_package_is_named(const char *path);

/* A file that is not named as Collforge's packages are, or is damaged, is CF_ERROR_ARGUMENT. */
cf_status cf_package_open(struct cf_unpacker *unpacker, const char *path,
                          struct cf_package *package);

/* Whether the file is a copy of one of Collforge's sources. */
bool cf_package_holds_as_source(const struct cf_package *package, const char *file);

/* Whether it is "collforge-cu13-ib" or another variant's runtime. */
bool cf_package_is_runtime(struct cf_arena *arena, const struct cf_package *package);

#endif
