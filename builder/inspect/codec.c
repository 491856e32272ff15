#include "builder/inspect/codec.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bytes.h"
#include "builder/util/file.h"
#include "builder/util/note.h"

#define HEAP_IMAGE_MAX (UINT64_C(32) << 20)
#define ZSTD_SIZE_UNKNOWN (0ULL - 1)

enum {
    LZ4_LENGTH_GOES_ON = 15,
    LZ4_MATCH_MIN = 4,
    LZ4_RATIO_MAX = 255,
    ZSTD_RATIO_MAX = 1 << 15 /* a block of 4 bytes gives 128 KiB at most */
};

/* From the stable part of zstd.h. */
struct cf_zstd {
    void *library;
    void *context; /* NULL where the library cannot be used */
    void *(*create)(void);
    size_t (*destroy)(void *context);
    size_t (*decompress)(void *context, void *out, size_t capacity, const void *in, size_t size);
    unsigned long long (*content_size)(const void *in, size_t size);
    size_t (*frame_size)(const void *in, size_t size);
};

static bool bind(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);

    memcpy(function, &address, sizeof address);
    return address != NULL;
}

static struct cf_zstd *open_zstd(struct cf_arena *arena)
{
    struct cf_zstd *zstd = cf_arena_alloc(arena, sizeof *zstd);
    void *library = dlopen("libzstd.so.1", RTLD_NOW | RTLD_LOCAL);

    zstd->library = library;
    if (library && bind(library, "ZSTD_createDCtx", &zstd->create) &&
        bind(library, "ZSTD_freeDCtx", &zstd->destroy) &&
        bind(library, "ZSTD_decompressDCtx", &zstd->decompress) &&
        bind(library, "ZSTD_getFrameContentSize", &zstd->content_size) &&
        bind(library, "ZSTD_findFrameCompressedSize", &zstd->frame_size))
        zstd->context = zstd->create();
    if (!zstd->context)
        cf_note("libzstd.so.1 cannot be loaded, so code that is compressed with zstd is not read: "
                "install libzstd (libzstd1 on Debian) for the exact minimum driver");
    return zstd;
}

bool cf_codec_can_unpack(struct cf_codec *codec, const struct cf_fatbin_entry *entry)
{
    if (entry->codec != CF_FATBIN_ZSTD)
        return entry->codec != CF_FATBIN_OPAQUE;
    if (!codec->zstd)
        codec->zstd = open_zstd(codec->arena);
    return codec->zstd->context != NULL;
}

static bool zstd_frame_fits(const struct cf_zstd *zstd, const struct cf_fatbin_entry *entry)
{
    unsigned long long size = zstd->content_size(entry->payload, entry->payload_size);

    return (size == entry->unpacked_size || size == ZSTD_SIZE_UNKNOWN) &&
           zstd->frame_size(entry->payload, entry->payload_size) == entry->payload_size;
}

cf_status cf_codec_check(struct cf_codec *codec, const struct cf_fatbin_entry *entry)
{
    unsigned ratio = entry->codec == CF_FATBIN_ZSTD ? ZSTD_RATIO_MAX : LZ4_RATIO_MAX;

    if (entry->unpacked_size == 0 || entry->unpacked_size / ratio > entry->payload_size)
        return cf_damaged("its size is impossible");
    if (entry->codec == CF_FATBIN_ZSTD && cf_codec_can_unpack(codec, entry) &&
        !zstd_frame_fits(codec->zstd, entry))
        return cf_damaged("its zstd frame does not match its header");
    return CF_OK;
}

static bool lz4_take_length(struct cf_span in, size_t *at, size_t *length)
{
    for (bool more = *length == LZ4_LENGTH_GOES_ON; more; ++*at) {
        if (*at == in.size)
            return false;
        *length += in.data[*at];
        more = in.data[*at] == UINT8_MAX;
    }
    return true;
}

/* A match may overlap what it writes, and then repeats its start. */
static void lz4_copy_match(unsigned char *to, size_t distance, size_t length)
{
    for (const unsigned char *from = to - distance; length > 0; distance *= 2) {
        size_t step = length < distance ? length : distance;

        memcpy(to, from, step);
        to += step;
        length -= step;
    }
}

