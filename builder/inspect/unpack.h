/* Unpacks packages with `cmake -E tar` into one temporary folder, within limits. */
#ifndef CF_BUILDER_INSPECT_UNPACK_H
#define CF_BUILDER_INSPECT_UNPACK_H

#include "builder/context.h"
#include "builder/inspect/kind.h"

/* For all that one unpacker takes out of packages. */
#define CF_UNPACK_BYTES_MAX (UINT64_C(16) << 30)
#define CF_UNPACK_MEMBERS_MAX 200000

/* Start with {.context = context}. */
struct cf_unpacker {
    const struct cf_context *context;
    const char *cmake;
    const char *chatter; /* what CMake prints whatever it does, such as the loader's warnings */
    const char *root;    /* NULL until the first package */
    uint64_t bytes;
    size_t members;
};

/* `file` is the content of `path`. From the first call on, signals are caught: cf_signals_catch. */
cf_status cf_unpack(struct cf_unpacker *unpacker, const char *path, struct cf_span file,
                    enum cf_file_kind kind, const char **folder);

/* Removes all that was unpacked, leaving the last error as it is. */
void cf_unpacker_close(struct cf_unpacker *unpacker);

#endif
