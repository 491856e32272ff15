/* The hub hears the ranks. */
#include "runtime/bootstrap/hub.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/bootstrap/socket.h"

/* How long the next rank gets to arrive and hear of a failed join, if it may not exist at all. */
#define LINGER_NS (2 * CF_SECOND)

enum {
    MISSING_NAMED = 8
};

struct step {
    struct cf_bootstrap *bootstrap;
    struct cf_reception *reception;
    struct cf_wait wait;
    int missing;
    cf_status status;
    bool in_doubt;         /* of whether the missing ranks will ever come */
    struct cf_wait linger; /* since the failure, or the last rank to come */
    char message[CF_MESSAGE_MAX];
};

cf_status cf_hub_open(struct cf_bootstrap *bootstrap)
{
    size_t ranks = (size_t)bootstrap->ranks;
    struct cf_hub *hub = calloc(1, sizeof *hub);

    if (!hub)
        return cf_fail_memory();
    bootstrap->hub = hub;
    hub->seats = calloc(ranks, sizeof *hub->seats);
    hub->fds = calloc(ranks + CF_DOOR_FDS, sizeof *hub->fds);
    hub->watched = calloc(ranks, sizeof *hub->watched);
    for (size_t rank = 0; hub->seats && rank < ranks; rank++)
        hub->seats[rank] = (struct cf_seat){.socket = -1, .came = !rank, .request = CF_FRAME_EMPTY};
    return hub->seats && hub->fds && hub->watched ? CF_OK : cf_fail_memory();
}

void cf_hub_close(struct cf_bootstrap *bootstrap)
{
    struct cf_hub *hub = bootstrap->hub;

    if (!hub)
        return;
    for (int rank = 0; hub->seats && rank < bootstrap->ranks; rank++) {
        cf_fd_close(&hub->seats[rank].socket);
        cf_frame_free(&hub->seats[rank].request);
    }
    free(hub->seats);
    free(hub->fds);
    free(hub->watched);
    free(hub);
    bootstrap->hub = NULL;
}

size_t cf_request_count(const struct cf_frame *request, int ranks)
{
    if (request->header.flags & CF_FRAME_WANTS_ALL)
        return (size_t)ranks;
    return (request->header.size - request->header.data_size) / sizeof(int);
}

int cf_request_rank(const struct cf_frame *request, size_t index)
{
    int rank = (int)index;

    if (!(request->header.flags & CF_FRAME_WANTS_ALL))
        memcpy(&rank, request->body + request->header.data_size + index * sizeof rank, sizeof rank);
    return rank;
}

static bool is_valid(const struct cf_frame *request, int ranks)
{
    const struct cf_header *header = &request->header;

    if (header->status != CF_OK)
        return true;
    if (header->data_size > CF_EXCHANGE_MAX || header->data_size > header->size ||
        cf_request_count(request, ranks) > (size_t)ranks)
        return false;
    if (header->flags & CF_FRAME_WANTS_ALL)
        return true;
    for (size_t i = 0; i < cf_request_count(request, ranks); i++)
        if (cf_request_rank(request, i) < 0 || cf_request_rank(request, i) >= ranks)
            return false;
    return true;
}

/* The rank has read all that was sent before, so its socket has room for this. */
static void dismiss(const struct step *step, int *socket)
{
    struct cf_frame notice = cf_frame_of_error(step->status, CF_FRAME_LOST, step->message);

    if (*socket >= 0)
        cf_frame_send(*socket, &notice);
    cf_fd_close(socket);
}

/* The first failure stands. The ranks that are there hear of it now, and others as they come. */
static void fail(struct step *step, cf_status status, bool in_doubt)
{
    if (status == CF_OK)
        return;
    step->in_doubt |= in_doubt;
    if (step->status != CF_OK)
        return;
    step->status = status;
    step->linger = cf_wait_begin(step->bootstrap->patience);
    cf_error_copy(step->message, sizeof step->message);
    step->missing = 0;
    for (int rank = 1; rank < step->bootstrap->ranks; rank++) {
        struct cf_seat *seat = &step->bootstrap->hub->seats[rank];

        dismiss(step, &seat->socket);
        step->missing += !seat->came;
    }
}

static void check_newcomer(struct step *step, const struct cf_greeting *greeting)
{
    const struct cf_bootstrap *bootstrap = step->bootstrap;
    int ranks = bootstrap->ranks;

    if (greeting->wire_version != CF_WIRE_VERSION)
        fail(step,
             cf_fail(CF_ERROR_MISMATCH,
                     "rank %d (%s) has wire version %u and rank 0 (%s) has wire version %u: use "
                     "one Collforge release on all ranks",
                     greeting->rank, greeting->host, greeting->wire_version,
                     bootstrap->identity.host, CF_WIRE_VERSION),
             false);
    if (greeting->ranks != ranks || greeting->rank < 0 || greeting->rank >= ranks)
        fail(step,
             cf_fail(CF_ERROR_MISMATCH,
                     "rank %d (%s) counts %d ranks and rank 0 counts %d: give all the same number",
                     greeting->rank, greeting->host, greeting->ranks, ranks),
             true);
    else if (bootstrap->hub->seats[greeting->rank].came)
        fail(step,
             cf_fail(CF_ERROR_MISMATCH,
                     "two ranks call themselves rank %d: number them from 0 to %d, and use a "
                     "unique id for one communicator only",
                     greeting->rank, ranks - 1),
             true);
}

