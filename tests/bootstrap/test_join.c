/* Meeting by unique id, and what happens when a rank is missing or wrong. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bootstrap/meeting.h"

static void expect_meeting(int count, cf_status status, const char *text)
{
    ranks_expect(meeting_run(count, RANK_THREADS), count, status, text);
}

static cf_status check_transport(const struct cf_job *job)
{
    bool by_tcp = job->world->rank > 0 && cf_address_of(job->world->link).version;

    return CHECK(by_tcp == (job->layout->node != 0));
}

static void only_other_nodes_use_tcp(void **state)
{
    (void)state;
    meeting_plan("01020");
    meeting_set_then(check_transport);
    guests[0].before = come_late;
    expect_meeting(5, CF_OK, "");
}

static cf_status count_descriptors(const struct cf_job *job)
{
    struct cf_bootstrap node;
    cf_status status = cf_bootstrap_join_node(&node, job->world, job->layout, job->world->patience);

    if (status == CF_OK)
        status = CHECK(descriptors_open() == *(int *)job->world->patience->context);
    cf_bootstrap_close(&node);
    return status;
}

static void an_id_and_a_lone_rank_hold_no_socket(void **state)
{
    int descriptors = descriptors_open();

    (void)state;
    meeting_plan("0");
    guests[0].patience.context = &descriptors;
    guests[0].then = count_descriptors;
    expect_meeting(1, CF_OK, "");
}

static bool is_kept(const struct cf_address *address)
{
    union cf_sockaddr raw;
    socklen_t length = cf_address_to(address, &raw);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    bool is_refused = fd >= 0 && bind(fd, &raw.any, length) != 0 && errno == EADDRINUSE;

    cf_fd_close(&fd);
    return is_refused;
}

static void the_ids_port_is_kept_for_rank_0(void **state)
{
    (void)state;
    meeting_plan("01");
    assert_true(is_kept(&guests[0].id.address));
    expect_meeting(2, CF_OK, "");
}

static void an_old_ids_port_is_kept_while_it_is_reserved(void **state)
{
    struct cf_address *address = &guests[0].id.address;
    cf_unique_id id;
    int listener;
    int descriptor;

    (void)state;
    meeting_plan("01");
    /* A port that nothing has called is as free as an id's after its minute. */
    address->port = 0;
    listener = cf_tcp_listen(address);
    guests[1].id = guests[0].id;
    cf_id_write(&guests[0].id, &id);
    assert_int_equal(cf_unique_id_reserve(&id, &descriptor), CF_ERROR_SYSTEM);
    assert_int_equal(descriptor, -1);
    cf_fd_close(&listener);
    assert_false(is_kept(address));

    assert_int_equal(cf_unique_id_reserve(&id, &descriptor), CF_OK);
    assert_true(is_kept(address));
    expect_meeting(2, CF_OK, "");
    cf_fd_close(&descriptor);

    assert_int_equal(cf_unique_id_reserve(&id, NULL), CF_ERROR_ARGUMENT);
    assert_int_equal(cf_unique_id_reserve(&(cf_unique_id){0}, &descriptor), CF_ERROR_ARGUMENT);
}

static void missing_ranks_are_listed_when_the_first_gives_up(void **state)
{
    (void)state;
    meeting_plan("0100");
    guests[1].rank = 2;
    guests[1].patience.timeout_ns = 2 * CF_SECOND;
    expect_meeting(2, CF_ERROR_TIMEOUT, "for rank 1, rank 3:");
    meeting_plan("0");
    meeting_set_timeout(0.1);
    guests[0].ranks = 500;
    expect_meeting(1, CF_ERROR_TIMEOUT, "rank 7, rank 8 and 491 more:");
}

static uint64_t calls;

static void count_call(void *context)
{
    ++*(uint64_t *)context;
}

static void a_missing_hub_is_named_with_its_address(void **state)
{
    const struct rank_result *results;

    (void)state;
    meeting_plan("10");
    guests[0].rank = 1;
    guests[0].patience = (struct cf_patience){CF_SECOND / 2, count_call, &calls, NULL};
    results = meeting_run(1, RANK_THREADS);
    ranks_expect(results, 1, CF_ERROR_TIMEOUT, "rank 1 (node1) waited 0.5 s for rank 0:");
    ranks_expect(results, 1, CF_ERROR_TIMEOUT, cf_address_text(&guests[0].id.address).text);
    ranks_expect(results, 1, CF_ERROR_TIMEOUT, "COLLFORGE_IFNAME");
    assert_true(calls > 0);
}

static void the_cancel_word_ends_any_wait(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++) {
        meeting_plan("00");
        calls = 0;
        guests[0].rank = rank;
        guests[0].patience = (struct cf_patience){UINT64_MAX, count_call, &calls, &calls};
        expect_meeting(1, CF_ERROR_TIMEOUT, "waited");
    }
}

static void ranks_that_are_numbered_wrongly_fail_together(void **state)
{
    (void)state;
    meeting_plan("001");
    guests[2].rank = 1;
    expect_meeting(3, CF_ERROR_MISMATCH, "two ranks call themselves rank 1");
    for (int apart = 0; apart < 2; apart++) {
        meeting_plan(apart ? "01" : "00");
        guests[1].rank = 0;
        expect_meeting(2, CF_ERROR_MISMATCH, "two ranks call themselves rank 0");
    }
    meeting_plan("01");
    guests[1].ranks = 3;
    expect_meeting(2, CF_ERROR_MISMATCH, "rank 1 (node1) counts 3 ranks and rank 0 counts 2");
}

