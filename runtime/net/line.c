#include "runtime/net/line.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/bootstrap/socket.h"
#include "runtime/fork.h"
#include "runtime/net/stream.h"

/*
 * A full backlog drops packets. The kernel would resend ever more rarely, and so be slow to learn
 * of the peer's end, and at last give up on a peer that is only late.
 */
#define REDIAL_NS (CF_SECOND / 2)
#define PAUSE_NS (CF_SECOND / 20)

/* A door may push a caller out. Only a stranger, or a peer that has given up, does so every time.
 */
#define MOST_REBUFFS 10

static void enter_phase(struct cf_line *line, enum cf_call_phase phase)
{
    static const struct cf_patience pause = {.timeout_ns = PAUSE_NS};
    static const struct cf_patience redial = {.timeout_ns = REDIAL_NS};

    line->phase = phase;
    line->phase_wait = cf_wait_begin(phase == CF_CALL_PAUSED ? &pause : &redial);
}

/* With a reset, or the kernel could still deliver the greeting, after that of the next call. */
static void end_call(struct cf_line *line)
{
    if (line->reply.socket >= 0)
        setsockopt(line->reply.socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    cf_fd_close(&line->reply.socket);
    line->reply.size = 0;
    line->phase = CF_CALL_NONE;
}

static cf_status fail_call(const struct cf_line *line, int cause)
{
    struct cf_address_text where = cf_address_text(&line->address);

    if (cause == ECONNREFUSED)
        return cf_fail(CF_ERROR_PEER, "it has died, left or failed, or a firewall rejects %s",
                       where.text);
    if (cause == ECONNRESET || cause == EPROTO)
        return cf_fail(CF_ERROR_PEER, "it has failed, or what listens at %s is not of this job",
                       where.text);
    return cf_fail(CF_ERROR_SYSTEM, "cannot reach %s: %s%s", where.text, cf_call_explain(cause),
                   cause == ENETUNREACH || cause == EHOSTUNREACH
                       ? "; set COLLFORGE_IFNAME to an interface that all nodes share"
                       : "");
}

static cf_status call_again(struct cf_line *line, int cause)
{
    end_call(line);
    if (cause == ETIMEDOUT)
        return CF_OK;
    if ((cause != ECONNRESET && cause != EPIPE) || ++line->rebuffs == MOST_REBUFFS)
        return fail_call(line, cause == EPIPE ? ECONNRESET : cause);
    enter_phase(line, CF_CALL_PAUSED);
    return CF_OK;
}

static cf_status dial(struct cf_line *line)
{
    line->reply.socket = cf_tcp_connect(&line->address);
    if (line->reply.socket < 0)
        return call_again(line, errno);
    cf_fork_withhold(line->reply.socket);
    enter_phase(line, CF_CALL_RINGING);
    return CF_OK;
}

static bool has_event(int socket, short event)
{
    return poll(&(struct pollfd){socket, event, 0}, 1, 0) > 0;
}

static cf_status greet(struct cf_line *line)
{
    int cause;

    if (!has_event(line->reply.socket, POLLOUT))
        return cf_wait_left(&line->phase_wait) ? CF_OK : call_again(line, ETIMEDOUT);
    cause = cf_tcp_outcome(line->reply.socket);
    if (cause == 0 && !cf_greeting_send(&line->terms->manners, line->reply.socket))
        cause = ECONNRESET;
    if (cause != 0)
        return call_again(line, cause);
    enter_phase(line, CF_CALL_GREETED);
    return CF_OK;
}

/* Nothing follows the answer to a watch but its end. */
static int hear_answer(struct cf_line *line)
{
    int cause;

    if (line->reply.size == sizeof line->reply.greeting)
        return has_event(line->reply.socket, POLLIN) ? ECONNRESET : EAGAIN;
    cause = cf_greeting_receive(&line->terms->manners, &line->reply);
    return cause == 0 && line->reply.greeting.rank != line->peer ? EPROTO : cause;
}

static void take_as_line(struct cf_line *line, int socket)
{
    line->socket = socket;
    line->has_sent_card = false;
    end_call(line);
}

static cf_status await_answer(struct cf_line *line)
{
    int socket = line->reply.socket;
    int cause = hear_answer(line);

    if (cause != 0 && cause != EAGAIN)
        return call_again(line, cause);
    if (cause == 0 && line->terms->rank > line->peer) {
        line->reply.socket = -1;
        take_as_line(line, socket);
    } else if (line->phase == CF_CALL_GREETED && cf_wait_left(&line->phase_wait) == 0) {
        if (cf_stream_has_unacknowledged(socket))
            return call_again(line, ETIMEDOUT);
        line->phase = CF_CALL_HELD;
    }
    return CF_OK;
}

static cf_status step_call(struct cf_line *line)
{
    cf_status status = CF_OK;

    if (line->phase == CF_CALL_NONE ||
        (line->phase == CF_CALL_PAUSED && cf_wait_left(&line->phase_wait) == 0))
        status = dial(line);
    if (status == CF_OK && line->phase == CF_CALL_RINGING)
        status = greet(line);
    if (status == CF_OK && line->phase >= CF_CALL_GREETED)
        status = await_answer(line);
    return status;
}

/* Before the peer's card, it may only have given this call up for another. */
static cf_status note_end(struct cf_line *line)
{
    cf_fd_close(&line->socket);
    if (line->heard == 0)
        return call_again(line, ECONNRESET);
    return cf_fail(CF_ERROR_PEER, "it has died, left or failed while connecting");
}

/* A connection this new has room. If it has ended, the next read tells. */
static void say(const struct cf_line *line, const void *bytes, size_t size)
{
    if (send(line->socket, bytes, size, MSG_NOSIGNAL) != (ssize_t)size)
        shutdown(line->socket, SHUT_RDWR);
}

static cf_status swap_cards(struct cf_line *line)
{
    const struct cf_on_demand *transport = line->terms->transport->on_demand;
    bool had_card = line->heard == CF_CARD_BYTES;
    ssize_t got;

    if (!line->has_sent_card)
        say(line, line->own_card, sizeof line->own_card);
    line->has_sent_card = true;
    got = recv(line->socket, line->peers_card + line->heard, sizeof line->peers_card - line->heard,
               0);
    if (got <= 0)
        return got < 0 && cf_stream_is_busy() ? CF_OK : note_end(line);
    line->heard += (size_t)got;
    if (!had_card && line->heard >= CF_CARD_BYTES) {
        cf_status status =
            transport->connect
                ? transport->connect(&line->network, line->terms->rank, line->peers_card)
                : CF_OK;

        if (status != CF_OK)
            return status;
        say(line, "", 1);
    }
    if (line->heard == sizeof line->peers_card) {
        transport->adopt(&line->network, line->socket);
        line->socket = -1;
        line->state = CF_LINE_UP;
        cf_fd_close(&line->peers_watch);
    }
    return CF_OK;
}

cf_status cf_line_step(struct cf_line *line)
{
    cf_status status = line->socket < 0 ? step_call(line) : CF_OK;

    return status == CF_OK && line->socket >= 0 ? swap_cards(line) : status;
}

struct pollfd cf_line_interest(const struct cf_line *line, uint64_t *ns)
{
    if (line->socket >= 0)
        return (struct pollfd){line->socket, line->has_sent_card ? POLLIN : POLLOUT, 0};
    if (line->phase != CF_CALL_HELD)
        *ns = line->phase == CF_CALL_NONE ? 0 : cf_smaller(*ns, cf_wait_left(&line->phase_wait));
    return (struct pollfd){line->reply.socket, line->phase == CF_CALL_RINGING ? POLLOUT : POLLIN,
                           0};
}

void cf_line_admit(struct cf_line *line, int socket)
{
    bool is_open = line->state == CF_LINE_UNWANTED || line->state == CF_LINE_CONNECTING;

    if (is_open && line->peer < line->terms->rank) {
        cf_fd_close(&line->peers_watch);
        line->peers_watch = socket;
        return;
    }
    if (line->socket >= 0 && line->heard == 0 && has_event(line->socket, POLLRDHUP))
        cf_fd_close(&line->socket);
    if (is_open && line->socket < 0)
        take_as_line(line, socket);
    else
        cf_fd_close(&socket);
}

cf_status cf_line_begin(struct cf_line *line, const struct cf_address *address)
{
    const struct cf_line_terms *terms = line->terms;
    struct cf_network_plan plan = {&line->peer, 1, .slot_bytes = terms->slot_bytes};
    cf_status status = cf_network_lay_out(&line->network, &plan);

    line->state = CF_LINE_CONNECTING;
    line->address = *address;
    if (status != CF_OK)
        return status;
    line->network.transport = terms->transport;
    return terms->transport->on_demand->prepare(&line->network, terms->shared, line->own_card);
}

struct cf_line *cf_line_create(const struct cf_line_terms *terms, int peer)
{
    struct cf_line *line = calloc(1, sizeof *line);

    if (line) {
        line->terms = terms;
        line->peer = peer;
        line->socket = line->peers_watch = line->reply.socket = -1;
    }
    return line;
}

static void let_go(struct cf_line *line)
{
    end_call(line);
    cf_fd_close(&line->peers_watch);
    cf_fd_close(&line->socket);
    if (line->network.state)
        line->terms->transport->on_demand->drop(&line->network);
    line->network.transport = NULL;
    cf_network_close(&line->network);
}

void cf_line_lose(struct cf_line *line, const char *why)
{
    line->lost = strdup(why);
    line->state = CF_LINE_LOST;
    let_go(line);
}

void cf_line_destroy(struct cf_line *line)
{
    let_go(line);
    free(line->lost);
    free(line);
}
