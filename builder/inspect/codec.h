/* Unpacks the cubins and PTX of fatbins, one at a time. */
#ifndef CF_BUILDER_INSPECT_CODEC_H
#define CF_BUILDER_INSPECT_CODEC_H

#include "base/fatbin.h"
#include "builder/inspect/span.h"
#include "builder/util/arena.h"

/* A larger image is refused. */
#define CF_IMAGE_SIZE_MAX (UINT64_C(2) << 30)

/* Start with {.arena = arena}. */
struct cf_codec {
    struct cf_arena *arena;
    struct cf_zstd *zstd; /* NULL until it is first needed */
    unsigned char *heap;
    size_t heap_size;
    void *mapping; /* of a nameless file, for an image too large for the heap */
    size_t mapping_size;
};

/* False for an opaque entry, and for zstd on a machine without libzstd.so.1. */
bool cf_codec_can_unpack(struct cf_codec *codec, const struct cf_fatbin_entry *entry);

/* The checks that need no unpacking. */
cf_status cf_codec_check(struct cf_codec *codec, const struct cf_fatbin_entry *entry);

/* For an entry that it can unpack. The image is valid until the next call. */
cf_status cf_codec_unpack(struct cf_codec *codec, const struct cf_fatbin_entry *entry,
                          struct cf_span *image);

void cf_codec_close(struct cf_codec *codec);

#endif
