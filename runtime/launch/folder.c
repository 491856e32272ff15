#include "runtime/launch/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/launch/sha256.h"

#define WAYS_OUT                                                                                   \
    "set COLLFORGE_JOIN_DIR to a folder of yours that all nodes share, or set COLLFORGE_SECRET"

enum {
    FILE_NAME_MAX = 96,
    LONGEST_NAP_MS = 100
};

struct contents {
    unsigned char token[CF_FOLDER_NAME_BYTES];
    struct cf_notice notice;
};

static cf_status fail_in(const struct cf_folder *folder)
{
    cf_error_set_errno("cannot pass the job's secret through %s", folder->path);
    return cf_fail(CF_ERROR_SYSTEM, "%s; " WAYS_OUT, cf_last_error());
}

/* With its parents. Whether that worked shows when it is used. */
static void make_folder(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    mkdir(path, 0700);
}

static cf_status choose_path(const char *given, struct cf_folder *folder)
{
    const char *home = getenv("HOME");
    const char *temporary = getenv("TMPDIR");
    struct stat about;

    if (given) {
        snprintf(folder->path, sizeof folder->path, "%s", given);
    } else if (folder->launch->one_node) {
        snprintf(folder->path, sizeof folder->path, "%s/collforge-%u",
                 temporary && *temporary ? temporary : "/tmp", geteuid());
    } else if (home && *home) {
        snprintf(folder->path, sizeof folder->path, "%s/.collforge/join", home);
    } else {
        return cf_fail(CF_ERROR_ARGUMENT,
                       "HOME is not set, so there is no folder for the job's secret: " WAYS_OUT);
    }
    make_folder(folder->path);
    if (!given && lstat(folder->path, &about) == 0 && about.st_uid != geteuid())
        return cf_fail(CF_ERROR_SYSTEM, "%s belongs to user %u, not to you: " WAYS_OUT,
                       folder->path, about.st_uid);
    return CF_OK;
}

