/* What every command is given: memory, the settings and its command line. */
#ifndef CF_BUILDER_CONTEXT_H
#define CF_BUILDER_CONTEXT_H

#include "base/settings.h"
#include "builder/util/arena.h"

/* As typed; NULL or false where not given. A repeated list flag is joined with commas. */
struct cf_options {
    const char *archs;
    const char *cuda;
    const char *op;
    const char *ops;
    const char *format;
    const char *ib;
    const char *cpu;
    const char *package;
    const char *mpi;
    const char *release;
    const char *build_dir;
    const char *out;
    const char *jobs;
    const char *gpu;
    const char *driver;
    const char *min_cc;
    bool strict;
    bool offline;
    bool dry_run;
    bool json;
    bool help;
    struct cf_strings operands;
};

struct cf_context {
    struct cf_arena *arena;
    struct cf_settings settings;
    struct cf_options options;
};

/* The Collforge sources that this builder builds from. */
cf_status cf_source_folder(struct cf_arena *arena, const char **folder);

/* The path of the running builder. */
const char *cf_own_program(struct cf_arena *arena);

/* COLLFORGE_CACHE or the user's cache folder; NULL for a user with no home. */
const char *cf_cache_folder(const struct cf_context *context);

#endif
