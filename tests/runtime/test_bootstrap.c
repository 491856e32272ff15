/* Meeting by unique id, and what happens when a rank is missing, wrong or gone. */
#include <string.h>
#include <unistd.h>

#include "runtime/bootstrap/socket.h"
#include "tests/runtime/support.h"

static const struct cf_patience patient = {.timeout_ns = 30 * CF_SECOND};
static const struct cf_patience hasty = {.timeout_ns = CF_SECOND};

static struct {
    struct cf_id id;
    struct {
        int rank;
        int ranks;
        const struct cf_patience *patience;
        struct cf_bootstrap bootstrap;
    } seats[CF_MAX_RANKS];
    struct outcome outcomes[CF_MAX_RANKS];
} job;

static void plan_job(int ranks, const struct cf_patience *patience)
{
    cf_unique_id id;

    assert_int_equal(cf_unique_id_create(&id), CF_OK);
    assert_int_equal(cf_id_read(&id, &job.id), CF_OK);
    for (int i = 0; i < CF_MAX_RANKS; i++) {
        job.seats[i].rank = i;
        job.seats[i].ranks = ranks;
        job.seats[i].patience = patience;
    }
}

static cf_status join(int index)
{
    return cf_bootstrap_join(&job.seats[index].bootstrap, &job.id, job.seats[index].rank,
                             job.seats[index].ranks, job.seats[index].patience, CF_OK);
}

/* Joins, does `context` if that is a function, and leaves. */
static cf_status visit(int index, void *context)
{
    cf_status (**then)(struct cf_bootstrap *) = (cf_status(**)(struct cf_bootstrap *))context;
    cf_status status = join(index);

    if (status == CF_OK && then)
        status = (*then)(&job.seats[index].bootstrap);
    cf_bootstrap_close(&job.seats[index].bootstrap);
    return status;
}

static void run_job(int threads, cf_status (*then)(struct cf_bootstrap *))
{
    int descriptors = open_descriptors();

    run_threads(threads, visit, then ? (void *)&then : NULL, job.outcomes);
    assert_int_equal(open_descriptors(), descriptors);
}

/* Each rank passes on a pipe that holds one letter for every peer. */
static cf_status swap_pipes(struct cf_bootstrap *bootstrap)
{
    char letters[CF_MAX_RANKS];
    int square = bootstrap->rank * bootstrap->rank;
    int squares[CF_MAX_RANKS];
    int fds[CF_MAX_RANKS];
    int ends[2];
    cf_status status;

    memset(letters, 'a' + bootstrap->rank, sizeof letters);
    if (pipe(ends) != 0 || write(ends[1], letters, sizeof letters) != sizeof letters)
        return cf_fail_errno("pipe");
    status = cf_bootstrap_exchange(
        bootstrap, CF_OK, &(struct cf_exchange){&square, squares, sizeof square, ends, fds});
    for (int rank = 0; status == CF_OK && rank < bootstrap->ranks; rank++) {
        char letter = 0;

        if (squares[rank] != rank * rank ||
            (rank != bootstrap->rank && (read(fds[rank], &letter, 1) != 1 || letter != 'a' + rank)))
            status = cf_fail(CF_ERROR_SYSTEM, "wrong data from rank %d", rank);
        cf_fd_close(&fds[rank]);
    }
    close(ends[0]);
    close(ends[1]);
    return status;
}

static void data_and_descriptors_reach_every_rank(void **state)
{
    (void)state;
    for (int ranks = 1; ranks <= CF_MAX_RANKS; ranks += 5) {
        plan_job(ranks, &patient);
        run_job(ranks, swap_pipes);
        expect_all(job.outcomes, ranks, CF_OK, "");
    }
}

static cf_status fail_on_rank_2(struct cf_bootstrap *bootstrap)
{
    cf_status own = bootstrap->rank == 2 ? cf_fail(CF_ERROR_DRIVER, "no GPU here") : CF_OK;
    cf_status status = cf_bootstrap_agree(bootstrap, own);

    /* The ranks are still in step. */
    return cf_bootstrap_agree(bootstrap, CF_OK) == CF_OK ? status : CF_ERROR_SYSTEM;
}

