/* The socket to a PMI-1 server, and the lines of text on it. */
#ifndef CF_RUNTIME_LAUNCH_PMI_SOCKET_H
#define CF_RUNTIME_LAUNCH_PMI_SOCKET_H

#include <sys/types.h>

#include "runtime/launch/detect.h"
#include "runtime/wait.h"

#define CF_PMI_LINE_MAX 1024

/* MPI_Finalize closes the descriptor, and its number may then be given to something else. */
struct cf_pmi_socket {
    int fd;
    ino_t inode; /* 0 before the first use */
    int made;    /* with PMI_PORT, the connection that we made ourselves; else -1 */
};

/* Finds or makes the connection, or checks the earlier one. */
cf_status cf_pmi_socket_open(const struct cf_launch *launch, const struct cf_wait *wait,
                             struct cf_pmi_socket *link);

bool cf_pmi_socket_is_open(const struct cf_pmi_socket *link);

/* For these and the above, CF_ERROR_TIMEOUT has no message. */
cf_status cf_pmi_socket_send(const struct cf_pmi_socket *link, const char *line,
                             const struct cf_wait *wait);
cf_status cf_pmi_socket_receive(const struct cf_pmi_socket *link, const struct cf_wait *wait,
                                char line[CF_PMI_LINE_MAX]);

#endif
