/* What the TCP transport and the sentry both do with their non-blocking sockets. */
#ifndef CF_RUNTIME_NET_STREAM_H
#define CF_RUNTIME_NET_STREAM_H

#include <errno.h>

#include "runtime/wait.h"

/* After a send or receive that failed: true if it is worth trying again. */
static inline bool cf_stream_is_busy(void)
{
    return errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM;
}

/* Like poll, for at most `ns`. True if there are events. */
bool cf_stream_await(struct pollfd *fds, int count, uint64_t ns);

/* Throws away what has arrived, up to a limit. False once the connection has ended. */
bool cf_stream_discard(int socket);

/* Whether the peer's kernel still lacks some of what was sent. */
bool cf_stream_has_unacknowledged(int socket);

/*
 * Closes the socket once the peer's kernel has all that was sent, or time is up. A plain close
 * would reset a connection with unread input, and so drop what is still on its way out.
 */
void cf_stream_close(int socket, const struct cf_wait *wait);

#endif
