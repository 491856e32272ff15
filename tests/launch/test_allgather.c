/* cf_comm_init_allgather, with threads as ranks. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <collforge/allreduce.h>
#include <collforge/launch.h>

#include "tests/unit.h"

/* The layout that every release keeps. */
enum {
    RANKS = 3,
    RECORD_BYTES = 768,
    WIRE_VERSION_AT = 4
};

struct rank {
    int slot;
    int rank;
    int ranks;
    cf_comm_config config;
    bool wants_no_result;
    int garbled_byte; /* of its record, or -1 */

    cf_status status;
    char message[2048];
    int sum;
};

static struct rank ranks[RANKS];
static unsigned char records[RANKS][RECORD_BYTES];
static pthread_barrier_t barrier;

static int allgather(const void *mine, void *all, size_t bytes, void *context)
{
    const struct rank *self = context;

    if (bytes != RECORD_BYTES)
        return 1;
    memcpy(records[self->slot], mine, bytes);
    if (self->garbled_byte >= 0)
        records[self->slot][self->garbled_byte] ^= 0x40;
    pthread_barrier_wait(&barrier);
    memcpy(all, records, sizeof records);
    return 0;
}

static void *run_rank(void *argument)
{
    struct rank *self = argument;
    cf_comm *comm = NULL;

    self->status = cf_comm_init_allgather(allgather, self, self->rank, self->ranks, &self->config,
                                          self->wants_no_result ? NULL : &comm);
    if (self->status == CF_OK)
        self->status =
            cf_allreduce(comm, &self->rank, &self->sum, 1, CF_I32, CF_SUM, CF_MEMORY_HOST, NULL);
    snprintf(self->message, sizeof self->message, "%s", cf_last_error());
    cf_comm_destroy(comm);
    return NULL;
}

static void run(void)
{
    pthread_t threads[RANKS];

    pthread_barrier_init(&barrier, NULL, RANKS);
    for (int i = 0; i < RANKS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_rank, &ranks[i]), 0);
    for (int i = 0; i < RANKS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
}

static void all_fail(cf_status status, const char *culprit, const char *cause)
{
    run();
    for (int i = 0; i < RANKS; i++) {
        assert_int_equal(ranks[i].status, status);
        assert_contains(ranks[i].message, culprit);
        assert_contains(ranks[i].message, cause);
    }
}

static int reset(void **state)
{
    (void)state;
    for (int i = 0; i < RANKS; i++) {
        ranks[i] = (struct rank){.slot = i,
                                 .rank = i,
                                 .ranks = RANKS,
                                 .config = CF_COMM_CONFIG_INIT,
                                 .garbled_byte = -1};
        ranks[i].config.device = CF_DEVICE_NONE;
    }
    return setenv("COLLFORGE_IFNAME", "lo", 1);
}

TEST(ranks_join_with_a_new_id_each_time)
{
    unsigned char first[RECORD_BYTES];

    run();
    memcpy(first, records[0], sizeof first);
    ranks[2].config.host_id = "elsewhere";
    run();
    assert_memory_not_equal(first, records[0], sizeof first);
    for (int i = 0; i < RANKS; i++) {
        assert_int_equal(ranks[i].status, CF_OK);
        assert_int_equal(ranks[i].sum, 0 + 1 + 2);
    }
}

TEST(another_wire_version_fails_all)
{
    ranks[1].garbled_byte = WIRE_VERSION_AT;
    all_fail(CF_ERROR_MISMATCH, "rank 1 (", "wire version");
}

TEST(a_record_that_is_not_ours_fails_all)
{
    ranks[2].garbled_byte = 0;
    all_fail(CF_ERROR_MISMATCH, "rank 2", "not Collforge's");
}

TEST(a_wrong_rank_fails_all)
{
    ranks[2].rank = 1;
    all_fail(CF_ERROR_MISMATCH, "rank 2 (", "calls itself rank 1");
    ranks[2].rank = RANKS;
    all_fail(CF_ERROR_ARGUMENT, "rank 2 (", "no rank 3 among 3");
}

TEST(a_wrong_count_fails_all)
{
    ranks[1].ranks = RANKS + 1;
    all_fail(CF_ERROR_MISMATCH, "calls itself", "of 4");
}

TEST(one_ranks_bad_argument_fails_all)
{
    ranks[2].config.timeout = -1;
    all_fail(CF_ERROR_ARGUMENT, "rank 2 (", "timeout");
    ranks[1].wants_no_result = true;
    all_fail(CF_ERROR_ARGUMENT, "rank 1 (", "comm is NULL");
}

TEST(a_rank_0_that_cannot_make_the_id_fails_all)
{
    setenv("COLLFORGE_IFNAME", "nosuch0", 1);
    all_fail(CF_ERROR_ARGUMENT, "rank 0 (", "nosuch0");
}

static int fail_with_5(const void *mine, void *all, size_t bytes, void *context)
{
    (void)mine, (void)all, (void)bytes, (void)context;
    return 5;
}

TEST(a_failed_or_missing_function_is_an_error)
{
    cf_comm *comm = (cf_comm *)&barrier;

    assert_int_equal(cf_comm_init_allgather(fail_with_5, NULL, 0, 2, NULL, &comm), CF_ERROR_SYSTEM);
    assert_contains(cf_last_error(), "returned 5");
    assert_null(comm);
    assert_int_equal(cf_comm_init_allgather(NULL, NULL, 0, 2, NULL, &comm), CF_ERROR_ARGUMENT);
    assert_int_equal(cf_comm_init_allgather(fail_with_5, NULL, 0, 0, NULL, &comm),
                     CF_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(ranks_join_with_a_new_id_each_time, reset),
        cmocka_unit_test_setup(another_wire_version_fails_all, reset),
        cmocka_unit_test_setup(a_record_that_is_not_ours_fails_all, reset),
        cmocka_unit_test_setup(a_wrong_rank_fails_all, reset),
        cmocka_unit_test_setup(a_wrong_count_fails_all, reset),
        cmocka_unit_test_setup(one_ranks_bad_argument_fails_all, reset),
        cmocka_unit_test_setup(a_rank_0_that_cannot_make_the_id_fails_all, reset),
        cmocka_unit_test_setup(a_failed_or_missing_function_is_an_error, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
