/* A step, as every rank sees it. */
#include "runtime/bootstrap/bootstrap.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/bootstrap/hub.h"
#include "runtime/bootstrap/socket.h"

/* The hub gives up when the first rank would; this is the time its word gets to arrive. */
#define GRACE_NS (2 * CF_SECOND)

static const char *host_of(const struct cf_bootstrap *bootstrap, int rank)
{
    if (bootstrap->job_ranks || rank == bootstrap->rank)
        return bootstrap->identity.host;
    if (bootstrap->hub)
        return bootstrap->hub->seats[rank].host;
    return rank == 0 ? bootstrap->hub_host : "";
}

void cf_bootstrap_name(const struct cf_bootstrap *bootstrap, int rank, char *message)
{
    const char *host = host_of(bootstrap, rank);

    cf_text_append(message, CF_MESSAGE_MAX, "rank %d",
                   bootstrap->job_ranks ? bootstrap->job_ranks[rank] : rank);
    if (*host)
        cf_text_append(message, CF_MESSAGE_MAX, " (%s)", host);
}

cf_status cf_link_fail(const struct cf_bootstrap *bootstrap, int rank, enum cf_traffic flow)
{
    char name[CF_MESSAGE_MAX] = "";

    cf_bootstrap_name(bootstrap, flow == CF_TRAFFIC_NO_ROOM ? bootstrap->rank : rank, name);
    switch (flow) {
    case CF_TRAFFIC_CLOSED:
        return cf_fail(CF_ERROR_PEER, "%s has exited or left the communicator", name);
    case CF_TRAFFIC_INVALID:
        return cf_fail(CF_ERROR_MISMATCH, "%s sent a message that makes no sense here", name);
    case CF_TRAFFIC_NO_ROOM:
        return cf_fail(CF_ERROR_SYSTEM, "%s is out of memory or open files: see ulimit -n", name);
    default:
        return cf_fail(CF_ERROR_TIMEOUT,
                       "waited %.1f s for %s: every rank must make this call; if it is only slow, "
                       "raise COLLFORGE_TIMEOUT",
                       cf_seconds(bootstrap->patience->timeout_ns), name);
    }
}

static size_t count_wanted(const struct cf_bootstrap *bootstrap, const struct cf_exchange *exchange)
{
    return (size_t)(exchange->from ? exchange->from_count : bootstrap->ranks);
}

static cf_status check_exchange(const struct cf_bootstrap *bootstrap,
                                const struct cf_exchange *exchange)
{
    size_t wanted = count_wanted(bootstrap, exchange);
    bool valid = exchange->size <= CF_EXCHANGE_MAX && wanted <= (size_t)bootstrap->ranks &&
                 (!exchange->fd || bootstrap->job_ranks);

    for (size_t i = 0; valid && exchange->from && i < wanted; i++)
        valid = exchange->from[i] >= 0 && exchange->from[i] < bootstrap->ranks;
    if (!valid)
        return cf_fail(CF_ERROR_ARGUMENT, "a bootstrap step asks for what it cannot carry");
    if (!exchange->fd || bootstrap->ranks == 1)
        return CF_OK;
    return cf_fd_make_room(wanted + (bootstrap->hub ? (size_t)bootstrap->ranks : 0));
}

/* The request owns its body and its descriptor. */
static cf_status pack(const struct cf_exchange *exchange, struct cf_frame *request)
{
    size_t list = exchange->from ? (size_t)exchange->from_count * sizeof(int) : 0;

    request->header = (struct cf_header){
        .size = exchange->size + list,
        .flags =
            (exchange->from ? 0 : CF_FRAME_WANTS_ALL) | (exchange->fds ? CF_FRAME_WANTS_FDS : 0),
        .data_size = exchange->size,
    };
    request->body = malloc(request->header.size + 1);
    if (!request->body)
        return cf_fail_memory();
    if (exchange->size > 0)
        memcpy(request->body, exchange->mine, exchange->size);
    if (list > 0)
        memcpy(request->body + exchange->size, exchange->from, list);
    if (!exchange->fd || *exchange->fd < 0)
        return CF_OK;
    request->fd = fcntl(*exchange->fd, F_DUPFD_CLOEXEC, 0);
    return request->fd >= 0 ? CF_OK : cf_fail_errno("cannot pass on a descriptor");
}

static cf_status make_request(const struct cf_bootstrap *bootstrap, cf_status own,
                              const struct cf_exchange *exchange, struct cf_frame *request)
{
    if (own == CF_OK)
        own = check_exchange(bootstrap, exchange);
    if (own == CF_OK)
        own = pack(exchange, request);
    if (own == CF_OK)
        return CF_OK;
    cf_frame_free(request);
    request->body = strdup(cf_last_error());
    if (!request->body)
        return cf_fail_memory();
    request->header = (struct cf_header){.size = strlen(request->body), .status = (int32_t)own};
    return CF_OK;
}

