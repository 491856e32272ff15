#include "runtime/launch/pmi_socket.h"

#include <dirent.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/launch/process.h"

#define WHY_CLOSED                                                                                 \
    "MPI_Finalize ends it, and so does an earlier program of this rank, or a wrapper that closes " \
    "descriptors. Join before MPI_Finalize, in the first program that the launcher starts"

static ino_t inode_of(int fd)
{
    struct stat about;

    return fstat(fd, &about) == 0 && S_ISSOCK(about.st_mode) ? about.st_ino : 0;
}

bool cf_pmi_socket_is_open(const struct cf_pmi_socket *link)
{
    return link->inode && inode_of(link->fd) == link->inode;
}

/* Launchers hand down one end of a socket pair: it has no name, and another process made it. */
static bool is_inherited_pair(int fd)
{
    struct sockaddr_un names[2] = {{0}};
    socklen_t sizes[2] = {sizeof names[0], sizeof names[1]};
    struct ucred maker;
    socklen_t size = sizeof maker;

    return getsockname(fd, (struct sockaddr *)&names[0], &sizes[0]) == 0 &&
           getpeername(fd, (struct sockaddr *)&names[1], &sizes[1]) == 0 &&
           names[0].sun_family == AF_UNIX && sizes[0] == sizeof(sa_family_t) &&
           sizes[1] == sizeof(sa_family_t) &&
           getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &maker, &size) == 0 && maker.pid != getpid();
}

static cf_status adopt_fd(int fd, struct cf_pmi_socket *link)
{
    if (link->inode ? !cf_pmi_socket_is_open(link) : !is_inherited_pair(fd))
        return cf_fail(
            CF_ERROR_UNSUPPORTED,
            "PMI_FD is %d, but that is not an open connection to the launcher: " WHY_CLOSED, fd);
    *link = (struct cf_pmi_socket){fd, inode_of(fd), -1};
    return CF_OK;
}

static bool leads_to(int fd, const struct addrinfo *server)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;

    if (getpeername(fd, (struct sockaddr *)&peer, &size) != 0)
        return false;
    for (; server; server = server->ai_next)
        if (size == server->ai_addrlen && memcmp(&peer, server->ai_addr, size) == 0)
            return true;
    return false;
}

/* Hydra answers a rank on its latest connection only, so if MPI has made one we must share it. */
static void adopt_mpis(const struct addrinfo *server, struct cf_pmi_socket *link)
{
    DIR *fds = opendir("/proc/self/fd");
    uint64_t fd;

    if (!fds)
        return;
    for (const struct dirent *entry = readdir(fds); entry; entry = readdir(fds))
        if (cf_text_to_number(entry->d_name, &fd) && (int)fd != link->made &&
            leads_to((int)fd, server))
            *link = (struct cf_pmi_socket){(int)fd, inode_of((int)fd), link->made};
    closedir(fds);
}

static cf_status dial(const struct addrinfo *server, const char *name, const struct cf_wait *wait,
                      struct cf_pmi_socket *link)
{
    int fd = socket(server->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int error = fd < 0 || connect(fd, server->ai_addr, server->ai_addrlen) != 0 ? errno : 0;
    socklen_t size = sizeof error;

    if (error == EINPROGRESS && cf_wait_poll(wait, &(struct pollfd){fd, POLLOUT, 0}, 1))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (fd >= 0 && error == 0) {
        *link = (struct cf_pmi_socket){fd, inode_of(fd), fd};
        return CF_OK;
    }
    if (fd >= 0)
        close(fd);
    errno = error == EINPROGRESS ? ETIMEDOUT : error;
    return cf_fail_errno("cannot reach the launcher at PMI_PORT=%s (unset it, if it is left from "
                         "another job)",
                         name);
}

static cf_status open_port(const char *name, const struct cf_wait *wait, struct cf_pmi_socket *link)
{
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(name, ':');
    struct addrinfo *server;
    cf_status status = CF_OK;
    char host[256];

    if (cf_process_has_finalized_mpi() || (link->inode && !cf_pmi_socket_is_open(link)))
        return cf_fail(CF_ERROR_UNSUPPORTED, "the connection to the launcher is over: " WHY_CLOSED);
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - name) : 0, name);
    if (!colon || getaddrinfo(host, colon + 1, &hints, &server) != 0)
        return cf_fail(CF_ERROR_ARGUMENT, "PMI_PORT is \"%s\": expected a known host:port", name);
    adopt_mpis(server, link);
    if (!link->inode)
        status = dial(server, name, wait, link);
    freeaddrinfo(server);
    return status;
}

cf_status cf_pmi_socket_open(const struct cf_launch *launch, const struct cf_wait *wait,
                             struct cf_pmi_socket *link)
{
    return launch->pmi_port ? open_port(launch->pmi_port, wait, link)
                            : adopt_fd(launch->pmi_fd, link);
}

/* After a send or recv that moved nothing. */
static cf_status await(int fd, ssize_t result, short event, const struct cf_wait *wait)
{
    if (result == 0 || (errno != EAGAIN && errno != EINTR))
        return cf_fail(CF_ERROR_PEER, "the launcher has closed its PMI connection: " WHY_CLOSED);
    return cf_wait_poll(wait, &(struct pollfd){fd, event, 0}, 1) ? CF_OK : CF_ERROR_TIMEOUT;
}

cf_status cf_pmi_socket_send(const struct cf_pmi_socket *link, const char *line,
                             const struct cf_wait *wait)
{
    cf_status status = CF_OK;

    while (status == CF_OK && *line) {
        ssize_t sent = send(link->fd, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent > 0)
            line += sent;
        else
            status = await(link->fd, sent, POLLOUT, wait);
    }
    return status;
}

/* A byte at a time, to take nothing beyond the line. */
cf_status cf_pmi_socket_receive(const struct cf_pmi_socket *link, const struct cf_wait *wait,
                                char line[CF_PMI_LINE_MAX])
{
    for (size_t length = 0; length < CF_PMI_LINE_MAX;) {
        ssize_t got = recv(link->fd, &line[length], 1, MSG_DONTWAIT);
        cf_status status = got > 0 ? CF_OK : await(link->fd, got, POLLIN, wait);

        if (status != CF_OK)
            return status;
        if (got > 0 && line[length++] == '\n') {
            line[length - 1] = '\0';
            return CF_OK;
        }
    }
    return cf_fail(CF_ERROR_SYSTEM, "the launcher sent a PMI line of more than %d bytes",
                   CF_PMI_LINE_MAX);
}
