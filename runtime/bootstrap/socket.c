#include "runtime/bootstrap/socket.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "runtime/fork.h"

enum {
    STREAM = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
    BACKLOG = INT_MAX, /* the kernel cuts it to its own limit */
    RESERVE_MS = 1000,
    FDS_FOR_INIT = 16, /* what init opens besides those that are asked for */
    FDS_TO_SPARE = 512
};

void cf_fd_close(int *fd)
{
    int cause = errno;

    if (*fd >= 0)
        cf_fork_close(*fd);
    *fd = -1;
    errno = cause;
}

static size_t count_open(size_t if_unknown)
{
    DIR *folder = opendir("/proc/self/fd");
    size_t count = 0;

    if (!folder)
        return errno == EMFILE ? if_unknown : 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

cf_status cf_fd_make_room(size_t count)
{
    /* Or one thread could lower what another has just raised. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    size_t needed;

    pthread_mutex_lock(&lock);
    getrlimit(RLIMIT_NOFILE, &limit);
    needed = count_open(limit.rlim_cur) + count + FDS_FOR_INIT;
    if (needed + FDS_TO_SPARE > limit.rlim_cur) {
        struct rlimit raised = limit;

        raised.rlim_cur =
            needed + FDS_TO_SPARE < limit.rlim_max ? needed + FDS_TO_SPARE : limit.rlim_max;
        if (setrlimit(RLIMIT_NOFILE, &raised) == 0)
            limit = raised;
    }
    pthread_mutex_unlock(&lock);
    if (needed > limit.rlim_cur)
        return cf_fail(
            CF_ERROR_SYSTEM,
            "%zu open files are needed and the limit is %ju: raise it with ulimit -n %zu", needed,
            (uintmax_t)limit.rlim_cur, needed + FDS_TO_SPARE);
    return CF_OK;
}

/* Ranks that are threads of one process use up descriptors together. */
static int open_stream(int family)
{
    int fd = socket(family, STREAM, 0);

    if (fd < 0 && errno == EMFILE) {
        char cause[CF_MESSAGE_MAX];

        cf_error_copy(cause, sizeof cause);
        cf_fd_make_room(1);
        cf_error_set("%s", cause);
        fd = socket(family, STREAM, 0);
    }
    return fd;
}

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

static socklen_t unix_address(uint64_t name, uint64_t node, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 +
           (socklen_t)snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                               "collforge-%016" PRIx64 "-%016" PRIx64, name, node);
}

static int keep_if_ours(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid()) {
        errno = EACCES;
        cf_fd_close(&fd);
    }
    return fd;
}

int cf_unix_listen(uint64_t name, uint64_t node)
{
    struct sockaddr_un address;
    socklen_t length = unix_address(name, node, &address);
    int fd = open_stream(AF_UNIX);

    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, BACKLOG) != 0))
        cf_fd_close(&fd);
    return fd;
}

int cf_unix_connect(uint64_t name, uint64_t node)
{
    struct sockaddr_un address;
    socklen_t length = unix_address(name, node, &address);
    int fd = open_stream(AF_UNIX);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, length) != 0)
        cf_fd_close(&fd);
    return fd < 0 ? -1 : keep_if_ours(fd);
}

int cf_tcp_bind(const struct cf_address *address)
{
    union cf_sockaddr raw;
    socklen_t length = cf_address_to(address, &raw);
    int fd = open_stream(raw.any.sa_family);

    if (fd < 0)
        return -1;
    if (address->version == 6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    /* Not when the kernel chooses, or it might choose a port that is reserved. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, address->port != 0);
    if (bind(fd, &raw.any, length) != 0)
        cf_fd_close(&fd);
    return fd;
}

int cf_tcp_listen(struct cf_address *address)
{
    int fd = cf_tcp_bind(address);

    if (fd < 0 || listen(fd, BACKLOG) != 0) {
        cf_fd_close(&fd);
        return -1;
    }
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    address->port = cf_address_of(fd).port;
    return fd;
}

int cf_tcp_connect(const struct cf_address *address)
{
    union cf_sockaddr raw;
    socklen_t length = cf_address_to(address, &raw);
    int fd = open_stream(raw.any.sa_family);

    if (fd < 0)
        return -1;
    /* If this end is given the very port that rank 0 is about to bind, that must still work. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (connect(fd, &raw.any, length) != 0 && errno != EINPROGRESS)
        cf_fd_close(&fd);
    return fd;
}

int cf_tcp_outcome(int socket)
{
    struct cf_address near = cf_address_of(socket);
    struct cf_address far;
    union cf_sockaddr raw = {.v6 = {0}};
    socklen_t length = sizeof raw;
    int cause = 0;

    if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) != 0)
        return errno;
    if (cause)
        return cause;
    if (getpeername(socket, &raw.any, &length) != 0)
        return ECONNRESET;
    far = cf_address_from(&raw.any);
    if (near.port != far.port || !cf_address_equal(&near, &far))
        return 0;
    /* Nobody listens, and the socket has connected to itself. Closing it must free the port. */
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    return ECONNREFUSED;
}

bool cf_tcp_reserve_port(struct cf_address *address)
{
    int listener = cf_tcp_listen(address);
    int caller;
    int accepted = -1;

    if (listener < 0)
        return false;
    caller = cf_tcp_connect(address);
    if (caller >= 0 && poll(&(struct pollfd){listener, POLLIN, 0}, 1, RESERVE_MS) > 0)
        accepted = cf_socket_accept(listener);
    /* The end that closes first stays in TIME_WAIT, and holds the port. */
    cf_fd_close(&accepted);
    cf_fd_close(&caller);
    cf_fd_close(&listener);
    return true;
}

int cf_socket_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return -1;
    if (!cf_address_of(fd).version)
        return keep_if_ours(fd);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}
