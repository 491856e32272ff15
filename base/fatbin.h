/*
 * Reads the entry headers of fatbins. NVIDIA does not document the layout; the tests hold this
 * reader against what nvcc writes.
 */
#ifndef CF_BASE_FATBIN_H
#define CF_BASE_FATBIN_H

#include <collforge/status.h>
#include <stdint.h>

#include "base/target.h"

#define CF_FATBIN_MAGIC 0xBA55ED50U

enum cf_fatbin_codec {
    CF_FATBIN_PLAIN,
    CF_FATBIN_LZ4,
    CF_FATBIN_ZSTD,
    CF_FATBIN_OPAQUE /* obfuscated, or compressed in a way that is not known */
};

struct cf_fatbin_entry {
    struct cf_target target;
    unsigned ptx_version; /* major * 10 + minor; for PTX entries */
    enum cf_fatbin_codec codec;
    const unsigned char *payload;
    size_t payload_size;    /* if compressed, without the padding */
    uint64_t unpacked_size; /* as the header claims */
};

typedef cf_status (*cf_fatbin_visitor)(const struct cf_fatbin_entry *entry, void *context);

/* One fatbin among several. */
struct cf_fatbin_span {
    size_t entries; /* where its entries start */
    size_t end;
    size_t next; /* past the zero bytes that follow it */
};

/* Finds the extent of the fatbin that starts at byte `at` of `data`. */
cf_status cf_fatbin_span(const void *data, size_t size, size_t at, struct cf_fatbin_span *span);

/* As cf_fatbin_walk, for one fatbin. */
cf_status cf_fatbin_walk_span(const void *data, const struct cf_fatbin_span *span,
                              cf_fatbin_visitor visit, void *context);

/*
 * Visits each cubin and PTX entry of the fatbins in `data`, which zero bytes may separate, and
 * stops at the first status that is not CF_OK. Cut or damaged data is CF_ERROR_ARGUMENT.
 */
cf_status cf_fatbin_walk(const void *data, size_t size, cf_fatbin_visitor visit, void *context);

/* Adds the target of every entry to `targets`. */
cf_status cf_fatbin_targets(const void *data, size_t size, struct cf_target_set *targets);

#endif
