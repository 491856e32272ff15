/* Connections that are not the job's, at sockets that the test itself has opened. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runtime/bootstrap/door.h"
#include "tests/bootstrap/meeting.h"

enum {
    STRAYS = 600
};

static int strays[STRAYS];

static int connect_to(const struct cf_address *address)
{
    int fd = cf_tcp_connect(address);

    if (fd >= 0 && (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 30000) < 1 || cf_tcp_outcome(fd)))
        cf_fd_close(&fd);
    return fd;
}

/* In turn: nothing, a little, a huge length, and a greeting that is wrong in one bit of a secret.
 */
static void misbehave(int fd, int kind, const struct cf_id *id, enum cf_purpose purpose)
{
    struct cf_manners manners = cf_manners_of(id, false, purpose, 1, 3, "stray");
    unsigned char rubbish[1000];

    memset(rubbish, 0xff, sizeof rubbish);
    manners.own.secret[kind % 2] ^= 1;
    if (kind % 5 == 1)
        send(fd, &manners.own, 7, MSG_NOSIGNAL);
    else if (kind % 5 == 2)
        send(fd, rubbish, sizeof rubbish, MSG_NOSIGNAL);
    else if (kind % 5 == 3)
        cf_greeting_send(&manners, fd);
}

/* False if any was sent anything. */
static bool close_strays(void)
{
    bool ignored = true;

    for (int i = 0; i < STRAYS; i++) {
        ignored &= recv(strays[i], &(char){0}, 1, 0) <= 0;
        cf_fd_close(&strays[i]);
    }
    return ignored;
}

static cf_status join_after_strays(struct guest *guest)
{
    struct cf_wait wait = cf_wait_begin(&guest->patience);
    struct cf_identity hub;
    cf_status status;

    cf_identity_find("node0", &hub);
    for (int i = 0; i < STRAYS; i++) {
        do
            strays[i] = i % 3 ? connect_to(&guest->id.address)
                              : cf_unix_connect(guest->id.name[0], hub.node);
        while (strays[i] < 0 && cf_wait_pause(&wait));
        misbehave(strays[i], i, &guest->id, CF_PURPOSE_WORLD);
    }
    status = guest_visit(guest);
    return close_strays() ? status : cf_fail(CF_ERROR_ABORTED, "a stray was answered");
}

static void strays_neither_get_in_nor_stall_the_join(void **state)
{
    (void)state;
    assert_int_equal(cf_fd_make_room(STRAYS + CF_DOOR_FDS), CF_OK);
    for (int apart = 0; apart < 2; apart++) {
        meeting_plan(apart ? "011" : "001");
        guests[1].instead = join_after_strays;
        ranks_expect(meeting_run(3, RANK_THREADS), 3, CF_OK, "");
    }
}

/* Takes the first call on rank 0's port and hangs up, as a door does when it is crowded. */
static cf_status push_out_then_join(struct guest *guest)
{
    int listener = cf_tcp_listen(&guest->id.address);
    int caller;

    poll(&(struct pollfd){listener, POLLIN, 0}, 1, 30000);
    caller = cf_socket_accept(listener);
    poll(&(struct pollfd){caller, POLLIN, 0}, 1, 30000);
    cf_fd_close(&listener);
    if (caller < 0)
        return cf_fail_errno("no call came");
    cf_fd_close(&caller);
    return guest_visit(guest);
}

static void a_rank_that_is_pushed_out_calls_again(void **state)
{
    (void)state;
    meeting_plan("01");
    guests[0].instead = push_out_then_join;
    ranks_expect(meeting_run(2, RANK_THREADS), 2, CF_OK, "");
}

static void both_ends_must_know_their_secrets(void **state)
{
    const struct rank_result *results;

    (void)state;
    meeting_plan("01");
    meeting_set_timeout(1);
    guests[1].id.secret[1] ^= 1;
    ranks_expect(meeting_run(2, RANK_THREADS), 2, CF_ERROR_TIMEOUT, "waited");
    meeting_plan("01");
    guests[1].patience.timeout_ns = 2 * CF_SECOND;
    guests[0].id.answer[0] ^= 1;
    results = meeting_run(2, RANK_THREADS);
    ranks_expect(results + 1, 1, CF_ERROR_TIMEOUT, "for rank 0:");
    assert_int_not_equal(results[0].status, CF_OK);
}

static int strays_made;

/* Finds rank 0's door among this process's own descriptors, while that rank is dialling. */
static void crowd_the_door(void *context)
{
    for (int fd = 0; fd < 64 && strays_made == 0; fd++) {
        struct cf_address address = cf_address_of(fd);
        int listening = 0;

        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
        for (; listening && address.version && strays_made < STRAYS; strays_made++) {
            strays[strays_made] = cf_tcp_connect(&address);
            misbehave(strays[strays_made], strays_made, context, CF_PURPOSE_DIAL);
        }
    }
}

static cf_status dial_among_strays(const struct cf_job *job)
{
    cf_status status;

    guests[0].patience.progress = crowd_the_door;
    guests[0].patience.context = &guests[0].id;
    status = dial_neighbours(job);
    return status == CF_OK ? CHECK(strays_made == STRAYS && close_strays()) : status;
}

static void strays_do_not_disturb_a_dial(void **state)
{
    (void)state;
    meeting_plan("012");
    meeting_set_then(dial_neighbours);
    guests[0].then = dial_among_strays;
    ranks_expect(meeting_run(3, RANK_PROCESSES), 3, CF_OK, "");
}

static cf_status become_nobody(struct guest *guest)
{
    (void)guest;
    return CHECK(seteuid(65534) == 0);
}

static void another_user_is_kept_out_even_with_the_secret(void **state)
{
    const struct rank_result *results;

    (void)state;
    if (geteuid() != 0)
        skip();
    meeting_plan("00");
    guests[0].patience.timeout_ns = 2 * CF_SECOND;
    guests[1].before = become_nobody;
    results = meeting_run(2, RANK_PROCESSES);
    ranks_expect(results, 1, CF_ERROR_TIMEOUT, "for rank 1:");
    ranks_expect(results + 1, 1, CF_ERROR_SYSTEM, "another user");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strays_neither_get_in_nor_stall_the_join),
        cmocka_unit_test(a_rank_that_is_pushed_out_calls_again),
        cmocka_unit_test(both_ends_must_know_their_secrets),
        cmocka_unit_test(strays_do_not_disturb_a_dial),
        cmocka_unit_test(another_user_is_kept_out_even_with_the_secret),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
