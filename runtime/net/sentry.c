/*
 * Sentries tell each other their whole alarm whenever it changes. It changes only towards an end
 * (the first cause, the lowest departure), so the notes die out even where sentries form a ring.
 */
#include "runtime/net/sentry.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/fork.h"
#include "runtime/net/network.h"
#include "runtime/net/stream.h"
#include "runtime/thread.h"

#define LOOK_EVERY_NS (CF_SECOND / 50)
#define GOODBYE_NS (CF_SECOND / 2)

struct note {
    struct cf_alarm alarm;
    uint64_t is_goodbye;
};

struct neighbour {
    int rank;
    int socket;      /* -1 once it has gone */
    struct note out; /* the latest note to it */
    size_t unsent;   /* bytes at the end of `out` */
    struct note in;
    size_t received; /* bytes of `in` */
};

struct cf_sentry {
    struct cf_alarm *alarm;
    const uint64_t *told;
    int rank;
    int ranks;
    int stop; /* an eventfd */
    bool is_running;
    pthread_t thread;
    int count;
    struct neighbour neighbours[CF_MAX_LINKS];
};

static bool is_valid(const struct note *note, int ranks)
{
    uint64_t cause = note->alarm.broken;
    uint64_t departure = note->alarm.departed;

    if (cause && (cf_alarm_status(cause) == CF_OK || cf_alarm_status(cause) > CF_ERROR_PEER ||
                  cf_alarm_origin(cause) >= ranks || cf_alarm_rank(cause) >= ranks))
        return false;
    if (departure && (departure < cf_alarm_departure(0, 1) || cf_alarm_rank(departure) >= ranks))
        return false;
    return note->is_goodbye <= 1;
}

static void drop(struct neighbour *neighbour)
{
    cf_fork_close(neighbour->socket);
    neighbour->socket = -1;
}

/* No rank can have finished a call that this node has yet to agree to, whatever others think. */
static void note_departure(struct cf_sentry *sentry, int rank, uint64_t call)
{
    uint64_t unagreed = __atomic_load_n(sentry->told, __ATOMIC_SEQ_CST) + 1;

    cf_alarm_depart(sentry->alarm, cf_alarm_departure(rank, call < unagreed ? call : unagreed));
}

static void take_note(struct cf_sentry *sentry, struct neighbour *neighbour)
{
    const struct note *note = &neighbour->in;

    if (!is_valid(note, sentry->ranks)) {
        cf_alarm_break(sentry->alarm, cf_alarm_cause(CF_ERROR_PEER, sentry->rank, neighbour->rank));
        drop(neighbour);
        return;
    }
    if (note->alarm.broken)
        cf_alarm_break(sentry->alarm, note->alarm.broken);
    if (note->alarm.departed)
        note_departure(sentry, cf_alarm_rank(note->alarm.departed),
                       note->alarm.departed >> CF_RANK_BITS);
    if (note->is_goodbye)
        drop(neighbour);
}

static void hear(struct cf_sentry *sentry, struct neighbour *neighbour)
{
    ssize_t got = recv(neighbour->socket, (char *)&neighbour->in + neighbour->received,
                       sizeof neighbour->in - neighbour->received, 0);

    if (got < 0 && cf_stream_is_busy())
        return;
    if (got <= 0) {
        note_departure(sentry, neighbour->rank, UINT64_MAX);
        drop(neighbour);
        return;
    }
    neighbour->received = (neighbour->received + (size_t)got) % sizeof neighbour->in;
    if (neighbour->received == 0)
        take_note(sentry, neighbour);
}

/* False if it must be tried again. A broken connection is for `hear` to judge, after its input. */
static bool send_rest(struct neighbour *neighbour)
{
    ssize_t sent;

    if (neighbour->unsent == 0)
        return true;
    sent = send(neighbour->socket, (char *)(&neighbour->out + 1) - neighbour->unsent,
                neighbour->unsent, MSG_NOSIGNAL);
    if (sent >= 0)
        neighbour->unsent -= (size_t)sent;
    else if (!cf_stream_is_busy())
        neighbour->unsent = 0;
    return neighbour->unsent == 0;
}

static bool tell(struct neighbour *neighbour, const struct note *note)
{
    const struct note *told = &neighbour->out;

    if (!send_rest(neighbour))
        return false;
    if (told->alarm.broken == note->alarm.broken && told->alarm.departed == note->alarm.departed &&
        told->is_goodbye == note->is_goodbye)
        return true;
    neighbour->out = *note;
    neighbour->unsent = sizeof *note;
    return send_rest(neighbour);
}

