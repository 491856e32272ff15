/* What the adapter says on stderr, filtered by COLLFORGE_LOG. */
#ifndef CF_MPI_REPORT_H
#define CF_MPI_REPORT_H

#include <stdbool.h>

enum cf_mpi_level {
    CF_MPI_ERROR,
    CF_MPI_WARN,
    CF_MPI_INFO,
    CF_MPI_DEBUG
};

__attribute__((format(printf, 2, 3))) void cf_mpi_log(enum cf_mpi_level level, const char *format,
                                                      ...);

void cf_mpi_count(bool taken);
void cf_mpi_report_counts(void);

#endif
