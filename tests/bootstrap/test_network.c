/* Interfaces, routes and their absence, in two network namespaces that each test makes anew. */
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bootstrap/meeting.h"

enum {
    SKIPPED = 77
};

static int spaces[2] = {-1, -1};
static const char *space_of_guest;

static bool write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;

    cf_fd_close(&fd);
    return written;
}

static void enter(int space)
{
    assert_int_equal(setns(spaces[space], CLONE_NEWNET), 0);
}

static void ip(int space, const char *command)
{
    char line[256];
    char *words[16] = {"ip"};
    char *rest = line;
    int status = -1;
    pid_t child;

    snprintf(line, sizeof line, "%s", command);
    for (int i = 1; rest; i++)
        words[i] = strsep(&rest, " ");
    enter(space);
    assert_int_equal(posix_spawnp(&child, "ip", NULL, NULL, words, environ), 0);
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    enter(0);
}

static int make_spaces(void **state)
{
    (void)state;
    for (int i = 1; i >= 0; i--) {
        cf_fd_close(&spaces[i]);
        if (unshare(CLONE_NEWNET) != 0)
            return -1;
        spaces[i] = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    }
    return 0;
}

static void add_address(int space, const char *name, const char *address)
{
    char command[128];

    snprintf(command, sizeof command, "address add %s dev %s%s", address, name,
             strchr(address, ':') ? " nodad" : "");
    ip(space, command);
}

/* An interface of that name in both namespaces, with no addresses but these. */
static void add_cable(const char *name, const char *first, const char *second)
{
    char command[128];

    snprintf(command, sizeof command, "link add %s type veth peer name %s netns /proc/%d/fd/%d",
             name, name, getpid(), spaces[1]);
    ip(0, command);
    for (int space = 0; space < 2; space++) {
        ip(space, "link set lo up");
        snprintf(command, sizeof command, "link set %s addrgenmode none", name);
        ip(space, command);
        snprintf(command, sizeof command, "link set %s up", name);
        ip(space, command);
        add_address(space, name, space ? second : first);
    }
}

static cf_status move_in(struct guest *guest)
{
    if (guest == guests)
        come_late(guest);
    return CHECK(setns(spaces[space_of_guest[guest - guests] - '0'], CLONE_NEWNET) == 0);
}

/* One guest for each digit, in that namespace and with no host id. */
static void plan(const char *places, int id_space, const char *ifname)
{
    struct cf_settings settings = {.ifname = ifname};
    struct cf_id id;

    meeting_plan(places);
    space_of_guest = places;
    enter(id_space);
    assert_int_equal(cf_id_create(&settings, &id), CF_OK);
    enter(0);
    meeting_set_id(&id);
    for (int i = 0; i < GUESTS_MAX; i++) {
        guests[i].settings = settings;
        guests[i].before = move_in;
    }
}

static void expect_meeting(int count, cf_status status, const char *text)
{
    ranks_expect(meeting_run(count, RANK_THREADS), count, status, text);
}

static void one_node_needs_no_network(void **state)
{
    (void)state;
    plan("000", 0, NULL);
    expect_meeting(3, CF_OK, "");
    plan("000", 0, "lo");
    expect_meeting(3, CF_OK, "");
    ip(1, "link set lo up");
    add_address(1, "lo", "10.9.0.2/24");
    plan("000", 1, NULL);
    assert_int_equal(guests[0].id.address.bytes[0], 10);
    expect_meeting(3, CF_OK, "");
}

/* The kernel takes a moment to notice that a cable has been plugged in. */
static void expect_choice(const char *names, const char *text)
{
    struct cf_patience patience = {.timeout_ns = 10 * CF_SECOND};
    struct cf_wait wait = cf_wait_begin(&patience);
    struct cf_address address;

    do
        assert_int_equal(cf_interface_choose(names, NULL, &address), CF_OK);
    while (strcmp(cf_address_text(&address).text, text) != 0 && cf_wait_pause(&wait));
    assert_string_equal(cf_address_text(&address).text, text);
}

static void the_best_interface_is_chosen(void **state)
{
    (void)state;
    ip(0, "link set lo up");
    expect_choice(NULL, "127.0.0.1:0");
    add_cable("usb0", "169.254.0.1/16", "169.254.0.2/16");
    expect_choice(NULL, "169.254.0.1:0");
    add_cable("docker0", "172.17.0.1/16", "172.17.0.2/16");
    expect_choice(NULL, "172.17.0.1:0");
    add_cable("six0", "fd09::1/64", "fd09::2/64");
    expect_choice(NULL, "[fd09::1]:0");
    add_cable("ib0", "10.8.0.1/24", "10.8.0.2/24");
    expect_choice(NULL, "10.8.0.1:0");
    add_cable("eth0", "10.9.0.1/24", "10.9.0.2/24");
    ip(0, "route add default via 10.9.0.2");
    expect_choice(NULL, "10.9.0.1:0");
    expect_choice("absent0,docker0,eth0", "172.17.0.1:0");
    ip(0, "link set eth0 down");
    expect_choice(NULL, "10.8.0.1:0");
    expect_choice("eth0,six0", "[fd09::1]:0");
}

