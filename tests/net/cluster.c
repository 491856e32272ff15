#include "tests/net/cluster.h"

#include <pthread.h>
#include <stdio.h>

struct member members[MAX_MEMBERS];

static int member_count;
static int descriptors_before;
static struct cf_id id;
static cluster_step current_step;
static struct rank_result results[MAX_MEMBERS];

static void *run_step(void *argument)
{
    struct member *member = argument;
    struct rank_result *result = &results[member->rank];

    result->status = current_step(member);
    snprintf(result->message, sizeof result->message, "%s", cf_last_error());
    return NULL;
}

void on_all(cluster_step step)
{
    pthread_t threads[MAX_MEMBERS] = {0};

    current_step = step;
    for (int rank = 0; rank < member_count; rank++)
        assert_int_equal(pthread_create(&threads[rank], NULL, run_step, &members[rank]), 0);
    for (int rank = 0; rank < member_count; rank++)
        pthread_join(threads[rank], NULL);
}

void expect_on_all(cf_status status, const char *text)
{
    ranks_expect(results, member_count, status, text);
}

static cf_status join(struct member *member)
{
    cf_status status = cf_bootstrap_join(&member->world, &id, member->rank, member_count,
                                         &member->settings, &member->patience, CF_OK);

    return status == CF_OK ? cf_layout_make(&member->layout, &member->world) : status;
}

void gather_cluster(int ranks)
{
    descriptors_before = descriptors_open();
    member_count = ranks;
    for (int rank = 0; rank < ranks; rank++) {
        struct member *member = &members[rank];

        *member = (struct member){.rank = rank,
                                  .settings = {.host_id = member->host, .ifname = "lo"},
                                  .patience = {.timeout_ns = 20 * CF_SECOND},
                                  .job = {&member->world, &member->layout, &member->settings}};
        snprintf(member->host, sizeof member->host, "node%d", rank);
    }
    assert_int_equal(cf_id_create(&members[0].settings, &id), CF_OK);
    on_all(join);
    expect_on_all(CF_OK, "");
}

int disband_cluster(void **state)
{
    (void)state;
    for (int rank = 0; rank < member_count; rank++) {
        cf_layout_free(&members[rank].layout);
        cf_bootstrap_close(&members[rank].world);
    }
    cf_log_set_level(CF_LOG_WARN);
    return descriptors_open() == descriptors_before ? 0 : -1;
}
