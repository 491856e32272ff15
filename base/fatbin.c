#include "base/fatbin.h"

#include "base/bytes.h"
#include "base/error.h"

/* Byte offsets in a fatbin's header, and in the header of each entry. */
enum {
    FATBIN_HEADER_SIZE_AT = 6,
    FATBIN_BODY_SIZE_AT = 8,
    FATBIN_HEADER_MIN = 16
};
enum {
    ENTRY_HEADER_SIZE_AT = 4,
    ENTRY_PAYLOAD_SIZE_AT = 8,
    ENTRY_PACKED_SIZE_AT = 16,
    ENTRY_MINOR_AT = 24,
    ENTRY_MAJOR_AT = 26,
    ENTRY_CC_AT = 28,
    ENTRY_FLAGS_AT = 40,
    ENTRY_KEY_AT = 48,
    ENTRY_UNPACKED_SIZE_AT = 56,
    ENTRY_HEADER_MIN = 64
};
enum {
    KIND_PTX = 1,
    KIND_CUBIN = 2
};
enum {
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_A = 0x100000,
    FLAG_F = 0x200000
};
enum {
    CC_MIN = 10,
    CC_MAX = 999
};

static cf_status damaged(const char *what, size_t at)
{
    return cf_fail(CF_ERROR_ARGUMENT, "the fatbin is cut short or damaged: %s at byte %zu", what,
                   at);
}

static enum cf_fatbin_codec codec_of(const unsigned char *header)
{
    uint64_t flags = cf_read_u64(header + ENTRY_FLAGS_AT);

    if (cf_read_u64(header + ENTRY_KEY_AT))
        return CF_FATBIN_OPAQUE;
    if (flags & (FLAG_LZ4 | FLAG_ZSTD))
        return flags & FLAG_ZSTD ? CF_FATBIN_ZSTD : CF_FATBIN_LZ4;
    return cf_read_u32(header + ENTRY_PACKED_SIZE_AT) ? CF_FATBIN_OPAQUE : CF_FATBIN_PLAIN;
}

static struct cf_fatbin_entry describe(const unsigned char *header)
{
    uint64_t flags = cf_read_u64(header + ENTRY_FLAGS_AT);
    struct cf_fatbin_entry entry = {
        .target.kind = cf_read_u16(header) == KIND_PTX ? CF_TARGET_PTX : CF_TARGET_CUBIN,
        .target.cc = cf_read_u32(header + ENTRY_CC_AT),
        .ptx_version =
            cf_read_u16(header + ENTRY_MAJOR_AT) * 10U + cf_read_u16(header + ENTRY_MINOR_AT),
        .codec = codec_of(header),
        .payload = header + cf_read_u32(header + ENTRY_HEADER_SIZE_AT),
        .payload_size = cf_read_u64(header + ENTRY_PAYLOAD_SIZE_AT),
    };

    if (flags & (FLAG_A | FLAG_F))
        entry.target.suffix = flags & FLAG_A ? 'a' : 'f';
    entry.unpacked_size = entry.payload_size;
    if (entry.codec == CF_FATBIN_LZ4 || entry.codec == CF_FATBIN_ZSTD) {
        entry.payload_size = cf_read_u32(header + ENTRY_PACKED_SIZE_AT);
        entry.unpacked_size = cf_read_u64(header + ENTRY_UNPACKED_SIZE_AT);
    }
    return entry;
}

cf_status cf_fatbin_span(const void *data, size_t size, size_t at, struct cf_fatbin_span *span)
{
    const unsigned char *bytes = data;

    if (size - at < FATBIN_HEADER_MIN || cf_read_u32(bytes + at) != CF_FATBIN_MAGIC)
        return damaged("no fatbin header", at);

    unsigned header_size = cf_read_u16(bytes + at + FATBIN_HEADER_SIZE_AT);
    uint64_t body_size = cf_read_u64(bytes + at + FATBIN_BODY_SIZE_AT);

    if (header_size < FATBIN_HEADER_MIN || header_size > size - at ||
        body_size > size - at - header_size)
        return damaged("a fatbin longer than its file", at);
    span->entries = at + header_size;
    span->end = span->entries + body_size;
    span->next = span->end;
    while (span->next < size && bytes[span->next] == 0)
        span->next++;
    return CF_OK;
}

cf_status cf_fatbin_walk_span(const void *data, const struct cf_fatbin_span *span,
                              cf_fatbin_visitor visit, void *context)
{
    for (size_t at = span->entries; at < span->end;) {
        const unsigned char *header = (const unsigned char *)data + at;
        size_t left = span->end - at;

        if (left < ENTRY_HEADER_MIN)
            return damaged("half an entry header", at);

        unsigned kind = cf_read_u16(header);
        uint32_t header_size = cf_read_u32(header + ENTRY_HEADER_SIZE_AT);
        uint64_t payload_size = cf_read_u64(header + ENTRY_PAYLOAD_SIZE_AT);

        if (header_size < ENTRY_HEADER_MIN || header_size > left ||
            payload_size > left - header_size)
            return damaged("an entry of impossible size", at);
        if (kind == KIND_PTX || kind == KIND_CUBIN) {
            struct cf_fatbin_entry entry = describe(header);

            if (entry.payload_size > payload_size)
                return damaged("an entry of impossible size", at);
            if (entry.target.cc < CC_MIN || entry.target.cc > CC_MAX)
                return damaged("an impossible compute capability", at);

            cf_status status = visit(&entry, context);

            if (status != CF_OK)
                return status;
        }
        at += header_size + payload_size;
    }
    return CF_OK;
}

cf_status cf_fatbin_walk(const void *data, size_t size, cf_fatbin_visitor visit, void *context)
{
    struct cf_fatbin_span span = {0};
    cf_status status;

    do {
        status = cf_fatbin_span(data, size, span.next, &span);
        if (status == CF_OK)
            status = cf_fatbin_walk_span(data, &span, visit, context);
    } while (status == CF_OK && span.next < size);
    return status;
}

static cf_status add_target(const struct cf_fatbin_entry *entry, void *targets)
{
    if (!cf_target_set_add(targets, entry->target))
        return cf_fail(CF_ERROR_ARGUMENT, "the fatbin is damaged: it names over %d targets",
                       CF_TARGET_SET_MAX);
    return CF_OK;
}

cf_status cf_fatbin_targets(const void *data, size_t size, struct cf_target_set *targets)
{
    return cf_fatbin_walk(data, size, add_target, targets);
}