static cf_status dial_two_nodes(const struct cf_job *job)
{
    return job->layout->nodes == 2 ? dial_neighbours(job) : CHECK(job->layout->nodes == 2);
}

static void namespaces_are_nodes_and_meet_over_either_ip(void **state)
{
    static const char *const names[] = {"eth0", "six0", "near0", NULL};

    (void)state;
    /* So that an interface's index differs between the namespaces. */
    ip(1, "link add spare0 type veth peer name spare1");
    add_cable("eth0", "10.9.0.1/24", "10.9.0.2/24");
    add_cable("six0", "fd09::1/64", "fd09::2/64");
    add_cable("near0", "fe80::1/64", "fe80::2/64");
    for (size_t i = 0; i < CF_COUNT_OF(names); i++) {
        plan("0101", 0, names[i]);
        meeting_set_then(dial_two_nodes);
        expect_meeting(4, CF_OK, "");
    }
}

static void an_agreed_id_is_heard_whatever_its_name_resolves_to(void **state)
{
    unsigned char key[CF_ID_KEY_SIZE];
    struct cf_id id;

    (void)state;
    add_cable("eth0", "10.9.0.1/24", "10.9.0.2/24");
    assert_int_equal(cf_random_fill(key, sizeof key), CF_OK);
    assert_int_equal(cf_id_agree("10.9.0.1", 65536, key, &id), CF_ERROR_ARGUMENT);
    assert_int_equal(cf_id_agree("10.9.0.1", 4000, key, &id), CF_OK);
    for (int named = 0; named < 2; named++) {
        plan("010", 0, named ? "eth0" : NULL);
        meeting_set_id(&id);
        meeting_set_then(dial_two_nodes);
        /* Stands for a name that is 127.0.1.1 on its own host. */
        assert_int_equal(cf_id_agree("127.0.1.1", 4000, key, &guests[0].id), CF_OK);
        guests[0].id.by_name = true;
        guests[2].id = guests[0].id;
        expect_meeting(3, CF_OK, "");
    }
    plan("01", 0, "lo");
    meeting_set_id(&id);
    meeting_set_timeout(0.5);
    ranks_expect(meeting_run(2, RANK_THREADS), 1, CF_ERROR_TIMEOUT, "listens on 127.0.0.1:4000");
}

static void an_agreed_id_is_heard_off_the_named_interface(void **state)
{
    static const char *const own_addresses[] = {"10.9.0.1", "10.9.0.1", "127.0.1.1"};
    unsigned char key[CF_ID_KEY_SIZE];
    struct cf_id id;

    (void)state;
    add_cable("eth0", "10.9.0.1/24", "10.9.0.2/24");
    add_cable("ib0", "10.8.0.1/24", "10.8.0.2/24");
    assert_int_equal(cf_random_fill(key, sizeof key), CF_OK);
    assert_int_equal(cf_id_agree("10.9.0.1", 4000, key, &id), CF_OK);
    for (size_t i = 0; i < CF_COUNT_OF(own_addresses); i++) {
        plan("01", 0, "ib0");
        meeting_set_id(&id);
        meeting_set_then(dial_two_nodes);
        assert_int_equal(cf_id_agree(own_addresses[i], 4000, key, &guests[0].id), CF_OK);
        guests[0].id.by_name = i > 0;
        expect_meeting(2, CF_OK, "");
    }
}

static void one_host_id_in_two_namespaces_is_refused(void **state)
{
    static const char *const places[] = {"001", "011"};

    (void)state;
    add_cable("eth0", "10.9.0.1/24", "10.9.0.2/24");
    for (int with_hub = 0; with_hub < 2; with_hub++) {
        plan(places[with_hub], 0, NULL);
        guests[2].settings.host_id = "same";
        guests[with_hub ? 0 : 1].settings.host_id = "same";
        expect_meeting(3, CF_ERROR_MISMATCH, "and rank 2 (same) count as one node");
    }
}

/* CF_ERROR_SYSTEM and not CF_ERROR_TIMEOUT shows that the caller did not wait to the end. */
static void a_hopeless_address_fails_before_the_timeout(void **state)
{
    const struct rank_result *results;

    (void)state;
    add_cable("eth0", "10.9.0.1/24", "10.7.0.2/24");
    plan("011", 0, NULL);
    assert_int_equal(cf_id_create(&(struct cf_settings){.ifname = "lo"}, &guests[2].id), CF_OK);
    guests[0].patience.timeout_ns = CF_SECOND;
    results = meeting_run(3, RANK_THREADS);
    ranks_expect(results, 1, CF_ERROR_TIMEOUT, "listens on 10.9.0.1:");
    ranks_expect(results + 1, 1, CF_ERROR_SYSTEM, "at 10.9.0.1:");
    ranks_expect(results + 1, 1, CF_ERROR_SYSTEM, "Network is unreachable");
    ranks_expect(results + 2, 1, CF_ERROR_SYSTEM, "a loopback address");
    ranks_expect(results + 1, 2, CF_ERROR_SYSTEM, "COLLFORGE_IFNAME");
}

