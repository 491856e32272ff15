/*
 * Calling a door. A rank cannot know whether the listener is on its node before it has met it, so
 * it keeps trying the Unix socket for as long as TCP has brought no answer.
 */
#include <errno.h>
#include <string.h>

#include "runtime/bootstrap/door.h"
#include "runtime/bootstrap/socket.h"

enum {
    FIRST_PAUSE_MS = 1,
    LONGEST_PAUSE_MS = 128
};

enum phase {
    IDLE,
    CONNECTING,
    CONNECTED,
    GREETED
};

struct attempt {
    struct cf_call *call;
    enum phase phase;
    bool local; /* the Unix socket is there */
    int cause;
};

static void hang_up(struct attempt *attempt, int cause)
{
    cf_fd_close(&attempt->call->reply.socket);
    attempt->call->reply.size = 0;
    attempt->phase = IDLE;
    attempt->cause = cause;
}

static void try_unix(struct attempt *attempt)
{
    int socket = cf_unix_connect(attempt->call->name, attempt->call->node);

    attempt->local = socket >= 0 || errno != ECONNREFUSED;
    if (attempt->local)
        hang_up(attempt, socket >= 0 || errno == EAGAIN ? ETIME : errno);
    if (socket >= 0) {
        attempt->call->reply.socket = socket;
        attempt->phase = CONNECTED;
    }
}

static void try_tcp(struct attempt *attempt)
{
    struct cf_call *call = attempt->call;

    call->reply.socket = cf_tcp_connect(&call->address);
    if (call->reply.socket < 0)
        hang_up(attempt, errno);
    else
        attempt->phase = CONNECTING;
}

/* Rank 0 listens on its Unix socket first, so one more try after TCP has connected is decisive. */
static void advance(struct attempt *attempt)
{
    struct cf_call *call = attempt->call;

    if (call->try_unix && (attempt->phase == IDLE || !attempt->local))
        try_unix(attempt);
    if (attempt->phase == IDLE && !attempt->local && call->address.version)
        try_tcp(attempt);
    if (attempt->phase != CONNECTED)
        return;
    attempt->phase = GREETED;
    attempt->cause = ETIME;
    if (!cf_greeting_send(&call->manners, call->reply.socket))
        hang_up(attempt, ECONNRESET);
}

/* cf_wait_poll, but for no longer than `ms`. A socket of -1 just pauses. */
static bool poll_briefly(struct cf_wait wait, int socket, short events, int ms)
{
    struct pollfd fd = {socket, events, 0};

    if (!wait.patience->progress)
        return poll(&fd, 1, ms) > 0;
    cf_wait_shorten(&wait, (uint64_t)ms * (CF_SECOND / 1000));
    return cf_wait_poll(&wait, &fd, 1);
}

/* Returns whether the call has been answered. */
static bool await(struct attempt *attempt, const struct cf_wait *wait, int ms)
{
    struct cf_call *call = attempt->call;
    bool connecting = attempt->phase == CONNECTING;
    int cause;

    if (!poll_briefly(*wait, call->reply.socket, connecting ? POLLOUT : POLLIN, ms))
        return false;
    cause = connecting ? cf_tcp_outcome(call->reply.socket)
                       : cf_greeting_receive(&call->manners, &call->reply);
    if (cause == 0 && connecting) {
        attempt->phase = CONNECTED;
    } else if (cause != 0 && cause != EAGAIN) {
        hang_up(attempt, cause);
        poll_briefly(*wait, -1, 0, ms);
    }
    return cause == 0 && !connecting;
}

static bool is_final(const struct attempt *attempt, const struct cf_wait *wait)
{
    int cause = attempt->cause;
    bool no_route = cause == ENETUNREACH || cause == EHOSTUNREACH || cause == ENETDOWN ||
                    cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT || cause == EINVAL ||
                    cause == EACCES || cause == EPERM;

    if (attempt->phase == CONNECTED || attempt->phase == GREETED)
        return false;
    if (attempt->local)
        return cause != ETIME && cause != ECONNRESET;
    if (attempt->call->listening && (cause == ECONNREFUSED || cause == EPROTO || cause == EMFILE))
        return true;
    return (no_route || attempt->call->misplaced) &&
           wait->limit - cf_wait_left(wait) >= attempt->call->no_route_ns;
}

int cf_call_make(struct cf_call *call, const struct cf_wait *wait)
{
    struct attempt attempt = {.call = call, .cause = ETIMEDOUT};
    int ms = FIRST_PAUSE_MS;

    call->reply = (struct cf_arrival){.socket = -1};
    do {
        advance(&attempt);
        if (await(&attempt, wait, ms))
            return 0;
        ms = ms < LONGEST_PAUSE_MS ? 2 * ms : ms;
    } while (cf_wait_left(wait) > 0 && !is_final(&attempt, wait));
    cf_fd_close(&call->reply.socket);
    return attempt.local && attempt.cause == EACCES ? EUSERS : attempt.cause;
}

const char *cf_call_explain(int cause)
{
    switch (cause) {
    case ETIMEDOUT:
        return "nothing comes back, as when a firewall drops packets";
    case ETIME:
        return "the connection is accepted, but not answered";
    case ECONNRESET:
    case EPROTO:
        return "what listens there is not of this job";
    case EUSERS:
        return "its socket belongs to another user, and all ranks of a node must run as one";
    case EMFILE:
        return "too many open files: raise ulimit -n";
    default:
        return strerror(cause);
    }
}