/* Even if this fails, the hub may have left word of why it went. */
static void send_request(int link, struct cf_frame *request, const struct cf_wait *wait)
{
    enum cf_traffic flow;

    request->header.patience_ns = cf_wait_left(wait);
    do
        flow = cf_frame_send(link, request);
    while ((flow == CF_TRAFFIC_WAITING || flow == CF_TRAFFIC_CROWDED) && cf_wait_pause(wait));
}

static cf_status receive(struct cf_bootstrap *bootstrap, size_t size, const struct cf_wait *wait,
                         struct cf_frame *frame)
{
    enum cf_traffic flow;

    do
        flow = cf_frame_receive(bootstrap->link, size, frame);
    while (flow == CF_TRAFFIC_WAITING &&
           cf_wait_poll(wait, &(struct pollfd){bootstrap->link, POLLIN, 0}, 1));
    if (flow == CF_TRAFFIC_DONE && frame->header.status == CF_OK && frame->header.size != size)
        flow = CF_TRAFFIC_INVALID;
    bootstrap->lost = flow != CF_TRAFFIC_DONE || frame->header.flags & CF_FRAME_LOST;
    if (flow != CF_TRAFFIC_DONE)
        return cf_link_fail(bootstrap, 0, flow);
    if (frame->header.status != CF_OK)
        return cf_fail((cf_status)frame->header.status, "%s", frame->body);
    return CF_OK;
}

static cf_status ask_hub(struct cf_bootstrap *bootstrap, struct cf_wait wait,
                         struct cf_frame *request, const struct cf_exchange *exchange)
{
    size_t wanted = count_wanted(bootstrap, exchange);
    size_t size = request->header.data_size * wanted;
    struct cf_frame reply = CF_FRAME_EMPTY;
    cf_status status;

    send_request(bootstrap->link, request, &wait);
    cf_frame_free(request);
    cf_wait_extend(&wait, GRACE_NS);
    status = receive(bootstrap, size, &wait, &reply);
    if (status == CF_OK && size > 0)
        memcpy(exchange->all, reply.body, size);
    cf_frame_free(&reply);
    for (size_t i = 0; status == CF_OK && exchange->fds && i < wanted; i++) {
        status = receive(bootstrap, 0, &wait, &reply);
        exchange->fds[i] = reply.fd;
        reply.fd = -1;
        cf_frame_free(&reply);
    }
    return status;
}

static cf_status be_hub(struct cf_bootstrap *bootstrap, struct cf_reception *reception,
                        cf_status (*check)(const struct cf_bootstrap *), struct cf_wait wait,
                        const struct cf_exchange *exchange)
{
    cf_status status = cf_hub_collect(bootstrap, reception, wait);

    bootstrap->lost = status != CF_OK;
    if (status != CF_OK)
        return status;
    status = cf_hub_judge(bootstrap);
    if (status == CF_OK && check)
        status = check(bootstrap);
    return cf_hub_reply(bootstrap, status, exchange);
}

cf_status cf_step_run(struct cf_bootstrap *bootstrap, struct cf_reception *reception,
                      cf_status (*check)(const struct cf_bootstrap *), struct cf_wait wait,
                      cf_status own, const struct cf_exchange *exchange)
{
    struct cf_frame request = CF_FRAME_EMPTY;
    cf_status status = make_request(bootstrap, own, exchange, &request);

    if (status != CF_OK) {
        bootstrap->lost = true;
    } else if (bootstrap->hub) {
        bootstrap->hub->seats[0].request = request;
        status = be_hub(bootstrap, reception, check, wait, exchange);
    } else {
        status = ask_hub(bootstrap, wait, &request, exchange);
    }
    return status;
}

void cf_bootstrap_close(struct cf_bootstrap *bootstrap)
{
    cf_hub_close(bootstrap);
    if (bootstrap->linked)
        cf_fd_close(&bootstrap->link);
    bootstrap->linked = false;
}

cf_status cf_bootstrap_exchange(struct cf_bootstrap *bootstrap, cf_status own,
                                const struct cf_exchange *exchange)
{
    size_t fds = exchange->fds ? count_wanted(bootstrap, exchange) : 0;
    cf_status status;

    for (size_t i = 0; i < fds; i++)
        exchange->fds[i] = -1;
    if (bootstrap->lost || (!bootstrap->hub && !bootstrap->linked))
        return own != CF_OK
                   ? own
                   : cf_fail(CF_ERROR_PEER, "a rank went missing earlier: make a new communicator");
    status = cf_step_run(bootstrap, NULL, NULL, cf_wait_begin(bootstrap->patience), own, exchange);
    for (size_t i = 0; i < fds && status != CF_OK; i++)
        cf_fd_close(&exchange->fds[i]);
    /* So that the others do not wait for this rank. */
    if (bootstrap->lost)
        cf_bootstrap_close(bootstrap);
    return status;
}

cf_status cf_bootstrap_agree(struct cf_bootstrap *bootstrap, cf_status own)
{
    return cf_bootstrap_exchange(bootstrap, own, &(struct cf_exchange){0});
}
