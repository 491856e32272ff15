/* The hub answers the ranks, all at once, so that a slow one holds up no other. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/bootstrap/hub.h"
#include "runtime/bootstrap/socket.h"

cf_status cf_hub_judge(const struct cf_bootstrap *bootstrap)
{
    const struct cf_seat *seats = bootstrap->hub->seats;
    char name[CF_MESSAGE_MAX] = "";

    for (int rank = 0; rank < bootstrap->ranks; rank++) {
        const struct cf_frame *request = &seats[rank].request;

        if (request->header.status == CF_OK)
            continue;
        /* It has been through an earlier step, as on its node, or says itself whom it is about. */
        if (strncmp(request->body, "rank ", strlen("rank ")) == 0)
            return cf_fail((cf_status)request->header.status, "%s", request->body);
        cf_bootstrap_name(bootstrap, rank, name);
        return cf_fail((cf_status)request->header.status, "%s: %s", name, request->body);
    }
    for (int rank = 1; rank < bootstrap->ranks; rank++) {
        if (seats[rank].request.header.data_size == seats[0].request.header.data_size)
            continue;
        cf_bootstrap_name(bootstrap, rank, name);
        cf_text_append(name, sizeof name, " is out of step with ");
        cf_bootstrap_name(bootstrap, 0, name);
        return cf_fail(CF_ERROR_MISMATCH, "%s", name);
    }
    return CF_OK;
}

cf_status cf_hub_fail_memory(const struct cf_bootstrap *bootstrap)
{
    char name[CF_MESSAGE_MAX] = "";
    cf_status status = cf_fail_memory();

    cf_bootstrap_name(bootstrap, 0, name);
    return cf_fail(status, "%s: %s", name, cf_last_error());
}

static void select_data(const struct cf_bootstrap *bootstrap, const struct cf_frame *request,
                        char *data)
{
    size_t size = request->header.data_size;

    for (size_t i = 0; size > 0 && i < cf_request_count(request, bootstrap->ranks); i++)
        memcpy(data + i * size, bootstrap->hub->seats[cf_request_rank(request, i)].request.body,
               size);
}

/* Those that want all ranks share the first one's selection. */
static cf_status prepare_replies(const struct cf_bootstrap *bootstrap)
{
    char *all = NULL;

    for (int rank = 1; rank < bootstrap->ranks; rank++) {
        struct cf_seat *seat = &bootstrap->hub->seats[rank];
        const struct cf_frame *request = &seat->request;
        size_t size = request->header.data_size * cf_request_count(request, bootstrap->ranks);
        bool wants_all = request->header.flags & CF_FRAME_WANTS_ALL;

        seat->reply = (struct cf_frame){.header.size = size, .body = all, .fd = -1};
        if (size == 0 || (wants_all && all))
            continue;
        seat->selection = malloc(size);
        if (!seat->selection)
            return cf_hub_fail_memory(bootstrap);
        select_data(bootstrap, request, seat->selection);
        seat->reply.body = seat->selection;
        all = wants_all ? seat->selection : all;
    }
    return CF_OK;
}

/* The descriptor that `rank` gets at that place in its list. */
static int fd_for(const struct cf_hub *hub, int rank, size_t index)
{
    int from = cf_request_rank(&hub->seats[rank].request, index);

    return from == rank ? -1 : hub->seats[from].request.fd;
}

static cf_status take_own(const struct cf_bootstrap *bootstrap, const struct cf_exchange *exchange)
{
    const struct cf_frame *request = &bootstrap->hub->seats[0].request;

    select_data(bootstrap, request, exchange->all);
    for (size_t i = 0; exchange->fds && i < cf_request_count(request, bootstrap->ranks); i++) {
        int fd = fd_for(bootstrap->hub, 0, i);

        exchange->fds[i] = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
        if (fd >= 0 && exchange->fds[i] < 0)
            return cf_link_fail(bootstrap, 0, CF_TRAFFIC_NO_ROOM);
    }
    return CF_OK;
}

static enum cf_traffic send_more(const struct cf_bootstrap *bootstrap, int rank, cf_status verdict)
{
    struct cf_seat *seat = &bootstrap->hub->seats[rank];
    bool with_fds = verdict == CF_OK && seat->request.header.flags & CF_FRAME_WANTS_FDS;
    size_t fds = with_fds ? cf_request_count(&seat->request, bootstrap->ranks) : 0;
    enum cf_traffic flow = cf_frame_send(seat->socket, &seat->reply);

    while (flow == CF_TRAFFIC_DONE && seat->fds_sent < fds) {
        seat->reply = (struct cf_frame){.fd = fd_for(bootstrap->hub, rank, seat->fds_sent++)};
        flow = cf_frame_send(seat->socket, &seat->reply);
    }
    return flow;
}

/* A rank that has gone since it spoke, or does not read in time, is noticed in the next step. */
static void send_replies(const struct cf_bootstrap *bootstrap, cf_status verdict)
{
    struct cf_hub *hub = bootstrap->hub;
    struct cf_wait wait = cf_wait_begin(bootstrap->patience);
    nfds_t count = 0;
    bool crowded;

    for (int rank = 1; rank < bootstrap->ranks; rank++) {
        hub->seats[rank].fds_sent = 0;
        hub->watched[count] = rank;
        hub->fds[count++] = (struct pollfd){hub->seats[rank].socket, POLLOUT, POLLOUT};
    }
    do {
        nfds_t left = 0;

        crowded = false;
        for (nfds_t i = 0; i < count; i++) {
            int rank = hub->watched[i];
            enum cf_traffic flow =
                hub->fds[i].revents ? send_more(bootstrap, rank, verdict) : CF_TRAFFIC_WAITING;

            crowded |= flow == CF_TRAFFIC_CROWDED;
            if (flow == CF_TRAFFIC_WAITING || flow == CF_TRAFFIC_CROWDED) {
                hub->watched[left] = rank;
                hub->fds[left++] = hub->fds[i];
            } else if (flow != CF_TRAFFIC_DONE) {
                cf_fd_close(&hub->seats[rank].socket);
            }
        }
        count = left;
    } while (count > 0 && (!crowded || cf_wait_pause(&wait)) &&
             cf_wait_poll(&wait, hub->fds, count));
    for (nfds_t i = 0; i < count; i++)
        cf_fd_close(&hub->seats[hub->watched[i]].socket);
}

cf_status cf_hub_reply(struct cf_bootstrap *bootstrap, cf_status verdict,
                       const struct cf_exchange *exchange)
{
    struct cf_seat *seats = bootstrap->hub->seats;
    char message[CF_MESSAGE_MAX];

    if (verdict == CF_OK)
        verdict = prepare_replies(bootstrap);
    if (verdict == CF_OK)
        verdict = take_own(bootstrap, exchange);
    cf_error_copy(message, sizeof message);
    for (int rank = 1; rank < bootstrap->ranks && verdict != CF_OK; rank++)
        seats[rank].reply = cf_frame_of_error(verdict, 0, message);
    send_replies(bootstrap, verdict);
    for (int rank = 0; rank < bootstrap->ranks; rank++) {
        cf_frame_free(&seats[rank].request);
        free(seats[rank].selection);
        seats[rank].selection = NULL;
        seats[rank].reply = CF_FRAME_EMPTY;
    }
    return verdict == CF_OK ? CF_OK : cf_fail(verdict, "%s", message);
}
