/*
 * Communicators leave nothing behind, whether they were used or their init ran out of something.
 * CF_TEST_CYCLES is how many are made and destroyed.
 */
#include <stdio.h>
#include <string.h>

#include "tests/stress/ledger.h"
#include "tests/stress/variables.h"

#define ARENA ((size_t)1 << 20)

enum {
    /* The driver starts threads and fills pools of its own at first. */
    WARM_UP_CYCLES = 3,
    TIMEOUT_S = 20
};

/* The stand-in imitates no kernel but the relay. */
static bool can_call(const struct rig *rig)
{
#ifdef STAND_IN
    return strcmp(cf_comm_transport(rig->comm, rig_memory), "gpu") != 0;
#else
    return rig->comm != NULL;
#endif
}

static void use(struct rig *rig)
{
    cf_region *regions[2];
    int sum = 1;

    OK(rig, cf_allreduce(rig->comm, &sum, &sum, 1, CF_I32, CF_SUM, CF_MEMORY_HOST, NULL));
    CHECK(sum == rig->ranks, "the sum is %d", sum);
    rig_register(rig, true, regions);
    rig_barrier(rig);
    if (can_call(rig))
        rig_run(rig, rig_workload((enum cf_collective)(rig->seed % CF_COLLECTIVES), SMALL, 0),
                (struct layout){0});
}

static void destroy(struct rig *rig)
{
    rig_barrier(rig);
    CHECK(cf_comm_destroy(rig->comm) == CF_OK, "%s", cf_last_error());
    rig->comm = NULL;
    rig_barrier(rig);
}

static void cycle(struct rig *rig, long count)
{
    for (long i = 0; i < count; i++) {
        rig_rejoin(rig, TIMEOUT_S);
        use(rig);
        destroy(rig);
    }
}

/* Of the whole GPU, so nothing else may be using it. */
static size_t free_gpu_memory(void)
{
    size_t available = 0;
#ifdef KERNELS
    PFN_cuMemGetInfo_v3020 get_info;
    size_t total;

    cf_cuda_load("cuMemGetInfo_v2", &get_info);
    CF_CUDA(get_info(&available, &total));
#endif
    return available;
}

static void cycles(struct rig *rig)
{
    long count = number_from("CF_TEST_CYCLES", CYCLES);
    /* Threads share one ledger, and would count each other's looking. */
    bool counts = rig->rank == 0 || !rig->seat.member->threads;
    struct census before = {{0}};
    size_t available;

    destroy(rig);
    cycle(rig, WARM_UP_CYCLES);
    available = free_gpu_memory();
    if (counts)
        before = ledger_census();
    rig_barrier(rig);
    cycle(rig, count);
    if (counts)
        ledger_expect(&before, "after the cycles");
    CHECK(free_gpu_memory() >= available, "free GPU memory fell from %zu to %zu bytes", available,
          free_gpu_memory());
    if (rig->rank == 0)
        printf("%ld cycles\n", count);
}

#ifndef KERNELS
static void expect_named_once(const struct rig *rig, int victim, const char *occasion)
{
    char name[32];

    snprintf(name, sizeof name, "rank %d (node%d)", victim, rig->seat.member->nodes[victim]);
    CHECK((rig->rank == victim || strstr(cf_last_error(), name)) &&
              !strstr(cf_last_error(), "): rank "),
          "%s: %s", occasion, cf_last_error());
}

/* Returns whether init made that many requests. */
static bool starve(struct rig *rig, int victim, long request)
{
    const struct cf_member *member = rig->seat.member;
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    struct census before = ledger_census();
    cf_unique_id id = {{0}};
    char host_id[32];
    char occasion[128];
    const char *failed;
    cf_status status;

    snprintf(host_id, sizeof host_id, "node%d", member->nodes[rig->rank]);
    config.host_id = host_id;
    config.timeout = TIMEOUT_S;
    config.device = rig_memory == CF_MEMORY_HOST ? CF_DEVICE_NONE : CF_DEVICE_AUTO;
    if (rig->rank == 0)
        OK(rig, cf_unique_id_create(&id));
    cf_team_broadcast(member, &id, sizeof id);

    ledger_fail_in(rig->rank == victim ? request : 0);
    status = cf_comm_init(&id, rig->rank, rig->ranks, &config, &rig->comm);
    failed = ledger_failed();
    ledger_fail_in(0);

    snprintf(occasion, sizeof occasion, "rank %d, with request %ld of rank %d failing (%s)",
             rig->rank, request, victim, failed ? failed : "not here");
    CHECK(status != CF_ERROR_TIMEOUT, "%s: %s", occasion, cf_last_error());
    if (status != CF_OK)
        expect_named_once(rig, victim, occasion);
    CHECK(cf_team_max(member, status != CF_OK) == (status != CF_OK), "%s: only others failed",
          occasion);
    CHECK((status == CF_OK) == (rig->comm != NULL), "%s: %s", occasion, cf_status_string(status));
    if (status == CF_OK)
        use(rig);
    destroy(rig);
    ledger_expect(&before, occasion);
    if (cf_team_max(member, failed != NULL) > 0)
        return true;
    OK(rig, status);
    return false;
}

static void shortage(struct rig *rig)
{
    CHECK(!rig->seat.member->threads, "each rank needs a ledger of its own: use processes");
    destroy(rig);
    cycle(rig, 1);
    for (int victim = 0; victim < rig->ranks; victim++) {
        long request = 1;

        while (starve(rig, victim, request))
            request++;
        CHECK(request > 10, "only %ld requests were seen", request - 1);
        if (rig->rank == 0)
            printf("failed each of the %ld requests of rank %d\n", request - 1, victim);
    }
}
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"cycles", cycles, 2, THREADS, ARENA, "a"},
        {"cycles_across_nodes", cycles, 3, THREADS, ARENA, "aab"},
#ifndef KERNELS
        {"shortage", shortage, 2, PROCESSES, ARENA, "a"},
        {"shortage", shortage, 3, PROCESSES, ARENA, "aab"},
#endif
#ifdef STAND_IN
        {"cycles", cycles, 2, THREADS, ARENA, "!a"},
        {"shortage", shortage, 2, PROCESSES, ARENA, "!a"},
#endif
    };

    rig_memory = MEMORY;
    setenv("COLLFORGE_IFNAME", "lo", 0);
    setenv("COLLFORGE_LOG", "error", 0);
#ifdef STAND_IN
    setenv("COLLFORGE_LIBCUDA", STAND_IN, 1);
    ledger_stand_in = STAND_IN;
#endif
    return rig_main(argc, argv, scenarios, CF_COUNT_OF(scenarios));
}
