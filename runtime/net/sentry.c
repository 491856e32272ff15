/*
 * Sentries tell each other their whole alarm whenever it changes. It changes only towards an end
 * (the first cause, the lowest departure, the highest blame), so the notes die out even where
 * sentries form a ring.
 */
#include "runtime/net/sentry.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/fork.h"
#include "runtime/net/network.h"
#include "runtime/net/stream.h"
#include "runtime/thread.h"

#define LOOK_EVERY_NS (CF_SECOND / 50)
#define ECHO_NS (CF_SECOND / 4)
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
    const struct cf_layout *layout;
    int stop; /* an eventfd */
    bool is_running;
    pthread_t thread;
    pthread_mutex_t lock; /* for sending to a neighbour, and for dropping one */
    int count;
    struct neighbour neighbours[CF_MAX_LINKS];
    struct cf_sentry *next; /* on the roster */
};

/* The sentries of this process. Its lock is taken before any of theirs. */
static struct cf_sentry *roster;
static pthread_mutex_t roster_lock = PTHREAD_MUTEX_INITIALIZER;

static void clear_roster(void)
{
    roster = NULL;
    pthread_mutex_init(&roster_lock, NULL);
}

static void clear_roster_in_children(void)
{
    pthread_atfork(NULL, NULL, clear_roster);
}

static void lock_roster(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, clear_roster_in_children);
    pthread_mutex_lock(&roster_lock);
}

static void enrol(struct cf_sentry *sentry)
{
    lock_roster();
    sentry->next = roster;
    roster = sentry;
    pthread_mutex_unlock(&roster_lock);
}

static void strike_off(const struct cf_sentry *sentry)
{
    struct cf_sentry **link = &roster;

    lock_roster();
    while (*link != sentry)
        link = &(*link)->next;
    *link = sentry->next;
    pthread_mutex_unlock(&roster_lock);
}

static bool is_valid(const struct note *note, int ranks)
{
    uint64_t cause = note->alarm.broken;
    uint64_t departure = note->alarm.departed;
    uint64_t blame = note->alarm.blame;

    if (cause && (cf_alarm_status(cause) == CF_OK || cf_alarm_status(cause) > CF_ERROR_PEER ||
                  cf_alarm_origin(cause) >= ranks || cf_alarm_rank(cause) >= ranks))
        return false;
    if (departure && (departure < cf_alarm_departure(0, 1) || cf_alarm_rank(departure) >= ranks))
        return false;
    if (blame && (cf_alarm_hops(blame) == 0 || cf_alarm_hops(blame) > CF_BLAME_HOPS_MAX ||
                  cf_alarm_origin(blame) >= ranks || cf_alarm_rank(blame) >= ranks))
        return false;
    return note->is_goodbye <= 1;
}

static void drop(struct cf_sentry *sentry, struct neighbour *neighbour)
{
    pthread_mutex_lock(&sentry->lock);
    cf_fork_close(neighbour->socket);
    neighbour->socket = -1;
    pthread_mutex_unlock(&sentry->lock);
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

    if (!is_valid(note, sentry->layout->ranks)) {
        cf_alarm_break(sentry->alarm,
                       cf_alarm_cause(CF_ERROR_PEER, sentry->layout->rank, neighbour->rank));
        drop(sentry, neighbour);
        return;
    }
    if (note->alarm.broken)
        cf_alarm_break(sentry->alarm, note->alarm.broken);
    if (note->alarm.departed)
        note_departure(sentry, cf_alarm_rank(note->alarm.departed),
                       note->alarm.departed >> CF_RANK_BITS);
    cf_alarm_raise_blame(sentry->alarm, note->alarm.blame);
    if (note->is_goodbye)
        drop(sentry, neighbour);
}

