#include "runtime/net/stream.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>

#include "runtime/fork.h"

#define DISCARD_READS 4096

bool cf_stream_await(struct pollfd *fds, int count, uint64_t ns)
{
    struct timespec limit = {(time_t)(ns / CF_SECOND), (long)(ns % CF_SECOND)};

    return ppoll(fds, (nfds_t)count, &limit, NULL) > 0;
}

bool cf_stream_discard(int socket)
{
    char scrap[16384];

    for (int i = 0; i < DISCARD_READS; i++) {
        ssize_t got = recv(socket, scrap, sizeof scrap, 0);

        if (got <= 0)
            return got < 0 && cf_stream_is_busy();
    }
    return true;
}

bool cf_stream_has_unacknowledged(int socket)
{
    int bytes = 0;

    return ioctl(socket, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

void cf_stream_close(int socket, const struct cf_wait *wait)
{
    while (cf_stream_discard(socket) && cf_stream_has_unacknowledged(socket) && cf_wait_pause(wait))
        ;
    cf_fork_close(socket);
}