static void an_unknown_interface_is_reported_to_all(void **state)
{
    struct cf_id id;

    (void)state;
    assert_int_equal(cf_id_create(&(struct cf_settings){.ifname = "l,loo"}, &id),
                     CF_ERROR_ARGUMENT);
    assert_non_null(strstr(cf_last_error(), "with an address: lo"));
    assert_int_equal(cf_id_create(&(struct cf_settings){.ifname = "absent0,lo"}, &id), CF_OK);
    assert_true(cf_address_is_loopback(&id.address));
    for (int rank = 0; rank < 3; rank += 2) {
        meeting_plan("011");
        guests[rank].settings.ifname = "absent0";
        expect_meeting(3, CF_ERROR_ARGUMENT, "): COLLFORGE_IFNAME is \"absent0\"");
    }
}

static void a_taken_port_matters_only_across_nodes(void **state)
{
    const struct rank_result *results;
    int squatter;

    (void)state;
    meeting_plan("00");
    squatter = cf_tcp_listen(&guests[0].id.address);
    assert_true(squatter >= 0);
    expect_meeting(2, CF_OK, "");
    guests[1].settings.host_id = "node1";
    meeting_set_timeout(1);
    results = meeting_run(2, RANK_THREADS);
    ranks_expect(results, 1, CF_ERROR_TIMEOUT, "rank 0 cannot listen on 127.0.0.1:");
    ranks_expect(results + 1, 1, CF_ERROR_TIMEOUT, "accepted, but not answered");
    cf_fd_close(&squatter);
}

static rlim_t hard_limit;

static void limit_rank_0(int rank, struct cf_settings *settings, void *context)
{
    (void)settings;
    (void)context;
    if (rank == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, hard_limit});
}

static void the_hub_raises_its_limit_or_says_what_it_needs(void **state)
{
    struct job_plan plan = {
        .ranks = 60, .per_node = 8, .kind = RANK_PROCESSES, .adjust = limit_rank_0};

    (void)state;
    hard_limit = 128;
    ranks_expect(job_run(&plan), plan.ranks, CF_OK, "");
    hard_limit = 40;
    ranks_expect(job_run(&plan), plan.ranks, CF_ERROR_SYSTEM,
                 "limit is 40: raise it with ulimit -n");
}

static void leave_rank_1_one_descriptor(int rank, struct cf_settings *settings, void *context)
{
    (void)settings;
    (void)context;
    if (rank == 1) {
        int first_free = dup(STDERR_FILENO);
        rlim_t limit = (rlim_t)first_free + 1;

        cf_fd_close(&first_free);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit});
    }
}

static void a_rank_with_one_descriptor_uses_it_to_tell_the_others(void **state)
{
    struct job_plan plan = {
        .ranks = 3, .per_node = 3, .kind = RANK_PROCESSES, .adjust = leave_rank_1_one_descriptor};

    (void)state;
    ranks_expect(job_run(&plan), plan.ranks, CF_ERROR_SYSTEM, "raise it with ulimit -n");
}

/* Returns its exit status, or -1. */
static int run_other_rank(char **arguments, const struct cf_id *id, void *output, size_t size)
{
    posix_spawn_file_actions_t actions;
    int ends[2];
    int status = -1;
    pid_t child;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    send(ends[0], id, sizeof *id, 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (posix_spawn(&child, OTHER_RANK, &actions, NULL, arguments, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    recv(ends[0], output, size, MSG_DONTWAIT);
    close(ends[0]);
    close(ends[1]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static cf_status be_of_another_version(struct guest *guest)
{
    char rank[] = {(char)('0' + guest->rank), 0};
    char ranks[] = {(char)('0' + guest->ranks), 0};
    char message[CF_MESSAGE_MAX] = "";
    int status = run_other_rank((char *[]){OTHER_RANK, rank, ranks, NULL}, &guest->id, message,
                                sizeof message - 1);

    return cf_fail(status == CF_ERROR_MISMATCH ? CF_ERROR_MISMATCH : CF_ERROR_ABORTED, "%s",
                   message);
}

static void another_wire_version_fails_every_rank(void **state)
{
    (void)state;
    for (int variant = 0; variant < 4; variant++) {
        const struct rank_result *results;
        struct cf_id id;

        meeting_plan("0011");
        if (variant >= 2) {
            assert_int_equal(
                run_other_rank((char *[]){OTHER_RANK, NULL}, &guests[0].id, &id, sizeof id), 0);
            meeting_set_id(&id);
        }
        guests[variant % 2].instead = be_of_another_version;
        guests[3].before = come_late;
        results = meeting_run(4, RANK_THREADS);
        ranks_expect(results, 4, CF_ERROR_MISMATCH, "has wire version 77");
        ranks_expect(results, 4, CF_ERROR_MISMATCH, "has wire version 1");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_other_nodes_use_tcp),
        cmocka_unit_test(an_id_and_a_lone_rank_hold_no_socket),
        cmocka_unit_test(the_ids_port_is_kept_for_rank_0),
        cmocka_unit_test(an_old_ids_port_is_kept_while_it_is_reserved),
        cmocka_unit_test(missing_ranks_are_listed_when_the_first_gives_up),
        cmocka_unit_test(a_missing_hub_is_named_with_its_address),
        cmocka_unit_test(the_cancel_word_ends_any_wait),
        cmocka_unit_test(ranks_that_are_numbered_wrongly_fail_together),
        cmocka_unit_test(an_unknown_interface_is_reported_to_all),
        cmocka_unit_test(a_taken_port_matters_only_across_nodes),
        cmocka_unit_test(the_hub_raises_its_limit_or_says_what_it_needs),
        cmocka_unit_test(a_rank_with_one_descriptor_uses_it_to_tell_the_others),
        cmocka_unit_test(another_wire_version_fails_every_rank),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
