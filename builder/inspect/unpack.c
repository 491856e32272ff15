#include "builder/inspect/unpack.h"

#include <dirent.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "builder/build/tools.h"
#include "builder/inspect/envelope.h"
#include "builder/inspect/listing.h"
#include "builder/util/file.h"
#include "builder/util/note.h"
#include "builder/util/process.h"

#define BY_HAND ": unpack it yourself, and inspect the folder"

static cf_status start(struct cf_unpacker *unpacker)
{
    struct cf_arena *arena = unpacker->context->arena;
    const char *root;

    unpacker->cmake = cf_tools_find_cmake(unpacker->context);
    if (cf_signals_check() != CF_OK)
        return CF_ERROR_ABORTED;
    if (!unpacker->cmake)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "packages are unpacked by CMake 3.25 or newer, and there is none: run "
                       "`pip install cmake`, or unpack it yourself and inspect the folder");
    cf_signals_catch();

    const struct cf_process nothing = {.argv = CF_ARGV(unpacker->cmake, "-E", "true")};
    cf_status status = cf_process_run(arena, &nothing, &unpacker->chatter);

    if (status == CF_OK)
        status = cf_folder_create_temporary(arena, NULL, &root);
    if (status == CF_OK)
        unpacker->root = cf_path_resolve(arena, root);
    return status;
}

/* The first complaint in a tool's output, without the tool's own preamble. */
static const char *complaint(struct cf_arena *arena, const char *output)
{
    const char *error = strstr(output, "CMake Error: ");
    const char *text = cf_trim(arena, error ? error : output);
    const char *line = cf_copy(arena, text, strcspn(text, "\n"));
    const char *colon = strrchr(line, ':');
    const char *call = strstr(line, "(): ");
    const char *warning = strstr(line, "warning: ");

    if (call || warning)
        return call ? call + strlen("(): ") : warning + strlen("warning: ");
    return colon && colon[1] ? cf_trim(arena, colon + 1) : line;
}

/* CMake only warns of a wrong checksum, so unpacking must also be silent to count as done. */
static cf_status run_tar(const struct cf_unpacker *unpacker, const char *mode, const char *path,
                         const char *folder, const char **output)
{
    struct cf_arena *arena = unpacker->context->arena;
    const struct cf_process process = {
        .argv = CF_ARGV(unpacker->cmake, "-E", "tar", mode, path),
        .folder = folder,
        .environment = CF_ARGV("LC_ALL=C.UTF-8"),
    };
    cf_status status = cf_process_run(arena, &process, output);

    if (cf_starts_with(*output, unpacker->chatter))
        *output += strlen(unpacker->chatter);
    if (status == CF_ERROR_ABORTED || (status == CF_OK && (mode[0] == 't' || !**output)))
        return status;
    if (strstr(*output, "Unrecognized archive format"))
        return cf_fail(CF_ERROR_ARGUMENT, "it is damaged, or it is compressed but not an archive");
    /* CMake asks the wrong side for the cause of a failed write, and so knows none. */
    if (strstr(*output, "Write failed") || strstr(*output, "unknown warning"))
        return cf_fail(CF_ERROR_SYSTEM,
                       "cannot write in %s: it is full (TMPDIR names another folder), or a member "
                       "is larger than listed",
                       cf_path_parent(arena, unpacker->root));
    return cf_damaged("%s", **output ? complaint(arena, *output) : cf_last_error());
}

/* CMake skips the checksums of gzip and RPM, and the end of every compressed stream. */
static cf_status verify(struct cf_arena *arena, const char *path, struct cf_span file,
                        enum cf_file_kind kind)
{
    const char *tool = file.data[0] == 0x1F   ? "gzip"
                       : file.data[0] == 0xFD ? "xz"
                       : file.data[0] == 'B'  ? "bzip2"
                                              : "zstd";
    const char *const *test = CF_ARGV(tool, "-t", "-q", path);
    const char *const *digests = CF_ARGV("rpmkeys", "--checksig", "--nosignature", path);
    const struct cf_process process = {.argv = kind == CF_FILE_RPM ? digests : test,
                                       .environment = CF_ARGV("LC_ALL=C")};
    const char *output;

    if ((kind != CF_FILE_RPM && kind != CF_FILE_COMPRESSED_TAR) ||
        !cf_program_find(arena, process.argv[0]))
        return CF_OK;

    cf_status status = cf_process_run(arena, &process, &output);

    if (status != CF_ERROR_SYSTEM)
        return status;
    return cf_damaged("%s says \"%s\"", process.argv[0],
                      *output ? complaint(arena, output) : cf_last_error());
}