/* True if all neighbours that are left have been sent the alarm as it is now. */
static bool tell_all(struct cf_sentry *sentry, bool is_goodbye)
{
    struct note note = {{__atomic_load_n(&sentry->alarm->broken, __ATOMIC_ACQUIRE),
                         __atomic_load_n(&sentry->alarm->departed, __ATOMIC_ACQUIRE)},
                        is_goodbye};
    bool is_done = true;

    for (int i = 0; i < sentry->count; i++)
        if (sentry->neighbours[i].socket >= 0 && !tell(&sentry->neighbours[i], &note))
            is_done = false;
    return is_done;
}

static void *keep_watch(void *argument)
{
    struct cf_sentry *sentry = argument;
    struct pollfd fds[CF_MAX_LINKS + 1];
    struct pollfd *stop = &fds[sentry->count];

    *stop = (struct pollfd){.fd = sentry->stop, .events = POLLIN};
    while (!stop->revents) {
        tell_all(sentry, false);
        for (int i = 0; i < sentry->count; i++)
            fds[i] = (struct pollfd){.fd = sentry->neighbours[i].socket, .events = POLLIN};
        if (!cf_stream_await(fds, sentry->count + 1, LOOK_EVERY_NS))
            continue;
        for (int i = 0; i < sentry->count; i++)
            if (fds[i].revents)
                hear(sentry, &sentry->neighbours[i]);
    }
    return NULL;
}

static cf_status start_thread(struct cf_sentry *sentry)
{
    cf_status status;

    sentry->stop = eventfd(0, EFD_CLOEXEC);
    if (sentry->stop < 0)
        return cf_fail_errno("cannot make an eventfd");
    status = cf_thread_start(&sentry->thread, "cf-sentry", keep_watch, sentry);
    sentry->is_running = status == CF_OK;
    return status;
}

/* Takes the sockets over, even if it fails. */
static cf_status take_post(const struct cf_job *job, const int *peers, const int *sockets,
                           int count, struct cf_alarm *alarm, const uint64_t *told,
                           struct cf_sentry **made)
{
    struct cf_sentry *sentry = malloc(sizeof *sentry);

    if (!sentry) {
        for (int i = 0; i < count; i++)
            close(sockets[i]);
        return cf_fail_memory();
    }
    *sentry = (struct cf_sentry){.alarm = alarm,
                                 .told = told,
                                 .rank = job->layout->rank,
                                 .ranks = job->layout->ranks,
                                 .count = count};
    for (int i = 0; i < count; i++) {
        sentry->neighbours[i] = (struct neighbour){.rank = peers[i], .socket = sockets[i]};
        cf_fork_withhold(sockets[i]);
    }
    *made = sentry;
    return start_thread(sentry);
}

cf_status cf_sentry_start(const struct cf_job *job, const int *peers, int count,
                          struct cf_alarm *alarm, const uint64_t *told, struct cf_sentry **sentry)
{
    int sockets[CF_MAX_LINKS];
    cf_status status;

    *sentry = NULL;
    if (job->layout->nodes == 1)
        return CF_OK;
    status = cf_dial(job, peers, count, sockets);
    if (status != CF_OK)
        return status;
    if (count > 0)
        status = take_post(job, peers, sockets, count, alarm, told, sentry);
    status = cf_bootstrap_agree(job->world, status);
    if (status != CF_OK) {
        cf_sentry_stop(*sentry);
        *sentry = NULL;
    }
    return status;
}

void cf_sentry_stop(struct cf_sentry *sentry)
{
    static const struct cf_patience patience = {.timeout_ns = GOODBYE_NS};
    struct cf_wait wait;

    if (!sentry)
        return;
    if (sentry->is_running) {
        eventfd_write(sentry->stop, 1);
        pthread_join(sentry->thread, NULL);
    }
    wait = cf_wait_begin(&patience);
    while (!tell_all(sentry, true) && cf_wait_pause(&wait))
        ;
    for (int i = 0; i < sentry->count; i++)
        if (sentry->neighbours[i].socket >= 0)
            cf_stream_close(sentry->neighbours[i].socket, &wait);
    if (sentry->stop >= 0)
        close(sentry->stop);
    free(sentry);
}
