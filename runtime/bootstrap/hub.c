/* Rank 0's side of a bootstrap step. It alone knows who is missing, so it tells the others. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "runtime/bootstrap/packet.h"
#include "runtime/bootstrap/socket.h"

/* Connections that have yet to show the secret. When there are more, the oldest is dropped. */
enum {
    CALLERS_MAX = 4 * CF_MAX_RANKS
};

/* How long the ranks that are still starting get to arrive and hear of a failed join. */
#define LINGER_NS (2 * CF_SECOND)

struct step {
    struct cf_bootstrap *bootstrap;
    struct cf_parcel *parcels;
    struct cf_wait wait;
    unsigned missing; /* a bit per rank */
    cf_status status;
    /* The links by rank, then the callers, then the listener. */
    struct pollfd fds[CF_MAX_RANKS + CALLERS_MAX + 1];
    unsigned next_caller;
};

enum {
    FIRST_CALLER = CF_MAX_RANKS,
    LISTENER = FIRST_CALLER + CALLERS_MAX
};

static void send_failure(struct step *step, int link)
{
    struct cf_parcel notice = {step->parcels[0].packet, -1};

    notice.packet.lost = 1;
    cf_packet_set_error(&notice.packet, step->status);
    cf_parcel_send(link, &notice, &step->wait);
}

static void take(struct step *step, int rank, const struct cf_parcel *parcel)
{
    step->parcels[rank] = *parcel;
    step->missing &= ~(1U << rank);
    step->fds[rank].fd = -1;
    memcpy(step->bootstrap->hosts[rank], parcel->packet.host, CF_HOST_NAME_MAX);
    cf_wait_shorten(&step->wait, parcel->packet.patience_ns);
}

static cf_status check_newcomer(const struct step *step, const struct cf_packet *packet)
{
    int ranks = step->bootstrap->ranks;

    if (packet->ranks != ranks || packet->rank < 0 || packet->rank >= ranks)
        return cf_fail(
            CF_ERROR_MISMATCH,
            "rank %d (%s) counts %d ranks and rank 0 counts %d: give all the same number",
            packet->rank, packet->host, packet->ranks, ranks);
    if (!(step->missing >> packet->rank & 1))
        return cf_fail(CF_ERROR_MISMATCH,
                       "two ranks call themselves rank %d: number them from 0 to %d, and use a "
                       "unique id for one communicator only",
                       packet->rank, ranks - 1);
    return CF_OK;
}

static void hear_caller(struct step *step, int *link)
{
    struct cf_parcel parcel;

    if (cf_parcel_receive(*link, &step->bootstrap->id, &parcel)) {
        cf_status status = check_newcomer(step, &parcel.packet);

        if (status == CF_OK) {
            step->bootstrap->links[parcel.packet.rank] = *link;
            *link = -1;
            take(step, parcel.packet.rank, &parcel);
            return;
        }
        step->status = status;
        cf_wait_shorten(&step->wait, LINGER_NS);
        cf_fd_close(&parcel.fd);
        send_failure(step, *link);
    }
    cf_fd_close(link);
}

static void hear_rank(struct step *step, int rank)
{
    struct cf_parcel parcel;
    char name[CF_MESSAGE_MAX] = "";

    if (cf_parcel_receive(step->fds[rank].fd, &step->bootstrap->id, &parcel)) {
        take(step, rank, &parcel);
        return;
    }
    cf_bootstrap_name(step->bootstrap, rank, name);
    step->status = cf_fail(CF_ERROR_PEER, "%s has exited or left the communicator", name);
    step->missing = 0;
}

static void admit(struct step *step)
{
    int link = cf_socket_accept(step->fds[LISTENER].fd);
    struct pollfd *caller = &step->fds[FIRST_CALLER + step->next_caller % CALLERS_MAX];

    if (link < 0 && (errno == EMFILE || errno == ENFILE)) {
        step->status = cf_fail_errno("rank 0 cannot admit a rank; raise ulimit -n");
        step->missing = 0;
    }
    if (link < 0)
        return;
    cf_fd_close(&caller->fd);
    caller->fd = link;
    step->next_caller++;
}

static void collect(struct step *step)
{
    char names[CF_MESSAGE_MAX] = "";

    while (step->missing && cf_wait_poll(&step->wait, step->fds, CF_COUNT_OF(step->fds))) {
        for (int i = 0; i <= LISTENER && step->missing; i++) {
            if (!step->fds[i].revents)
                continue;
            if (i < FIRST_CALLER)
                hear_rank(step, i);
            else if (i < LISTENER)
                hear_caller(step, &step->fds[i].fd);
            else
                admit(step);
        }
    }
    if (!step->missing || step->status != CF_OK)
        return;
    cf_bootstrap_names(step->bootstrap, step->missing, names);
    step->status = cf_fail(CF_ERROR_TIMEOUT,
                           "waited %.1f s for %s: every rank must make this call, on the same "
                           "node; if one is only slow, raise COLLFORGE_TIMEOUT",
                           cf_seconds(step->wait.limit), names);
}

cf_status cf_hub_relay(struct cf_bootstrap *bootstrap, int listener, struct cf_parcel *parcels)
{
    struct step step = {
        .bootstrap = bootstrap,
        .parcels = parcels,
        .wait = cf_wait_begin(bootstrap->patience),
        .missing = (1U << bootstrap->ranks) - 2,
    };

    for (int i = 0; i <= LISTENER; i++)
        step.fds[i] = (struct pollfd){i < FIRST_CALLER ? bootstrap->links[i] : -1, POLLIN, 0};
    step.fds[LISTENER].fd = listener;
    collect(&step);
    for (int i = FIRST_CALLER; i < LISTENER; i++)
        cf_fd_close(&step.fds[i].fd);

    /* A rank that has gone since it spoke is noticed in the next step. */
    step.wait = cf_wait_begin(bootstrap->patience);
    for (int rank = 1; rank < bootstrap->ranks; rank++) {
        int link = bootstrap->links[rank];

        if (step.status != CF_OK && link >= 0)
            send_failure(&step, link);
        for (int from = 0; from < bootstrap->ranks && step.status == CF_OK; from++)
            if (from != rank && !cf_parcel_send(link, &parcels[from], &step.wait))
                break;
    }
    return step.status;
}