static void admit(void *context, int socket, const struct cf_greeting *greeting)
{
    struct step *step = context;
    struct cf_seat *seats = step->bootstrap->hub->seats;
    int rank = greeting->rank;

    check_newcomer(step, greeting);
    if (step->status == CF_OK) {
        seats[rank].came = true;
        seats[rank].socket = socket;
        memcpy(seats[rank].host, greeting->host, CF_HOST_NAME_MAX);
        return;
    }
    dismiss(step, &socket);
    if (rank >= 0 && rank < step->bootstrap->ranks && !seats[rank].came) {
        seats[rank].came = true;
        step->missing--;
        step->linger = cf_wait_begin(step->bootstrap->patience);
    }
}

static void hear(struct step *step, int rank)
{
    int ranks = step->bootstrap->ranks;
    struct cf_seat *seat = &step->bootstrap->hub->seats[rank];
    enum cf_traffic flow = cf_frame_receive(seat->socket, cf_request_limit(ranks), &seat->request);

    if (flow == CF_TRAFFIC_DONE && !is_valid(&seat->request, ranks))
        flow = CF_TRAFFIC_INVALID;
    if (flow == CF_TRAFFIC_DONE) {
        seat->heard = true;
        step->missing--;
        cf_wait_shorten(&step->wait, seat->request.header.patience_ns);
    } else if (flow != CF_TRAFFIC_WAITING) {
        fail(step, cf_link_fail(step->bootstrap, rank, flow), true);
    }
}

/* Waits until something happens, and deals with it. False once time is up. */
static bool serve(struct step *step)
{
    struct cf_hub *hub = step->bootstrap->hub;
    struct cf_wait wait = step->wait;
    nfds_t seats = 0;
    nfds_t door = 0;

    for (int rank = 1; rank < step->bootstrap->ranks; rank++) {
        if (hub->seats[rank].socket >= 0 && !hub->seats[rank].heard) {
            hub->watched[seats] = rank;
            hub->fds[seats++] = (struct pollfd){hub->seats[rank].socket, POLLIN, 0};
        }
    }
    if (step->reception)
        door = cf_door_watch(&step->reception->door, hub->fds + seats);
    if (step->in_doubt) {
        step->linger.limit = LINGER_NS;
        cf_wait_shorten(&wait, cf_wait_left(&step->linger));
    }
    if (!cf_wait_poll(&wait, hub->fds, seats + door))
        return false;
    for (nfds_t i = 0; i < seats && step->status == CF_OK; i++)
        if (hub->fds[i].revents)
            hear(step, hub->watched[i]);
    if (step->reception)
        fail(step, cf_door_serve(&step->reception->door), true);
    return true;
}

static cf_status fail_for_missing(const struct step *step)
{
    char names[CF_MESSAGE_MAX] = "";
    int named = 0;

    for (int rank = 1; rank < step->bootstrap->ranks && named < MISSING_NAMED; rank++) {
        if (step->bootstrap->hub->seats[rank].heard)
            continue;
        cf_text_append(names, sizeof names, "%s", named++ ? ", " : "");
        cf_bootstrap_name(step->bootstrap, rank, names);
    }
    if (step->missing > named)
        cf_text_append(names, sizeof names, " and %d more", step->missing - named);
    return cf_fail(CF_ERROR_TIMEOUT,
                   "waited %.1f s for %s: every rank must make this call; if one is only slow, "
                   "raise COLLFORGE_TIMEOUT%s",
                   cf_seconds(step->wait.limit), names,
                   step->reception ? step->reception->advice : "");
}

static cf_status make_room(const struct cf_bootstrap *bootstrap)
{
    char name[CF_MESSAGE_MAX] = "";
    cf_status status = cf_fd_make_room((size_t)bootstrap->ranks);

    if (status == CF_OK)
        return CF_OK;
    cf_bootstrap_name(bootstrap, 0, name);
    return cf_fail(status, "%s cannot admit %d ranks: %s", name, bootstrap->ranks, cf_last_error());
}

cf_status cf_hub_collect(struct cf_bootstrap *bootstrap, struct cf_reception *reception,
                         struct cf_wait wait)
{
    struct step step = {.bootstrap = bootstrap,
                        .reception = reception,
                        .wait = wait,
                        .missing = bootstrap->ranks - 1};

    if (reception) {
        reception->door.admit = admit;
        reception->door.context = &step;
        fail(&step, make_room(bootstrap), false);
    }
    for (int rank = 1; rank < bootstrap->ranks; rank++) {
        struct cf_seat *seat = &bootstrap->hub->seats[rank];

        seat->heard = false;
        if (!reception && seat->socket < 0 && step.status == CF_OK)
            fail(&step, cf_link_fail(bootstrap, rank, CF_TRAFFIC_CLOSED), false);
    }
    while (step.missing > 0 && serve(&step))
        continue;
    if (step.missing > 0 && step.status == CF_OK)
        fail(&step, fail_for_missing(&step), false);
    if (reception) {
        cf_door_close(&reception->door);
        reception->door.context = NULL;
    }
    return step.status == CF_OK ? CF_OK : cf_fail(step.status, "%s", step.message);
}

static void turn_away(void *context, int socket, const struct cf_greeting *greeting)
{
    struct step *step = context;

    (void)greeting;
    dismiss(step, &socket);
    step->missing--;
}

cf_status cf_hub_turn_away(struct cf_bootstrap *bootstrap, struct cf_door *door,
                           struct cf_wait wait, cf_status status)
{
    struct step step = {.missing = bootstrap->ranks - 1, .status = status};
    struct pollfd fds[CF_DOOR_FDS];

    cf_bootstrap_name(bootstrap, 0, step.message);
    cf_text_append(step.message, sizeof step.message, ": %s", cf_last_error());
    door->admit = turn_away;
    door->context = &step;
    while (step.missing > 0 && cf_wait_poll(&wait, fds, cf_door_watch(door, fds)) &&
           cf_door_serve(door) == CF_OK)
        continue;
    door->context = NULL;
    return cf_fail(status, "%s", step.message);
}
