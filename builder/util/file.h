/* The builder's one door to files and folders. */
#ifndef CF_BUILDER_UTIL_FILE_H
#define CF_BUILDER_UTIL_FILE_H

#include "builder/util/arena.h"

const char *cf_path_join(struct cf_arena *arena, const char *folder, const char *name);
const char *cf_path_parent(struct cf_arena *arena, const char *path);
const char *cf_path_name(const char *path);

/* Absolute, with links and dots resolved as far as the path exists. */
const char *cf_path_resolve(struct cf_arena *arena, const char *path);

bool cf_path_is_file(const char *path);
bool cf_path_is_folder(const char *path);
bool cf_path_is_program(const char *path);

/* What matches the shell `pattern` below `folder`, which is taken literally. Highest first. */
struct cf_strings cf_path_glob(struct cf_arena *arena, const char *folder, const char *pattern);

/* Creates a folder and its parents. */
cf_status cf_folder_create(struct cf_arena *arena, const char *path);

/* A new private folder in `parent`; with NULL, in TMPDIR or /tmp. The caller removes it. */
cf_status cf_folder_create_temporary(struct cf_arena *arena, const char *parent, const char **path);

/* Removes a file or a whole folder, following no links. A missing one is no error. */
cf_status cf_path_remove(const char *path);

/* The regular files below `folder`, relative to it and sorted. Links are left out. */
cf_status cf_folder_list(struct cf_arena *arena, const char *folder, struct cf_strings *files);

/* The same with the links, wherever they lead. None is entered. */
cf_status cf_folder_list_with_links(struct cf_arena *arena, const char *folder,
                                    struct cf_strings *files);

/* Reads a whole file, terminated. `size` may be NULL. */
cf_status cf_file_read(struct cf_arena *arena, const char *path, const char **text, size_t *size);

/*
 * A file that is written in full before it gets its name, so that neither a signal nor a full disk
 * leaves half of it. Every created draft is either committed or discarded.
 */
struct cf_draft {
    int fd;
    bool named; /* it already exists as `temporary`, since the file system has no nameless files */
    const char *temporary;
    const char *path;
};

cf_status cf_draft_create(struct cf_arena *arena, const char *path, const void *data, size_t size,
                          struct cf_draft *draft);
cf_status cf_draft_commit(struct cf_draft *draft);
void cf_draft_discard(struct cf_draft *draft);

/* Writes through a draft, creating folders. A file that already holds `text` keeps its time. */
cf_status cf_file_write(struct cf_arena *arena, const char *path, const char *text);

/* Takes the lock on a folder, saying so if it has to wait. close() on `fd` gives it back. */
cf_status cf_folder_lock(struct cf_arena *arena, const char *folder, int *fd);

#endif
