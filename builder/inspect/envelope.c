#include "builder/inspect/envelope.h"

#include <arpa/inet.h>
#include <inttypes.h>

#include "base/bytes.h"
#include "builder/inspect/ar.h"

enum {
    TAR_BLOCK = 512,
    ZIP_END_SIZE = 22,
    ZIP_COMMENT_SIZE_AT = 20
};

/* An RPM is a lead, a signature (a header, an index and a store), padding, and the rest. */
enum {
    RPM_LEAD_SIZE = 96,
    RPM_TAG_SIZE = 1000,
    RPM_TAG_LONG_SIZE = 270
};

/* Both big-endian. */
struct rpm_header {
    uint32_t magic, reserved, entry_count, store_size;
};
struct rpm_entry {
    uint32_t tag, type, offset, count;
};

static cf_status check_zip(struct cf_span file)
{
    for (size_t back = ZIP_END_SIZE; back <= file.size && back <= ZIP_END_SIZE + UINT16_MAX;
         back++) {
        size_t at = file.size - back;

        if (cf_span_has(file, at, "PK\5\6", 4) &&
            cf_read_u16(file.data + at + ZIP_COMMENT_SIZE_AT) <= back - ZIP_END_SIZE)
            return CF_OK;
    }
    return cf_damaged("the directory at the end of the zip file is missing");
}

static cf_status check_tar(struct cf_span file)
{
    static const unsigned char end[2 * TAR_BLOCK];

    if (file.size % TAR_BLOCK || !cf_span_has(file, file.size - sizeof end, end, sizeof end))
        return cf_damaged("the blank blocks at the end of the tar file are missing");
    return CF_OK;
}

/* The bytes after the signature, by the signature's own account; 0 if it gives none. */
static uint64_t rpm_stated_size(struct cf_span index, struct cf_span store)
{
    struct rpm_entry entry;
    uint32_t words[2];

    for (size_t at = 0; cf_span_copy(index, at, sizeof entry, &entry); at += sizeof entry) {
        if (ntohl(entry.tag) == RPM_TAG_SIZE &&
            cf_span_copy(store, ntohl(entry.offset), sizeof words[0], words))
            return ntohl(words[0]);
        if (ntohl(entry.tag) == RPM_TAG_LONG_SIZE &&
            cf_span_copy(store, ntohl(entry.offset), sizeof words, words))
            return (uint64_t)ntohl(words[0]) << 32 | ntohl(words[1]);
    }
    return 0;
}

static cf_status check_rpm(struct cf_span file)
{
    const size_t index_at = RPM_LEAD_SIZE + sizeof(struct rpm_header);
    struct rpm_header header;
    struct cf_span index;
    struct cf_span store;

    if (!cf_span_copy(file, RPM_LEAD_SIZE, sizeof header, &header) ||
        !cf_span_part(file, index_at, ntohl(header.entry_count) * sizeof(struct rpm_entry),
                      &index) ||
        !cf_span_part(file, index_at + index.size, ntohl(header.store_size), &store))
        return cf_damaged("the RPM's signature runs past the end");

    size_t rest_at = (index_at + index.size + store.size + 7) & ~(size_t)7;
    uint64_t stated = rpm_stated_size(index, store);

    if (rest_at >= file.size || stated > file.size - rest_at)
        return cf_damaged("it has %zu bytes, and its signature says %" PRIu64, file.size,
                          rest_at + stated);
    return CF_OK;
}

static cf_status find_data(const char *name, struct cf_span member, void *found)
{
    (void)member;
    *(bool *)found |= cf_starts_with(name, "data.tar");
    return CF_OK;
}

static cf_status check_deb(struct cf_arena *arena, struct cf_span file)
{
    bool found = false;
    cf_status status = cf_ar_walk(arena, file, find_data, &found);

    return status == CF_OK && !found ? cf_damaged("the DEB has no data.tar") : status;
}

cf_status cf_envelope_check(struct cf_arena *arena, struct cf_span file, enum cf_file_kind kind)
{
    switch (kind) {
    case CF_FILE_ZIP:
        return check_zip(file);
    case CF_FILE_TAR:
        return check_tar(file);
    case CF_FILE_RPM:
        return check_rpm(file);
    case CF_FILE_DEB:
        return check_deb(arena, file);
    default:
        return CF_OK;
    }
}
