/* A switchboard's sockets: strangers at its door, a forked child, and a lack of descriptors. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/bootstrap/door.h"
#include "runtime/bootstrap/socket.h"
#include "tests/net/boards.h"

enum {
    MOST_FDS = 512
};

/* The boards' doors, which are all that listens in this process. */
static int find_doors(int *doors)
{
    int count = 0;

    for (int fd = 3; fd < MOST_FDS && count < MAX_MEMBERS; fd++) {
        int listens = 0;

        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        if (listens && cf_address_of(fd).version)
            doors[count++] = fd;
    }
    return count;
}

static int call_as_stranger(int door)
{
    struct cf_address address = cf_address_of(door);
    int socket = cf_tcp_connect(&address);

    assert_true(socket >= 0);
    poll(&(struct pollfd){socket, POLLOUT, 0}, 1, 100);
    return socket;
}

TEST(a_full_backlog_is_no_loss_and_hides_none)
{
    int doors[MAX_MEMBERS];
    int strangers[3];

    open_boards(3);
    assert_int_equal(find_doors(doors), 3);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(listen(doors[i], 0), 0);
        strangers[i] = call_as_stranger(doors[i]);
    }
    reach_in_vain(0, 1, CF_SECOND / 100);
    assert_in_range(reach_in_vain(2, 1, CF_SECOND * 6 / 10), 1, 20);
    talk(2, 1);
    for (int i = 0; i < 3; i++) {
        close(strangers[i]);
        strangers[i] = call_as_stranger(doors[i]);
    }
    close_board(&members[1]);
    assert_contains(await_loss(boards[0], 1), "it has died, left or failed");
    for (int i = 0; i < 3; i++)
        close(strangers[i]);
}

TEST(strangers_get_nothing_and_harm_nothing)
{
    int doors[MAX_MEMBERS];
    int strangers[2 * (CF_DOOR_CALLERS + 10)];
    struct cf_manners wrong;
    char answer;

    open_boards(2);
    assert_int_equal(find_doors(doors), 2);
    wrong = cf_manners_in(&members[1].world, false, CF_PURPOSE_LINE);
    wrong.own.secret[1] ^= 1;
    assert_int_equal(cf_fd_make_room(2 * CF_COUNT_OF(strangers)), CF_OK);
    for (size_t i = 0; i < CF_COUNT_OF(strangers); i++) {
        strangers[i] = call_as_stranger(doors[i % 2]);
        if (i < 2)
            assert_true(cf_greeting_send(&wrong, strangers[i]));
    }
    talk(0, 1);
    for (size_t i = 0; i < CF_COUNT_OF(strangers); i++) {
        assert_true(recv(strangers[i], &answer, 1, 0) <= 0);
        close(strangers[i]);
    }
}

TEST(a_child_holds_none_of_the_sockets)
{
    int doors[MAX_MEMBERS];
    int stranger;
    int before;
    int status;
    pid_t child;

    gather_cluster(3);
    before = descriptors_open();
    on_all(open_members_board);
    expect_on_all(CF_OK, "");
    assert_int_equal(find_doors(doors), 3);
    stranger = call_as_stranger(doors[0]);
    reach_in_vain(0, 2, CF_SECOND / 200);
    reach_in_vain(2, 1, CF_SECOND / 200);
    connect_pair(0, 1);
    child = fork();
    if (child == 0) {
        cf_switchboard_close(boards[0]);
        _exit(descriptors_open() - before - 1);
    }
    close(stranger);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* Rank 0 cannot get its limit back, so it leaves its words in shared memory and exits. */
static cf_status run_out_of_descriptors(const struct cf_job *job, void *words)
{
    struct cf_switchboard *board = NULL;
    cf_status status = open_board(job, &board);

    if (status == CF_OK && job->layout->rank == 0) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
        cf_text_append(words, CF_MESSAGE_MAX, "%s", await_loss(board, 1));
        _exit(0);
    }
    if (status == CF_OK)
        status = cf_fail(CF_ERROR_PEER, "%s", await_loss(board, 0));
    cf_switchboard_close(board);
    return status;
}

TEST(no_descriptor_is_a_loss_that_says_so)
{
    char *words =
        mmap(NULL, CF_MESSAGE_MAX, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct job_plan plan = {2,
                            1,
                            .kind = RANK_PROCESSES,
                            .adjust = adjust,
                            .body = run_out_of_descriptors,
                            .context = words};

    assert_ptr_not_equal(words, MAP_FAILED);
    ranks_expect(job_run(&plan) + 1, 1, CF_ERROR_PEER, "it has died");
    assert_contains(words, "ulimit -n");
    munmap(words, CF_MESSAGE_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_full_backlog_is_no_loss_and_hides_none),
        CASE(strangers_get_nothing_and_harm_nothing),
        CASE(a_child_holds_none_of_the_sockets),
        cmocka_unit_test(no_descriptor_is_a_loss_that_says_so),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
