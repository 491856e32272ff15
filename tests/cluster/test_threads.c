/* Ranks that are threads of one process, which ends as soon as any of them has an error. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <collforge.h>

#include "tests/unit.h"

/* The first two are on one node. Only a node's first rank has a sentry. */
enum {
    FIRST,
    SECOND,
    REMOTE,
    RANKS
};

static cf_unique_id id;
static int joined[2]; /* a pipe, with a byte from each rank that is ready */

static cf_comm *join(int rank)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    cf_comm *comm = NULL;

    config.device = CF_DEVICE_NONE;
    config.host_id = rank == REMOTE ? "b" : "a";
    config.timeout = 60;
    if (cf_comm_init(&id, rank, RANKS, &config, &comm) != CF_OK || write(joined[1], "", 1) != 1)
        _exit(1);
    return comm;
}

static void *stand_by(void *unused)
{
    join(FIRST);
    pause();
    return unused;
}

static _Noreturn void abort_and_exit(void)
{
    pthread_t first;
    cf_comm *comm;
    char byte;

    if (pthread_create(&first, NULL, stand_by, NULL) != 0)
        _exit(1);
    comm = join(SECOND);
    for (int rank = 0; rank < RANKS; rank++)
        if (read(joined[0], &byte, 1) != 1)
            _exit(1);
    _exit(cf_comm_abort(comm) != CF_OK);
}

TEST(a_thread_that_aborts_and_exits_is_named_on_other_nodes)
{
    /* The sentry's own look may come between the two, now and then. */
    for (int attempt = 0; attempt < 5; attempt++) {
        float value = 1;
        int result = -1;
        cf_comm *comm;
        pid_t node;

        assert_int_equal(cf_unique_id_create(&id), CF_OK);
        assert_int_equal(pipe(joined), 0);
        node = fork();
        assert_true(node >= 0);
        if (node == 0)
            abort_and_exit();
        comm = join(REMOTE);
        assert_int_equal(
            cf_allreduce(comm, &value, &value, 1, CF_F32, CF_SUM, CF_MEMORY_HOST, NULL),
            CF_ERROR_ABORTED);
        assert_contains(cf_comm_error(comm), "rank 1 (a) aborted");
        assert_int_equal(waitpid(node, &result, 0), node);
        assert_int_equal(result, 0);
        cf_comm_destroy(comm);
        close(joined[0]);
        close(joined[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_that_aborts_and_exits_is_named_on_other_nodes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
