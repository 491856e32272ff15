#include "builder/release/settle.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/text.h"
#include "builder/inspect/span.h"
#include "builder/util/file.h"

enum {
    TAR_BLOCK = 512,
    TAR_RECORD = 20 * TAR_BLOCK
};

#define TAR_NUMBER_MAX UINT64_C(077777777777)

/* GNU tar's format. Numbers are in octal. */
struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], date[12], checksum[8];
    char type;
    char link[100], magic[8], user[32], group[32], unused[183];
};
_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

/* Where the fields are in a zip file's last record, central headers and local headers. */
enum {
    END_SIZE = 22,
    END_COUNT_AT = 10,
    END_START_AT = 16,
    CENTRAL_SIZE = 46,
    CENTRAL_LENGTHS_AT = 28,
    CENTRAL_LOCAL_AT = 42,
    LOCAL_SIZE = 30,
    LOCAL_LENGTHS_AT = 26,
    EXTRA_OWNER = 0x7875
};

/* The files and links below `folder`, each after the folders that hold it, which end with "/". */
static cf_status list_members(struct cf_arena *arena, const char *folder,
                              struct cf_strings *members)
{
    struct cf_strings files;
    cf_status status = cf_folder_list_with_links(arena, folder, &files);

    *members = (struct cf_strings){0};
    for (size_t i = 0; status == CF_OK && i < files.count; i++) {
        const char *name = files.items[i];

        for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
            const char *parent = cf_copy(arena, name, (size_t)(slash + 1 - name));

            if (i == 0 || !cf_starts_with(files.items[i - 1], parent))
                cf_strings_add(arena, members, parent);
        }
        cf_strings_add(arena, members, name);
    }
    return status;
}

cf_status cf_settle_folder(struct cf_arena *arena, const char *folder, time_t date)
{
    const struct timespec times[2] = {{.tv_sec = date}, {.tv_sec = date}};
    struct cf_strings members;
    cf_status status = list_members(arena, folder, &members);

    for (size_t i = 0; status == CF_OK && i < members.count; i++) {
        const char *path = cf_path_join(arena, folder, members.items[i]);
        struct stat about;

        if (lstat(path, &about) != 0 ||
            (!S_ISLNK(about.st_mode) && chmod(path, about.st_mode & S_IXUSR ? 0755 : 0644) != 0) ||
            utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) != 0)
            status = cf_fail_errno("cannot set the date and mode of %s", path);
    }
    return status;
}

static void put_octal(char *field, size_t size, uint64_t number)
{
    field[--size] = '\0';
    for (; size > 0; number /= 8)
        field[--size] = (char)('0' + number % 8);
}

static void pad(struct cf_buffer *tar, size_t unit)
{
    static const char zeros[TAR_RECORD];

    cf_buffer_add(tar, zeros, (unit - tar->length % unit) % unit);
}

struct tar_member {
    char type;
    const char *name;
    const char *link;
    unsigned mode;
    uint64_t date;
    const char *data;
    size_t size;
};

static void add_blocks(struct cf_buffer *tar, const struct tar_member *member)
{
    struct tar_header header = {
        .type = member->type, .magic = "ustar  ", .user = "root", .group = "root"};
    uint64_t sum = 0;

    memcpy(header.name, member->name, strnlen(member->name, sizeof header.name));
    memcpy(header.link, member->link, strnlen(member->link, sizeof header.link));
    put_octal(header.mode, sizeof header.mode, member->mode);
    put_octal(header.uid, sizeof header.uid, 0);
    put_octal(header.gid, sizeof header.gid, 0);
    put_octal(header.size, sizeof header.size, member->size);
    put_octal(header.date, sizeof header.date, member->date);
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    put_octal(header.checksum, sizeof header.checksum - 1, sum);
    cf_buffer_add(tar, &header, sizeof header);
    cf_buffer_add(tar, member->data, member->size);
    pad(tar, TAR_BLOCK);
}

/* A name that its field cannot hold comes first, as a member of its own. */
static void add_long_name(struct cf_buffer *tar, char type, const char *name)
{
    if (strlen(name) >= sizeof(struct tar_header){0}.name)
        add_blocks(
            tar, &(struct tar_member){type, "././@LongLink", "", 0644, 0, name, strlen(name) + 1});
}

