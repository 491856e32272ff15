/* The builder's one door to other programs. They start from argument arrays, never a shell. */
#ifndef CF_BUILDER_UTIL_PROCESS_H
#define CF_BUILDER_UTIL_PROCESS_H

#include "builder/util/arena.h"

#define CF_ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

struct cf_process {
    const char *const *argv;        /* argv[0] is looked up on PATH if it has no slash */
    const char *folder;             /* where it runs, or NULL for here */
    const char *const *environment; /* NAME=VALUE entries to add, or NULL */
};

/*
 * Runs a program to its end; any exit status but 0 is CF_ERROR_SYSTEM. With `output`, all that it
 * writes to stdout and stderr is kept there, also on failure. Without, both go to our stderr.
 */
cf_status cf_process_run(struct cf_arena *arena, const struct cf_process *process,
                         const char **output);

/* The same, showing the output only if the program fails. */
cf_status cf_process_run_quietly(struct cf_arena *arena, const struct cf_process *process);

/* That for each, up to `jobs` at once. After a failure no more are started. */
cf_status cf_processes_run_quietly(struct cf_arena *arena, const struct cf_process *processes,
                                   size_t count, unsigned jobs);

/* The absolute path of a program named by path or found on PATH, or NULL. */
const char *cf_program_find(struct cf_arena *arena, const char *name);

/* getenv(), with NULL for an empty value too. */
const char *cf_environment_get(const char *name);

/*
 * From now on SIGINT, SIGTERM and SIGHUP go to the running program and make every later run fail,
 * so that a command unwinds and cleans up.
 */
void cf_signals_catch(void);

/* CF_ERROR_ABORTED once one of them was caught; for long work between programs. */
cf_status cf_signals_check(void);

/* Ends this process by the signal that was caught, if there was one. */
void cf_signals_resend(void);

#endif