static void rank_0_must_run_where_the_id_was_made(void **state)
{
    (void)state;
    add_cable("eth0", "10.9.0.1/24", "10.9.0.2/24");
    plan("01", 1, NULL);
    meeting_set_timeout(0.5);
    expect_meeting(2, CF_ERROR_TIMEOUT, "rank 0 must run ");
}

static void dropped_packets_are_told_apart(void **state)
{
    (void)state;
    add_cable("eth0", "10.9.0.1/24", "10.9.0.2/24");
    ip(1, "neighbour add 10.9.0.1 lladdr 02:00:00:00:00:99 dev eth0");
    plan("01", 0, NULL);
    meeting_set_timeout(0.5);
    ranks_expect(meeting_run(2, RANK_THREADS) + 1, 1, CF_ERROR_TIMEOUT, "nothing comes back");
}

static cf_status dial_hastily(const struct cf_job *job)
{
    guests[job->world->rank].patience.timeout_ns = CF_SECOND;
    return cf_bootstrap_agree(job->world, CF_OK) == CF_OK ? dial_neighbours(job) : CF_ERROR_PEER;
}

static void a_peer_that_cannot_be_reached_fails_everyone(void **state)
{
    static const struct {
        const char *ifname;
        cf_status status;
        const char *text;
    } cases[] = {
        {"lo", CF_ERROR_SYSTEM, "a loopback address"},
        {"apart0", CF_ERROR_SYSTEM, "Network is unreachable; set COLLFORGE_IFNAME"},
        {"lossy0", CF_ERROR_TIMEOUT, "nothing comes back"},
    };

    (void)state;
    add_cable("eth0", "10.9.0.1/24", "10.9.0.2/24");
    add_cable("apart0", "10.8.0.1/24", "10.7.0.2/24");
    add_cable("lossy0", "10.6.0.1/24", "10.6.0.2/24");
    ip(1, "neighbour add 10.6.0.1 lladdr 02:00:00:00:00:99 dev lossy0");
    for (size_t i = 0; i < CF_COUNT_OF(cases); i++) {
        const struct rank_result *results;

        plan("001", 0, "eth0");
        meeting_set_then(cases[i].status == CF_ERROR_TIMEOUT ? dial_hastily : dial_neighbours);
        guests[1].settings.ifname = cases[i].ifname;
        results = meeting_run(3, RANK_THREADS);
        ranks_expect(results, 3, cases[i].status, "): cannot reach rank 1 (");
        ranks_expect(results, 3, cases[i].status, cases[i].text);
    }
}

static void a_socket_that_connects_to_itself_is_given_up(void **state)
{
    struct cf_address address = {.version = 4, .port = 40000, .bytes = {127, 0, 0, 1}};
    int fd;

    (void)state;
    ip(0, "link set lo up");
    if (!write_file("/proc/sys/net/ipv4/ip_local_port_range", "40000 40000"))
        skip();
    fd = cf_tcp_connect(&address);
    assert_int_equal(poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 30000), 1);
    assert_int_equal(cf_address_of(fd).port, address.port);
    assert_int_not_equal(cf_tcp_outcome(fd), 0);
    cf_fd_close(&fd);
    fd = cf_tcp_listen(&address);
    assert_true(fd >= 0);
    cf_fd_close(&fd);
}

/* A user namespace gives anyone the right to make network namespaces, and none over the host's. */
static bool isolate(void)
{
    char map[32];

    snprintf(map, sizeof map, "0 %u 1", geteuid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && write_file("/proc/self/uid_map", map);
}

#define IN_NEW_SPACES(test) cmocka_unit_test_setup(test, make_spaces)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_SPACES(one_node_needs_no_network),
        IN_NEW_SPACES(the_best_interface_is_chosen),
        IN_NEW_SPACES(namespaces_are_nodes_and_meet_over_either_ip),
        IN_NEW_SPACES(an_agreed_id_is_heard_whatever_its_name_resolves_to),
        IN_NEW_SPACES(an_agreed_id_is_heard_off_the_named_interface),
        IN_NEW_SPACES(one_host_id_in_two_namespaces_is_refused),
        IN_NEW_SPACES(a_hopeless_address_fails_before_the_timeout),
        IN_NEW_SPACES(rank_0_must_run_where_the_id_was_made),
        IN_NEW_SPACES(dropped_packets_are_told_apart),
        IN_NEW_SPACES(a_peer_that_cannot_be_reached_fails_everyone),
        IN_NEW_SPACES(a_socket_that_connects_to_itself_is_given_up),
    };

    if (!isolate()) {
        perror("skipped: cannot make namespaces");
        return SKIPPED;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
