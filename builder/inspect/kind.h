/* Telling what a file is. */
#ifndef CF_BUILDER_INSPECT_KIND_H
#define CF_BUILDER_INSPECT_KIND_H

#include "builder/inspect/span.h"

enum cf_file_kind {
    CF_FILE_OTHER,
    CF_FILE_FOLDER,

    CF_FILE_FATBIN,
    CF_FILE_CUBIN,
    CF_FILE_ELF,
    CF_FILE_STATIC_LIBRARY,

    /* Packages. */
    CF_FILE_ZIP,
    CF_FILE_RPM,
    CF_FILE_DEB,
    CF_FILE_TAR,
    CF_FILE_COMPRESSED_TAR
};

/* By its first bytes alone. */
enum cf_file_kind cf_file_kind_of(struct cf_span file);

/*
 * For a file inside another. A package that is not named like one is data, and so CF_FILE_OTHER.
 * It is an error if the name promises code and the content is of no kind.
 */
cf_status cf_member_kind_of(const char *name, struct cf_span file, enum cf_file_kind *kind);

bool cf_file_kind_is_package(enum cf_file_kind kind);

/* "fatbin", "elf", "rpm": the word in text and JSON. */
const char *cf_file_kind_name(enum cf_file_kind kind);

#endif