static cf_status add_member(struct cf_buffer *tar, const char *path, const char *name)
{
    char link[PATH_MAX] = "";
    struct tar_member member = {.name = name, .link = link, .data = ""};
    struct stat about;
    cf_status status = CF_OK;

    if (lstat(path, &about) != 0 ||
        (S_ISLNK(about.st_mode) && readlink(path, link, sizeof link - 1) < 0))
        return cf_fail_errno("cannot read %s", path);
    if ((uint64_t)about.st_size > TAR_NUMBER_MAX)
        return cf_fail(CF_ERROR_UNSUPPORTED, "%s is too large for a tarball", path);
    member.type = (char)(S_ISDIR(about.st_mode) ? '5' : S_ISLNK(about.st_mode) ? '2' : '0');
    member.mode = about.st_mode & 0777;
    member.date = (uint64_t)about.st_mtime;
    if (S_ISREG(about.st_mode))
        status = cf_file_read(tar->arena, path, &member.data, &member.size);
    if (status != CF_OK)
        return status;
    add_long_name(tar, 'K', link);
    add_long_name(tar, 'L', name);
    add_blocks(tar, &member);
    return CF_OK;
}

static cf_status write_bytes(struct cf_arena *arena, const char *file, const void *data,
                             size_t size)
{
    struct cf_draft draft;
    cf_status status = cf_draft_create(arena, file, data, size, &draft);

    return status == CF_OK ? cf_draft_commit(&draft) : status;
}

cf_status cf_settle_tar(struct cf_arena *arena, const char *folder, const char *file)
{
    static const char end[2 * TAR_BLOCK];
    struct cf_buffer tar = {.arena = arena};
    struct cf_strings members;
    cf_status status = list_members(arena, folder, &members);

    for (size_t i = 0; status == CF_OK && i < members.count; i++)
        status = add_member(&tar, cf_path_join(arena, folder, members.items[i]), members.items[i]);
    cf_buffer_add(&tar, end, sizeof end);
    pad(&tar, TAR_RECORD);
    return status == CF_OK ? write_bytes(arena, file, tar.text, tar.length) : status;
}

/* An owner's field is a version, then the user and the group, each after its length. */
static bool clear_owner(struct cf_span zip, size_t header_at, size_t header_size, size_t lengths_at)
{
    struct cf_span header;
    struct cf_span extra;
    struct cf_span field;

    if (!cf_span_part(zip, header_at, header_size, &header) ||
        !cf_span_part(zip, header_at + header_size + cf_read_u16(header.data + lengths_at),
                      cf_read_u16(header.data + lengths_at + 2), &extra))
        return false;
    for (size_t at = 0; at + 4 <= extra.size; at += 4 + field.size) {
        struct cf_span id;

        if (!cf_span_part(extra, at + 4, cf_read_u16(extra.data + at + 2), &field))
            return false;
        if (cf_read_u16(extra.data + at) != EXTRA_OWNER)
            continue;
        for (size_t i = 1; i < field.size && cf_span_part(field, i + 1, field.data[i], &id);
             i += 1 + id.size)
            memset((unsigned char *)id.data, 0, id.size);
    }
    return true;
}

static bool clear_owners(struct cf_span zip)
{
    if (!cf_span_has(zip, zip.size - END_SIZE, "PK\5\6", 4))
        return false;

    const unsigned char *end = zip.data + zip.size - END_SIZE;
    size_t at = cf_read_u32(end + END_START_AT);

    for (unsigned left = cf_read_u16(end + END_COUNT_AT); left > 0; left--) {
        if (!clear_owner(zip, at, CENTRAL_SIZE, CENTRAL_LENGTHS_AT) ||
            !clear_owner(zip, cf_read_u32(zip.data + at + CENTRAL_LOCAL_AT), LOCAL_SIZE,
                         LOCAL_LENGTHS_AT))
            return false;

        const unsigned char *lengths = zip.data + at + CENTRAL_LENGTHS_AT;

        at += (size_t)CENTRAL_SIZE + cf_read_u16(lengths) + cf_read_u16(lengths + 2) +
              cf_read_u16(lengths + 4);
    }
    return true;
}

cf_status cf_settle_zip(struct cf_arena *arena, const char *file)
{
    const char *data;
    size_t size;
    cf_status status = cf_file_read(arena, file, &data, &size);

    if (status != CF_OK)
        return status;
    if (!clear_owners((struct cf_span){(const unsigned char *)data, size}))
        return cf_fail(CF_ERROR_SYSTEM, "%s is not a zip file as CMake writes them", file);
    return write_bytes(arena, file, data, size);
}

cf_status cf_settle_ptx(struct cf_arena *arena, const char *file)
{
    enum {
        HASH_DIGITS = 8
    };
    static const char *const prefixes[] = {"_INTERNAL_", "_GLOBAL__N__"};
    const char *original;
    cf_status status = cf_file_read(arena, file, &original, NULL);

    if (status != CF_OK)
        return status;

    char *text = cf_format(arena, "%s", original);

    for (size_t i = 0; i < CF_COUNT_OF(prefixes); i++) {
        for (char *at = text; (at = strstr(at, prefixes[i]));) {
            at += strlen(prefixes[i]);
            if (strspn(at, "0123456789abcdef") == HASH_DIGITS && at[HASH_DIGITS] == '_')
                memset(at, '0', HASH_DIGITS);
        }
    }
    return cf_file_write(arena, file, text);
}