static void hear(struct cf_sentry *sentry, struct neighbour *neighbour)
{
    ssize_t got = recv(neighbour->socket, (char *)&neighbour->in + neighbour->received,
                       sizeof neighbour->in - neighbour->received, 0);

    if (got < 0 && cf_stream_is_busy())
        return;
    if (got <= 0) {
        note_departure(sentry, neighbour->rank, UINT64_MAX);
        drop(sentry, neighbour);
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
    if (!send_rest(neighbour))
        return false;
    if (memcmp(&neighbour->out, note, sizeof *note) == 0)
        return true;
    neighbour->out = *note;
    neighbour->unsent = sizeof *note;
    return send_rest(neighbour);
}

static struct cf_alarm read_alarm(const struct cf_alarm *alarm)
{
    /* First, so that no note has a departure without the cause that led to it. */
    uint64_t departure = __atomic_load_n(&alarm->departed, __ATOMIC_ACQUIRE);

    return (struct cf_alarm){__atomic_load_n(&alarm->broken, __ATOMIC_ACQUIRE), departure,
                             __atomic_load_n(&alarm->blame, __ATOMIC_RELAXED)};
}

/* True if all neighbours that are left have been sent the alarm as it is now. */
static bool tell_all(struct cf_sentry *sentry, bool is_goodbye)
{
    struct note note;
    bool is_done = true;

    pthread_mutex_lock(&sentry->lock);
    note = (struct note){read_alarm(sentry->alarm), is_goodbye};
    for (int i = 0; i < sentry->count; i++)
        if (sentry->neighbours[i].socket >= 0 && !tell(&sentry->neighbours[i], &note))
            is_done = false;
    pthread_mutex_unlock(&sentry->lock);
    return is_done;
}

/*
 * A neighbour repeats a blame at once. If not, it is stopped or cut off. The other ranks of its
 * node then never hear that they are blamed, and most likely wait for it themselves.
 */
static void blame_silence(struct cf_sentry *sentry, struct cf_wait *echo)
{
    const struct cf_layout *layout = sentry->layout;
    uint64_t blame = __atomic_load_n(&sentry->alarm->blame, __ATOMIC_RELAXED);
    int blamed = cf_alarm_rank(blame);

    if (!blame)
        *echo = cf_wait_begin(echo->patience);
    if (!blame || cf_wait_left(echo) > 0)
        return;
    for (int i = 0; i < sentry->count; i++) {
        const struct neighbour *neighbour = &sentry->neighbours[i];

        if (neighbour->socket >= 0 && !neighbour->in.alarm.blame && neighbour->rank != blamed &&
            layout->node_of[neighbour->rank] == layout->node_of[blamed])
            cf_alarm_raise_blame(sentry->alarm, cf_alarm_blame(cf_alarm_hops(blame) + 1,
                                                               layout->rank, neighbour->rank));
    }
}

static void *keep_watch(void *argument)
{
    static const struct cf_patience patience = {.timeout_ns = ECHO_NS};
    struct cf_wait echo = cf_wait_begin(&patience);
    struct cf_sentry *sentry = argument;
    struct pollfd fds[CF_MAX_LINKS + 1];
    struct pollfd *stop = &fds[sentry->count];

    *stop = (struct pollfd){.fd = sentry->stop, .events = POLLIN};
    while (!stop->revents) {
        blame_silence(sentry, &echo);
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
    *sentry = (struct cf_sentry){alarm, told, job->layout, .count = count};
    pthread_mutex_init(&sentry->lock, NULL);
    for (int i = 0; i < count; i++) {
        sentry->neighbours[i] = (struct neighbour){.rank = peers[i], .socket = sockets[i]};
        cf_fork_withhold(sockets[i]);
    }
    enrol(sentry);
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

void cf_sentries_tell(void)
{
    lock_roster();
    for (struct cf_sentry *sentry = roster; sentry; sentry = sentry->next)
        tell_all(sentry, false);
    pthread_mutex_unlock(&roster_lock);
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
    /* A last time while it is on the roster, so that no other thread finds it gone and silent. */
    tell_all(sentry, false);
    strike_off(sentry);
    wait = cf_wait_begin(&patience);
    while (!tell_all(sentry, true) && cf_wait_pause(&wait))
        ;
    for (int i = 0; i < sentry->count; i++)
        if (sentry->neighbours[i].socket >= 0)
            cf_stream_close(sentry->neighbours[i].socket, &wait);
    if (sentry->stop >= 0)
        close(sentry->stop);
    pthread_mutex_destroy(&sentry->lock);
    free(sentry);
}
