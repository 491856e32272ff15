#include "builder/util/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "builder/util/note.h"

const char *cf_path_join(struct cf_arena *arena, const char *folder, const char *name)
{
    if (name[0] == '/')
        return name;
    return cf_format(arena, "%s%s%s", folder, cf_ends_with(folder, "/") ? "" : "/", name);
}

const char *cf_path_parent(struct cf_arena *arena, const char *path)
{
    size_t length = strlen(path);

    while (length > 1 && path[length - 1] == '/')
        length--;
    while (length > 0 && path[length - 1] != '/')
        length--;
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length ? cf_copy(arena, path, length) : ".";
}

const char *cf_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *cf_path_resolve(struct cf_arena *arena, const char *path)
{
    struct cf_strings parts = cf_strings_split(arena, path, "/");
    char real[PATH_MAX];
    const char *resolved = path[0] == '/' || !getcwd(real, sizeof real) ? "/" : real;

    resolved = cf_format(arena, "%s", resolved);
    for (size_t i = 0; i < parts.count; i++) {
        if (strcmp(parts.items[i], "..") == 0)
            resolved = cf_path_parent(arena, resolved);
        else if (strcmp(parts.items[i], ".") != 0)
            resolved = cf_path_join(arena, resolved, parts.items[i]);
        if (realpath(resolved, real))
            resolved = cf_format(arena, "%s", real);
    }
    return resolved;
}

bool cf_path_is_file(const char *path)
{
    struct stat about;

    return stat(path, &about) == 0 && S_ISREG(about.st_mode);
}

bool cf_path_is_folder(const char *path)
{
    struct stat about;

    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool cf_path_is_program(const char *path)
{
    return cf_path_is_file(path) && access(path, X_OK) == 0;
}

static int highest_first(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)b, *(const char *const *)a);
}

struct cf_strings cf_path_glob(struct cf_arena *arena, const char *folder, const char *pattern)
{
    struct cf_buffer literal = {.arena = arena};
    struct cf_strings paths = {0};
    glob_t found = {0};

    for (const char *at = folder; *at; at++)
        cf_buffer_printf(&literal, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    if (glob(cf_path_join(arena, cf_buffer_text(&literal), pattern), 0, NULL, &found) == 0) {
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, highest_first);
        for (size_t i = 0; i < found.gl_pathc; i++)
            cf_strings_add(arena, &paths, cf_format(arena, "%s", found.gl_pathv[i]));
    }
    globfree(&found);
    return paths;
}

cf_status cf_folder_create(struct cf_arena *arena, const char *path)
{
    size_t length = strlen(path);

    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;

        const char *part = cf_copy(arena, path, end);

        if (mkdir(part, 0777) != 0 && !cf_path_is_folder(part))
            return cf_fail_errno("cannot create the folder %s", part);
    }
    return CF_OK;
}

cf_status cf_folder_create_temporary(struct cf_arena *arena, const char *parent, const char **path)
{
    if (!parent)
        parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    *path = mkdtemp(cf_format(arena, "%s/collforge-XXXXXX", parent));
    return *path ? CF_OK : cf_fail_errno("cannot create a temporary folder in %s", parent);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about;
    (void)kind;
    (void)place;
    return remove(path);
}

cf_status cf_path_remove(const char *path)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT)
        return cf_fail_errno("cannot remove %s", path);
    return CF_OK;
}

/* `prefix` is "" or ends with a slash. */
static cf_status list_one_folder(struct cf_arena *arena, const char *folder, const char *prefix,
                                 bool links, struct cf_strings *prefixes, struct cf_strings *files)
{
    const char *path = cf_path_join(arena, folder, prefix);
    DIR *listing = opendir(path);

    if (!listing)
        return cf_fail_errno("cannot read the folder %s", path);
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        const char *name = entry->d_name;
        struct stat about;

        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
            lstat(cf_path_join(arena, path, name), &about) != 0)
            continue;
        if (S_ISDIR(about.st_mode))
            cf_strings_add(arena, prefixes, cf_format(arena, "%s%s/", prefix, name));
        else if (S_ISREG(about.st_mode) || (links && S_ISLNK(about.st_mode)))
            cf_strings_add(arena, files, cf_format(arena, "%s%s", prefix, name));
    }
    closedir(listing);
    return CF_OK;
}

static cf_status list_folder(struct cf_arena *arena, const char *folder, bool links,
                             struct cf_strings *files)
{
    struct cf_strings prefixes = {0};
    cf_status status = CF_OK;

