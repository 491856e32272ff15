/* The addresses here are only passed around: nothing listens at them or calls them. */
#include "runtime/bootstrap/directory.h"
#include "tests/bootstrap/ranks.h"
#include "tests/unit.h"

enum {
    RANKS = 12,
    NODES = 3
};

static int node_of(int rank)
{
    return rank % NODES;
}

/* Ranks 4, 8 and 9 each differ from their nodes' first in one thing. */
static struct cf_place place_of(int rank)
{
    return (struct cf_place){
        {4, (uint16_t)(1000 + rank), rank == 4, {127, 0, rank == 8, (unsigned char)node_of(rank)}},
        .network = rank == 9 ? 2 : 1};
}

static cf_status look_all_up(const struct cf_job *job, void *context)
{
    struct cf_place own = place_of(job->layout->rank);
    struct cf_directory directory;
    cf_status status = cf_directory_make(&directory, job, &own);

    (void)context;
    if (status == CF_OK && directory.owner_count != NODES + 3)
        status = cf_fail(CF_ERROR_MISMATCH, "%d addresses are kept", directory.owner_count);
    for (int rank = 0; rank < RANKS && status == CF_OK; rank++) {
        struct cf_place found = cf_directory_find(&directory, rank);
        struct cf_place wanted = place_of(rank);

        if (memcmp(&found, &wanted, sizeof found) != 0)
            status = cf_fail(CF_ERROR_MISMATCH, "rank %d is listed wrongly", rank);
    }
    cf_directory_free(&directory);
    return status;
}

TEST(each_rank_is_found_and_a_nodes_address_kept_once)
{
    ranks_expect(job_run(&(struct job_plan){RANKS, .node_of = node_of, .body = look_all_up}), RANKS,
                 CF_OK, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rank_is_found_and_a_nodes_address_kept_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
