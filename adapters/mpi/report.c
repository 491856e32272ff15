#include "adapters/mpi/report.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

static const char *const level_names[] = {"error", "warn", "info", "debug"};
static enum cf_mpi_level threshold = CF_MPI_WARN;
static atomic_ullong took;
static atomic_ullong passed;
static _Atomic pid_t owes_counts; /* the process that has made calls, and not yet reported them */

static void read_threshold(void)
{
    const char *text = getenv("COLLFORGE_LOG");

    for (enum cf_mpi_level level = CF_MPI_ERROR; text && level <= CF_MPI_DEBUG; level++)
        if (strcasecmp(text, level_names[level]) == 0)
            threshold = level;
}

static bool is_shown(enum cf_mpi_level level)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_threshold);
    return level <= threshold;
}

void cf_mpi_log(enum cf_mpi_level level, const char *format, ...)
{
    char message[4096];
    va_list arguments;

    if (!is_shown(level))
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "collforge-mpi: %s: %s\n", level_names[level], message);
}

void cf_mpi_count(bool taken)
{
    if (atomic_fetch_add_explicit(taken ? &took : &passed, 1, memory_order_relaxed) == 0)
        atomic_store(&owes_counts, getpid());
}

void cf_mpi_report_counts(void)
{
    atomic_store(&owes_counts, 0);
    if (is_shown(CF_MPI_INFO))
        fprintf(stderr, "collforge-mpi: took %llu, passed %llu\n", atomic_load(&took),
                atomic_load(&passed));
}

/* For a program whose MPI_Finalize bypasses the adapter, as one in Fortran may, or that has none.
 */
__attribute__((destructor)) static void report_at_exit(void)
{
    if (atomic_load(&owes_counts) == getpid())
        cf_mpi_report_counts();
}
