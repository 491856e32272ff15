#include "runtime/bootstrap/door.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "runtime/bootstrap/socket.h"
#include "runtime/fork.h"

_Static_assert(sizeof(struct cf_greeting) == 112 && offsetof(struct cf_greeting, secret) == 8 &&
                   offsetof(struct cf_greeting, host) == 40,
               "the greeting's layout never changes");

struct cf_manners cf_manners_of(const struct cf_id *id, bool listening, enum cf_purpose purpose,
                                int rank, int ranks, const char *host)
{
    struct cf_manners manners = {
        .own = {{'C', 'F', 'H', 'I'}, CF_WIRE_VERSION, {0}, purpose, rank, ranks, 0, ""}};

    memcpy(manners.own.secret, listening ? id->answer : id->secret, sizeof id->secret);
    memcpy(manners.expected, listening ? id->secret : id->answer, sizeof id->secret);
    memcpy(manners.own.host, host, strnlen(host, CF_HOST_NAME_MAX - 1));
    return manners;
}

struct cf_manners cf_manners_in(const struct cf_bootstrap *world, bool listening,
                                enum cf_purpose purpose)
{
    return cf_manners_of(&world->id, listening, purpose, world->rank, world->ranks,
                         world->identity.host);
}

bool cf_greeting_send(const struct cf_manners *manners, int socket)
{
    return send(socket, &manners->own, sizeof manners->own, MSG_NOSIGNAL) == sizeof manners->own;
}

/* Takes the same time wherever they differ. */
static bool same_secret(const uint64_t *a, const uint64_t *b)
{
    volatile uint64_t difference = (a[0] ^ b[0]) | (a[1] ^ b[1]);

    return difference == 0;
}

int cf_greeting_receive(const struct cf_manners *manners, struct cf_arrival *arrival)
{
    struct cf_greeting *greeting = &arrival->greeting;
    ssize_t size = recv(arrival->socket, (char *)greeting + arrival->size,
                        sizeof *greeting - arrival->size, 0);

    if (size <= 0)
        return size < 0 && (errno == EAGAIN || errno == EINTR) ? EAGAIN : ECONNRESET;
    arrival->size += (size_t)size;
    if (arrival->size < sizeof *greeting)
        return EAGAIN;
    greeting->host[sizeof greeting->host - 1] = '\0';
    if (!same_secret(greeting->secret, manners->expected) ||
        memcmp(greeting->magic, manners->own.magic, sizeof greeting->magic) != 0 ||
        greeting->purpose != manners->own.purpose)
        return EPROTO;
    return 0;
}

nfds_t cf_door_watch(const struct cf_door *door, struct pollfd *fds)
{
    nfds_t count = 0;

    for (int i = 0; i < door->count; i++)
        fds[count++] = (struct pollfd){door->callers[i].socket, POLLIN, 0};
    for (int i = 0; i < CF_DOOR_LISTENERS; i++)
        if (door->listeners[i] >= 0)
            fds[count++] = (struct pollfd){door->listeners[i], POLLIN, 0};
    return count;
}

/* Returns whether the caller is still waiting. */
static bool hear(struct cf_door *door, struct cf_arrival *caller)
{
    int cause = cf_greeting_receive(&door->manners, caller);

    if (cause == 0 && cf_greeting_send(&door->manners, caller->socket))
        door->admit(door->context, caller->socket, &caller->greeting);
    else if (cause != EAGAIN)
        cf_fd_close(&caller->socket);
    return cause == EAGAIN;
}

static void drop_oldest(struct cf_door *door)
{
    cf_fd_close(&door->callers[0].socket);
    door->count--;
    memmove(door->callers, door->callers + 1, (size_t)door->count * sizeof *door->callers);
}

/* Takes so few at a time that each is heard again before it can be pushed out. */
static cf_status accept_some(struct cf_door *door, int listener)
{
    for (int i = 0; i < CF_DOOR_CALLERS / 4; i++) {
        struct cf_arrival caller = {.socket = cf_socket_accept(listener)};
        int cause = caller.socket < 0 ? errno : 0;

        if (caller.socket >= 0 && door->outlasts_init)
            cf_fork_withhold(caller.socket);
        if (caller.socket >= 0 && hear(door, &caller)) {
            if (door->count == CF_DOOR_CALLERS)
                drop_oldest(door);
            door->callers[door->count++] = caller;
        } else if (cause == EAGAIN) {
            break;
        } else if (cause == EMFILE || cause == ENFILE) {
            if (door->count == 0)
                return cause == EMFILE ? cf_fd_make_room(1) : cf_fail_errno("cannot admit a rank");
            drop_oldest(door);
        }
    }
    return CF_OK;
}

cf_status cf_door_serve(struct cf_door *door)
{
    struct pollfd fds[CF_DOOR_FDS];
    nfds_t count = cf_door_watch(door, fds);
    int callers = door->count;
    cf_status status = CF_OK;

    if (poll(fds, count, 0) <= 0)
        return CF_OK;
    door->count = 0;
    for (int i = 0; i < callers; i++)
        if (!fds[i].revents || hear(door, &door->callers[i]))
            door->callers[door->count++] = door->callers[i];
    for (nfds_t i = (nfds_t)callers; i < count && status == CF_OK; i++)
        if (fds[i].revents)
            status = accept_some(door, fds[i].fd);
    return status;
}

void cf_door_close(struct cf_door *door)
{
    for (int i = 0; i < CF_DOOR_LISTENERS; i++)
        cf_fd_close(&door->listeners[i]);
    while (door->count > 0)
        cf_fd_close(&door->callers[--door->count].socket);
}