static cf_status check_room(struct cf_unpacker *unpacker, const struct cf_listing *listing)
{
    struct statvfs disk;

    if (listing->bytes > CF_UNPACK_BYTES_MAX - unpacker->bytes)
        return cf_fail(CF_ERROR_UNSUPPORTED,
                       "it unpacks to more than the limit of %" PRIu64 " GiB" BY_HAND,
                       CF_UNPACK_BYTES_MAX >> 30);
    if (listing->members > CF_UNPACK_MEMBERS_MAX - unpacker->members)
        return cf_fail(CF_ERROR_UNSUPPORTED, "it holds more than the limit of %d files" BY_HAND,
                       CF_UNPACK_MEMBERS_MAX);
    if (statvfs(unpacker->root, &disk) == 0 && disk.f_blocks > 0 &&
        listing->bytes > (uint64_t)disk.f_bavail * disk.f_frsize)
        return cf_fail(CF_ERROR_SYSTEM,
                       "it unpacks to %" PRIu64 " bytes, more than is free in %s: TMPDIR names "
                       "another folder",
                       listing->bytes, cf_path_parent(unpacker->context->arena, unpacker->root));
    unpacker->bytes += listing->bytes;
    unpacker->members += listing->members;
    return CF_OK;
}

static cf_status list(struct cf_unpacker *unpacker, const char *path, struct cf_listing *listing)
{
    struct cf_arena scratch = {0};
    const char *names;
    const char *details;
    cf_status status = run_tar(unpacker, "tf", path, unpacker->root, &names);

    if (status == CF_OK)
        status = run_tar(unpacker, "tvf", path, unpacker->root, &details);
    if (status == CF_OK)
        status = cf_listing_check(&scratch, names, details, listing);
    cf_arena_free(&scratch);
    return status == CF_OK ? check_room(unpacker, listing) : status;
}

/* Members keep their modes, which may forbid reading and removing them. */
static void open_up(struct cf_arena *arena, const char *top)
{
    struct cf_strings folders = {0};

    chmod(top, S_IRWXU);
    cf_strings_add(arena, &folders, top);
    for (size_t i = 0; i < folders.count; i++) {
        DIR *folder = opendir(folders.items[i]);

        if (!folder)
            continue;
        for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
            const char *path = cf_path_join(arena, folders.items[i], entry->d_name);
            struct stat about;

            if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
                lstat(path, &about) != 0 || S_ISLNK(about.st_mode))
                continue;
            chmod(path, S_IRWXU);
            if (S_ISDIR(about.st_mode))
                cf_strings_add(arena, &folders, path);
        }
        closedir(folder);
    }
}

/* CMake inherits the limit on file size, which stops a member that is larger than it was listed. */
static cf_status extract(const struct cf_unpacker *unpacker, const char *path, const char *folder,
                         uint64_t largest)
{
    struct rlimit usual = {RLIM_INFINITY, RLIM_INFINITY};
    const char *output;
    void (*usual_handler)(int) = signal(SIGXFSZ, SIG_IGN); /* it would leave a core dump */

    getrlimit(RLIMIT_FSIZE, &usual);
    if (largest < usual.rlim_cur)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){largest, usual.rlim_max});

    cf_status status = run_tar(unpacker, "xf", path, folder, &output);

    setrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, usual_handler);
    open_up(unpacker->context->arena, folder);
    return status;
}

cf_status cf_unpack(struct cf_unpacker *unpacker, const char *path, struct cf_span file,
                    enum cf_file_kind kind, const char **folder)
{
    struct cf_arena *arena = unpacker->context->arena;
    struct cf_listing listing = {0};
    cf_status status = cf_envelope_check(arena, file, kind);

    path = cf_path_resolve(arena, path);
    if (status == CF_OK && !unpacker->root)
        status = start(unpacker);
    if (status == CF_OK)
        status = list(unpacker, path, &listing);
    if (status == CF_OK)
        status = verify(arena, path, file, kind);
    if (status == CF_OK)
        status = cf_folder_create_temporary(arena, unpacker->root, folder);
    return status == CF_OK ? extract(unpacker, path, *folder, listing.largest) : status;
}

void cf_unpacker_close(struct cf_unpacker *unpacker)
{
    const char *error = cf_format(unpacker->context->arena, "%s", cf_last_error());

    if (unpacker->root && cf_path_remove(unpacker->root) != CF_OK) {
        cf_note("%s", cf_last_error());
        cf_error_set("%s", error);
    }
    unpacker->root = NULL;
}
