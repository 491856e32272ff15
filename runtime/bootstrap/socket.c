#include "runtime/bootstrap/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

void cf_fd_close(int *fd)
{
    int cause = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

static int open_socket(const struct cf_id *id, struct sockaddr_un *address, socklen_t *length)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    *length = (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 +
              (socklen_t)snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                                  "collforge-%016" PRIx64 "%016" PRIx64, id->name[0], id->name[1]);
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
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

int cf_socket_listen(const struct cf_id *id)
{
    struct sockaddr_un address;
    socklen_t length;
    int fd = open_socket(id, &address, &length);

    if (fd >= 0 &&
        (bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, SOMAXCONN) != 0))
        cf_fd_close(&fd);
    return fd;
}

int cf_socket_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    return fd < 0 ? -1 : keep_if_ours(fd);
}

int cf_socket_connect(const struct cf_id *id, const struct cf_wait *wait)
{
    do {
        struct sockaddr_un address;
        socklen_t length;
        int fd = open_socket(id, &address, &length);

        if (fd < 0)
            return -1;
        if (connect(fd, (struct sockaddr *)&address, length) == 0)
            return keep_if_ours(fd);
        cf_fd_close(&fd);
        if (errno != ECONNREFUSED && errno != EAGAIN && errno != EINTR)
            return -1;
    } while (cf_wait_pause(wait));
    errno = ETIMEDOUT;
    return -1;
}

bool cf_socket_send(int socket, const void *packet, size_t size, int fd, const struct cf_wait *wait)
{
    struct iovec data = {(void *)packet, size};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    union control control = {.space = {0}};

    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    while (sendmsg(socket, &message, MSG_NOSIGNAL) < 0) {
        /* ETOOMANYREFS: too many descriptors are in flight, until the peers have read theirs. */
        if (errno != EAGAIN && errno != EINTR && errno != ETOOMANYREFS)
            return false;
        if (!cf_wait_pause(wait))
            return false;
    }
    return true;
}

size_t cf_socket_receive(int socket, void *packet, size_t capacity, int *fd)
{
    struct iovec data = {packet, capacity};
    union control control = {.space = {0}};
    struct msghdr message = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(sizeof *fd),
    };
    ssize_t size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

    /* A peer that closed with our packet unread leaves this error in front of its last words. */
    if (size < 0 && errno == ECONNRESET)
        size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    *fd = -1;
    if (size >= 0 && message.msg_controllen > 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, control.space + CMSG_LEN(0), sizeof *fd);
    if (size > 0 && !(message.msg_flags & MSG_TRUNC))
        return (size_t)size;
    cf_fd_close(fd);
    return 0;
}