static void one_ranks_error_is_everyones(void **state)
{
    (void)state;
    plan_job(4, &patient);
    run_job(4, fail_on_rank_2);
    expect_all(job.outcomes, 4, CF_ERROR_DRIVER, "rank 2 (");
    expect_all(job.outcomes, 4, CF_ERROR_DRIVER, "): no GPU here");
}

static void missing_ranks_are_listed_when_the_first_gives_up(void **state)
{
    (void)state;
    plan_job(4, &patient);
    job.seats[1].rank = 2;
    job.seats[1].patience = &hasty;
    run_job(2, NULL);
    expect_all(job.outcomes, 2, CF_ERROR_TIMEOUT, "for rank 1, rank 3:");
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void a_missing_hub_is_named_and_progress_is_made_meanwhile(void **state)
{
    int calls = 0;
    struct cf_patience busy = {CF_SECOND / 5, count_call, &calls, NULL};

    (void)state;
    plan_job(2, &busy);
    job.seats[0].rank = 1;
    run_job(1, NULL);
    expect_all(job.outcomes, 1, CF_ERROR_TIMEOUT, "for rank 0:");
    assert_true(calls > 0);
}

static void ranks_that_are_numbered_wrongly_fail_together(void **state)
{
    (void)state;
    for (int twice = 0; twice < 2; twice++) {
        plan_job(3, &patient);
        job.seats[2].rank = twice;
        run_job(3, NULL);
        expect_all(job.outcomes, 3, CF_ERROR_MISMATCH, "two ranks call themselves rank");
    }
    plan_job(2, &patient);
    job.seats[1].ranks = 3;
    run_job(2, NULL);
    expect_all(job.outcomes, 2, CF_ERROR_MISMATCH, "counts 3 ranks and rank 0 counts 2");
}

static int leaver;

static cf_status leave_or_agree(struct cf_bootstrap *bootstrap)
{
    return bootstrap->rank == leaver ? CF_OK : cf_bootstrap_agree(bootstrap, CF_OK);
}

static void a_rank_that_has_gone_is_named(void **state)
{
    (void)state;
    plan_job(3, &patient);
    leaver = 2;
    run_job(3, leave_or_agree);
    expect_all(job.outcomes, 2, CF_ERROR_PEER, "rank 2 (");
    plan_job(3, &patient);
    leaver = 0;
    run_job(3, leave_or_agree);
    expect_all(job.outcomes + 1, 2, CF_ERROR_PEER, "rank 0 (");
}

/* Before rank 1 joins: a silent caller, one with rubbish, and a rank 1 with the wrong secret. */
static cf_status join_after_strays(int index, void *context)
{
    struct cf_wait wait = cf_wait_begin(&patient);
    struct cf_id wrong = job.id;
    struct cf_bootstrap impostor;
    int strays[2];
    cf_status status;

    if (index == 0)
        return visit(0, context);
    strays[0] = cf_socket_connect(&job.id, &wait);
    strays[1] = cf_socket_connect(&job.id, &wait);
    cf_socket_send(strays[1], "rubbish", 7, strays[0], &wait);
    wrong.secret[1] ^= 1;
    status = cf_bootstrap_join(&impostor, &wrong, 1, 2, &patient, CF_OK);
    cf_bootstrap_close(&impostor);
    status = status == CF_ERROR_PEER ? visit(1, context) : CF_ERROR_SYSTEM;
    cf_fd_close(&strays[0]);
    cf_fd_close(&strays[1]);
    return status;
}

static void strays_neither_get_in_nor_stall_the_join(void **state)
{
    int descriptors = open_descriptors();

    (void)state;
    plan_job(2, &patient);
    run_threads(2, join_after_strays, NULL, job.outcomes);
    expect_all(job.outcomes, 2, CF_OK, "");
    assert_int_equal(open_descriptors(), descriptors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(data_and_descriptors_reach_every_rank),
        cmocka_unit_test(one_ranks_error_is_everyones),
        cmocka_unit_test(missing_ranks_are_listed_when_the_first_gives_up),
        cmocka_unit_test(a_missing_hub_is_named_and_progress_is_made_meanwhile),
        cmocka_unit_test(ranks_that_are_numbered_wrongly_fail_together),
        cmocka_unit_test(a_rank_that_has_gone_is_named),
        cmocka_unit_test(strays_neither_get_in_nor_stall_the_join),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