/* One LZ4 block. Decoded here, so that the files of CUDA 12 need no library at all. */
static bool lz4_unpack(struct cf_span in, unsigned char *out, size_t size)
{
    size_t done = 0;

    for (size_t at = 0; at < in.size;) {
        size_t literals = in.data[at] >> 4;
        size_t match = in.data[at++] & LZ4_LENGTH_GOES_ON;

        if (!lz4_take_length(in, &at, &literals) || literals > size - done ||
            !cf_span_copy(in, at, literals, out + done))
            return false;
        at += literals;
        done += literals;
        if (in.size - at < sizeof(uint16_t))
            return at == in.size && done == size;

        size_t distance = cf_read_u16(in.data + at);

        at += sizeof(uint16_t);
        if (!lz4_take_length(in, &at, &match) || distance == 0 || distance > done ||
            match + LZ4_MATCH_MIN > size - done)
            return false;
        lz4_copy_match(out + done, distance, match + LZ4_MATCH_MIN);
        done += match + LZ4_MATCH_MIN;
    }
    return false;
}

static void unmap(struct cf_codec *codec)
{
    if (codec->mapping)
        munmap(codec->mapping, codec->mapping_size);
    codec->mapping = NULL;
}

static cf_status map_nameless_file(struct cf_codec *codec, size_t size)
{
    const char *folder;
    cf_status status = cf_folder_create_temporary(codec->arena, NULL, &folder);

    if (status != CF_OK)
        return status;

    int fd = open(cf_path_join(codec->arena, folder, "image"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int error = fd < 0 ? errno : 0;
    void *mapping = MAP_FAILED;

    cf_path_remove(folder);
    /* Without the room reserved, a full disk would be a SIGBUS. */
    errno = error ? error : posix_fallocate(fd, 0, (off_t)size);
    if (errno == 0)
        mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        status = cf_fail_errno("cannot unpack %zu bytes in %s (TMPDIR names another folder)", size,
                               cf_path_parent(codec->arena, folder));
    if (fd >= 0)
        close(fd);
    codec->mapping = status == CF_OK ? mapping : NULL;
    codec->mapping_size = size;
    return status;
}

static cf_status make_room(struct cf_codec *codec, uint64_t size, unsigned char **room)
{
    unmap(codec);
    if (size > CF_IMAGE_SIZE_MAX)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "it unpacks to %" PRIu64 " bytes, and the limit for one image is %" PRIu64
                       " GiB",
                       size, CF_IMAGE_SIZE_MAX >> 30);
    if (size > HEAP_IMAGE_MAX) {
        cf_status status = map_nameless_file(codec, size);

        *room = codec->mapping;
        return status;
    }
    if (size > codec->heap_size) {
        free(codec->heap);
        codec->heap = malloc(size);
        codec->heap_size = codec->heap ? size : 0;
    }
    *room = codec->heap;
    return *room ? CF_OK : cf_fail_memory();
}

cf_status cf_codec_unpack(struct cf_codec *codec, const struct cf_fatbin_entry *entry,
                          struct cf_span *image)
{
    const struct cf_span in = {entry->payload, entry->payload_size};
    const struct cf_zstd *zstd = codec->zstd;
    size_t size = entry->unpacked_size;
    unsigned char *room = NULL;

    *image = in;
    if (entry->codec == CF_FATBIN_PLAIN)
        return CF_OK;

    cf_status status = make_room(codec, size, &room);

    if (status != CF_OK)
        return status;
    if (entry->codec == CF_FATBIN_LZ4
            ? !lz4_unpack(in, room, size)
            : zstd->decompress(zstd->context, room, size, in.data, in.size) != size)
        return cf_damaged("it cannot be decompressed");
    *image = (struct cf_span){room, size};
    return CF_OK;
}

void cf_codec_close(struct cf_codec *codec)
{
    unmap(codec);
    free(codec->heap);
    if (codec->zstd && codec->zstd->context)
        codec->zstd->destroy(codec->zstd->context);
    if (codec->zstd && codec->zstd->library)
        dlclose(codec->zstd->library);
    *codec = (struct cf_codec){.arena = codec->arena};
}