/* Opening it anew for each look makes NFS check whether what it has cached as missing still is. */
static int open_folder(const struct cf_folder *folder)
{
    return open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

cf_status cf_folder_find(const struct cf_launch *launch, const struct cf_settings *settings,
                         struct cf_folder *folder)
{
    unsigned char digest[CF_SHA256_BYTES];
    cf_status status;

    *folder = (struct cf_folder){.launch = launch};
    cf_sha256(launch->key, strlen(launch->key), digest);
    cf_hex_write(digest, CF_FOLDER_NAME_BYTES, folder->name);
    status = choose_path(settings->join_dir, folder);
    if (status == CF_OK && faccessat(AT_FDCWD, folder->path, R_OK | W_OK, AT_EACCESS) != 0)
        return fail_in(folder);
    return status;
}

/* Spares the file server: a tenth of the time waited so far, within limits. */
static bool nap(const struct cf_wait *wait)
{
    uint64_t waited_ms = (wait->limit - cf_wait_left(wait)) / (CF_SECOND / 1000);

    for (uint64_t i = 0; i <= waited_ms / 10 && i < LONGEST_NAP_MS; i++) {
        poll(NULL, 0, 1);
        if (!cf_wait_pause(wait))
            return false;
    }
    return true;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Rank 0 */

static cf_status write_file(const struct cf_folder *folder, int at, const struct contents *contents)
{
    char draft[FILE_NAME_MAX];
    cf_status status = CF_OK;
    int fd;

    snprintf(draft, sizeof draft, "%s-%s", folder->name, folder->token);
    fd = openat(at, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_in(folder);
    errno = ENOSPC; /* what a short write means */
    if (write(fd, contents, sizeof *contents) != (ssize_t)sizeof *contents)
        status = fail_in(folder);
    if (close(fd) != 0 || (status == CF_OK && renameat(at, draft, at, folder->name) != 0))
        status = fail_in(folder);
    if (status != CF_OK)
        unlinkat(at, draft, 0);
    return status;
}

/* The notice and what killed jobs left under its name, but not the knock `last`. */
static void clear(const struct cf_folder *folder, int at, DIR *listing, const char *last)
{
    unlinkat(at, folder->name, 0);
    rewinddir(listing);
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (starts_with(entry->d_name, folder->name) && strcmp(entry->d_name, last) != 0)
            unlinkat(at, entry->d_name, 0);
}

static void answer_knocks(struct cf_folder *folder)
{
    int at = open_folder(folder);
    DIR *listing = at >= 0 ? fdopendir(at) : NULL;
    char start[FILE_NAME_MAX];
    char knock[NAME_MAX + 1];

    if (!listing) {
        if (at >= 0)
            close(at);
        return;
    }
    snprintf(start, sizeof start, "%s.%s.", folder->name, folder->token);
    for (const struct dirent *entry; folder->unanswered > 0 && (entry = readdir(listing));) {
        if (!starts_with(entry->d_name, start))
            continue;
        snprintf(knock, sizeof knock, "%s", entry->d_name);
        /* Now, while no rank can have gone on to a next program with the same key. */
        if (folder->unanswered == 1)
            clear(folder, at, listing, knock);
        folder->unanswered -= unlinkat(at, knock, 0) == 0;
    }
    closedir(listing);
}

static void serve(struct cf_folder *folder, const struct cf_patience *patience)
{
    struct cf_wait wait = cf_wait_begin(patience);

    do
        answer_knocks(folder);
    while (folder->unanswered > 0 && nap(&wait));
}

static void *serve_until_stopped(void *argument)
{
    struct cf_folder *folder = argument;

    serve(folder, &(struct cf_patience){.timeout_ns = UINT64_MAX, .cancel = &folder->stop});
    return NULL;
}

static cf_status start_thread(struct cf_folder *folder)
{
    sigset_t all;
    sigset_t before;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(&folder->thread, NULL, serve_until_stopped, folder);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    folder->has_thread = error == 0;
    errno = error;
    return error ? cf_fail_errno("cannot start a thread") : CF_OK;
}

cf_status cf_folder_post(struct cf_folder *folder, const struct cf_notice *notice,
                         const struct cf_patience *patience)
{
    struct contents contents = {.notice = *notice};
    cf_status status = cf_random_fill(contents.token, sizeof contents.token);
    int at;

    if (status != CF_OK)
        return status;
    cf_hex_write(contents.token, sizeof contents.token, folder->token);
    at = open_folder(folder);
    if (at < 0)
        return fail_in(folder);
    status = write_file(folder, at, &contents);
    close(at);
    if (status != CF_OK)
        return status;
    folder->unanswered = folder->launch->ranks - 1;
    if (notice->status == CF_OK)
        return start_thread(folder);
    serve(folder, patience);
    return CF_OK;
}

void cf_folder_withdraw(struct cf_folder *folder)
{
    int at;

    __atomic_store_n(&folder->stop, 1, __ATOMIC_RELAXED);
    if (folder->has_thread)
        pthread_join(folder->thread, NULL);
    at = folder->unanswered > 0 ? open_folder(folder) : -1;
    if (at < 0)
        return;
    unlinkat(at, folder->name, 0);
    close(at);
}

/* The other ranks */

static cf_status check_file(const struct cf_folder *folder, int fd)
{
    struct stat about;

    if (fstat(fd, &about) != 0)
        return errno == ESTALE ? CF_OK : fail_in(folder);
    if (about.st_uid == geteuid() && S_ISREG(about.st_mode) && (about.st_mode & 077) == 0)
        return CF_OK;
    return cf_fail(CF_ERROR_SYSTEM,
                   "%s/%s should be a file that is yours alone, but has owner %u and mode %04o: "
                   "remove it, or " WAYS_OUT,
                   folder->path, folder->name, about.st_uid, about.st_mode & 07777);
}

static cf_status read_file(const struct cf_folder *folder, int at, struct contents *contents,
                           bool *found)
{
    int fd = openat(at, folder->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    cf_status status;

    *found = false;
    if (fd < 0)
        return errno == ENOENT || errno == ESTALE ? CF_OK : fail_in(folder);
    status = check_file(folder, fd);
    *found = status == CF_OK && read(fd, contents, sizeof *contents) == (ssize_t)sizeof *contents;
    close(fd);
    return status;
}

static const char *knock_name(const struct cf_folder *folder, char name[FILE_NAME_MAX])
{
    snprintf(name, FILE_NAME_MAX, "%s.%s.%d", folder->name, folder->token, folder->launch->rank);
    return name;
}

/* With open, which asks an NFS server where stat would ask the cache. False with errno set. */
static bool open_knock(const struct cf_folder *folder, int at, int flags)
{
    char name[FILE_NAME_MAX];
    int fd = openat(at, knock_name(folder, name),
                    flags | O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);

    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

static void take_back_knock(const struct cf_folder *folder, int at)
{
    char name[FILE_NAME_MAX];

    if (*folder->token)
        unlinkat(at, knock_name(folder, name), 0);
}

static cf_status look(struct cf_folder *folder, int at, struct cf_notice *notice, bool *believed)
{
    char token[sizeof folder->token];
    struct contents contents;
    bool found;
    cf_status status = read_file(folder, at, &contents, &found);

    if (found)
        cf_hex_write(contents.token, sizeof contents.token, token);
    if (!found || strcmp(token, folder->token) == 0) {
        *believed =
            *folder->token && !open_knock(folder, at, 0) && (errno == ENOENT || errno == ESTALE);
        return status;
    }
    take_back_knock(folder, at);
    memcpy(folder->token, token, sizeof token);
    *notice = contents.notice;
    return open_knock(folder, at, O_CREAT) ? CF_OK : fail_in(folder);
}

cf_status cf_folder_fetch(struct cf_folder *folder, const struct cf_patience *patience,
                          struct cf_notice *notice)
{
    struct cf_wait wait = cf_wait_begin(patience);
    cf_status status = CF_OK;
    bool believed = false;

    while (status == CF_OK && !believed) {
        bool in_time = nap(&wait);
        int at = open_folder(folder);

        if (at < 0)
            return fail_in(folder);
        status = look(folder, at, notice, &believed);
        if (status == CF_OK && !believed && !in_time)
            status = cf_fail(
                CF_ERROR_TIMEOUT,
                "rank %d waited %.1f s for rank 0 of %s to write to %s: if rank 0 is "
                "only slow, raise COLLFORGE_TIMEOUT; if it has another such folder, " WAYS_OUT,
                folder->launch->rank, cf_seconds(patience->timeout_ns), folder->launch->key,
                folder->path);
        if (status != CF_OK)
            take_back_knock(folder, at);
        close(at);
    }
    return status;
}