    *files = (struct cf_strings){0};
    cf_strings_add(arena, &prefixes, "");
    for (size_t i = 0; status == CF_OK && i < prefixes.count; i++)
        status = list_one_folder(arena, folder, prefixes.items[i], links, &prefixes, files);
    cf_strings_sort(files);
    return status;
}

cf_status cf_folder_list(struct cf_arena *arena, const char *folder, struct cf_strings *files)
{
    return list_folder(arena, folder, false, files);
}

cf_status cf_folder_list_with_links(struct cf_arena *arena, const char *folder,
                                    struct cf_strings *files)
{
    return list_folder(arena, folder, true, files);
}

cf_status cf_file_read(struct cf_arena *arena, const char *path, const char **text, size_t *size)
{
    struct cf_buffer buffer = {.arena = arena};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    cf_status status = CF_OK;
    char chunk[1 << 16];
    ssize_t length;

    if (fd < 0)
        return cf_fail_errno("cannot read %s", path);
    while ((length = read(fd, chunk, sizeof chunk)) > 0)
        cf_buffer_add(&buffer, chunk, (size_t)length);
    if (length < 0)
        status = cf_fail_errno("cannot read %s", path);
    close(fd);
    *text = cf_buffer_text(&buffer);
    if (size)
        *size = buffer.length;
    return status;
}

static bool write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t written = write(fd, data, size);

        if (written < 0)
            return false;
        data += written;
        size -= (size_t)written;
    }
    return fsync(fd) == 0;
}

cf_status cf_draft_create(struct cf_arena *arena, const char *path, const void *data, size_t size,
                          struct cf_draft *draft)
{
    const char *folder = cf_path_parent(arena, path);
    cf_status status = cf_folder_create(arena, folder);

    if (status != CF_OK)
        return status;
    *draft = (struct cf_draft){
        .fd = cf_path_is_folder("/proc/self/fd")
                  ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
                  : -1,
        .temporary = cf_format(arena, "%s/.%s.draft", folder, cf_path_name(path)),
        .path = path,
    };
    unlink(draft->temporary);
    if (draft->fd < 0) {
        draft->named = true;
        draft->fd = open(draft->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    }
    if (draft->fd < 0)
        return cf_fail_errno("cannot write %s", path);
    if (write_all(draft->fd, data, size))
        return CF_OK;
    status = cf_fail_errno("cannot write %s", path);
    cf_draft_discard(draft);
    return status;
}

cf_status cf_draft_commit(struct cf_draft *draft)
{
    cf_status status = CF_OK;
    char nameless[64];

    snprintf(nameless, sizeof nameless, "/proc/self/fd/%d", draft->fd);
    if (!draft->named)
        draft->named =
            linkat(AT_FDCWD, nameless, AT_FDCWD, draft->temporary, AT_SYMLINK_FOLLOW) == 0;
    if (draft->named && rename(draft->temporary, draft->path) == 0)
        draft->named = false;
    else
        status = cf_fail_errno("cannot write %s", draft->path);
    cf_draft_discard(draft);
    return status;
}

void cf_draft_discard(struct cf_draft *draft)
{
    if (draft->named)
        unlink(draft->temporary);
    close(draft->fd);
}

cf_status cf_file_write(struct cf_arena *arena, const char *path, const char *text)
{
    struct cf_draft draft;
    const char *old;
    size_t old_size;
    cf_status status;

    if (cf_file_read(arena, path, &old, &old_size) == CF_OK && old_size == strlen(text) &&
        strcmp(old, text) == 0)
        return CF_OK;
    status = cf_draft_create(arena, path, text, strlen(text), &draft);
    return status == CF_OK ? cf_draft_commit(&draft) : status;
}

cf_status cf_folder_lock(struct cf_arena *arena, const char *folder, int *fd)
{
    cf_status status = cf_folder_create(arena, folder);

    if (status != CF_OK)
        return status;
    *fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd < 0)
        return cf_fail_errno("cannot open the folder %s", folder);
    if (flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return CF_OK;
    if (errno != EWOULDBLOCK) {
        cf_note("%s cannot be locked (%s): run one build at a time there", folder, strerror(errno));
        return CF_OK;
    }
    cf_note("waiting for another collforge that is using %s", folder);
    if (flock(*fd, LOCK_EX) == 0)
        return CF_OK;
    status = cf_fail_errno("stopped waiting for %s", folder);
    close(*fd);
    return status;
}
