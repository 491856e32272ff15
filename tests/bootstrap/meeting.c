#include "tests/bootstrap/meeting.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

enum {
    PEERS_MAX = 32
};

struct guest guests[GUESTS_MAX];

void meeting_plan(const char *nodes)
{
    static const char *const names[] = {"node0", "node1", "node2", "node3"};
    int ranks = (int)strlen(nodes);
    struct cf_id id;

    for (int i = 0; i < GUESTS_MAX; i++)
        guests[i] = (struct guest){
            .rank = i,
            .ranks = ranks,
            .settings = {.host_id = names[i < ranks ? nodes[i] - '0' : 0], .ifname = "lo"},
        };
    assert_int_equal(cf_id_create(&guests[0].settings, &id), CF_OK);
    meeting_set_id(&id);
    meeting_set_timeout(60);
}

void meeting_set_id(const struct cf_id *id)
{
    for (int i = 0; i < GUESTS_MAX; i++)
        guests[i].id = *id;
}

void meeting_set_timeout(double seconds)
{
    for (int i = 0; i < GUESTS_MAX; i++)
        guests[i].patience.timeout_ns = cf_seconds_to_ns(seconds);
}

void meeting_set_then(cf_status (*then)(const struct cf_job *job))
{
    for (int i = 0; i < GUESTS_MAX; i++)
        guests[i].then = then;
}

cf_status guest_visit(struct guest *guest)
{
    struct cf_bootstrap world;
    struct cf_layout layout = {0};
    cf_status status = guest->before ? guest->before(guest) : CF_OK;

    status = cf_bootstrap_join(&world, &guest->id, guest->rank, guest->ranks, &guest->settings,
                               &guest->patience, status);
    if (status == CF_OK)
        status = cf_layout_make(&layout, &world);
    if (status == CF_OK && guest->then)
        status = guest->then(&(struct cf_job){&world, &layout, &guest->settings});
    cf_layout_free(&layout);
    cf_bootstrap_close(&world);
    return status;
}

static cf_status run_guest(int index, void *context)
{
    struct guest *guest = &guests[index];

    (void)context;
    return guest->instead ? guest->instead(guest) : guest_visit(guest);
}

const struct rank_result *meeting_run(int count, enum rank_kind kind)
{
    return ranks_run(count, kind, run_guest, NULL);
}

cf_status come_late(struct guest *guest)
{
    (void)guest;
    poll(NULL, 0, 200);
    return CF_OK;
}

static cf_status check_link(const struct cf_job *job, int socket, int peer)
{
    struct cf_wait wait = cf_wait_begin(job->world->patience);
    int no_delay = 0;
    int heard = -1;

    getsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &no_delay, &(socklen_t){sizeof no_delay});
    cf_wait_poll(&wait, &(struct pollfd){socket, POLLIN, 0}, 1);
    return CHECK(read(socket, &heard, sizeof heard) == sizeof heard && heard == peer && no_delay &&
                 fcntl(socket, F_GETFL) & O_NONBLOCK && fcntl(socket, F_GETFD) & FD_CLOEXEC);
}

cf_status dial_and_check(const struct cf_job *job, const int *peers, int count)
{
    int sockets[PEERS_MAX];
    cf_status status = cf_dial(job, peers, count, sockets);

    for (int i = 0; i < count && status != CF_OK; i++)
        if (sockets[i] != -1)
            return cf_fail(CF_ERROR_ABORTED, "a failed dial left a socket");
    for (int i = 0; i < count && status == CF_OK; i++)
        status = CHECK(send(sockets[i], &job->world->rank, sizeof(int), MSG_NOSIGNAL) > 0);
    for (int i = 0; i < count && status == CF_OK; i++)
        status = check_link(job, sockets[i], peers[i]);
    for (int i = 0; i < count; i++)
        cf_fd_close(&sockets[i]);
    return status;
}

cf_status dial_neighbours(const struct cf_job *job)
{
    int rank = job->world->rank;
    int peers[2] = {0};
    int count = 0;

    if (rank + 1 < job->world->ranks)
        peers[count++] = rank + 1;
    if (rank > 0)
        peers[count++] = rank - 1;
    return dial_and_check(job, peers, count);
}
