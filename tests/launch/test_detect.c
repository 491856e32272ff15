/* Environments, and what is made of each. */
#include <stdio.h>

#include "base/text.h"
#include "runtime/launch/detect.h"
#include "tests/unit.h"

/* Of two values for a name the first counts, so inner launchers are written first. */
#define BATCH "SLURM_JOB_ID=7 SLURM_CLUSTER_NAME=c SLURM_NTASKS=8 SLURM_PROCID=0 "
#define STEP                                                                                       \
    "SLURM_STEP_ID=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NODELIST=n[3-4] " BATCH
#define STEP_OF_ONE "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 " STEP
#define STEP_PMIX "PMIX_NAMESPACE=slurm.pmix.7.2 PMIX_RANK=1 " STEP
#define STEP_PMI2 "PMI_FD=9 PMI_JOBID=7.2 PMI_RANK=1 PMI_SIZE=4 " STEP
#define PTY "SLURM_PTY_PORT=4000 SLURM_PROCID=0 "
#define MPIRUN "PMIX_NAMESPACE=123 PMIX_RANK=2 OMPI_COMM_WORLD_SIZE=3 "
#define SINGLETON "PMIX_NAMESPACE=123 PMIX_RANK=0 OMPI_MCA_ess=singleton "
#define HYDRA "PMI_FD=6 PMI_RANK=4 PMI_SIZE=5 MPI_LOCALNRANKS=5 "
#define MASTER "MASTER_ADDR=head MASTER_PORT=29500 "
#define BY_HAND "RANK=5 WORLD_SIZE=6 " MASTER
#define TORCHRUN "TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=0 LOCAL_WORLD_SIZE=3 " BY_HAND

struct row {
    const char *environment;
    const char *expected;
};

static const struct cf_scene plain;

static cf_status detect(const char *environment, struct cf_scene scene, struct cf_launch *launch)
{
    static char words[1024];
    const char *entries[64] = {0};
    char *rest = words;

    snprintf(words, sizeof words, "%s", environment);
    for (size_t i = 0; rest; i++)
        entries[i] = strsep(&rest, " ");
    scene.environment = entries;
    return cf_launch_detect(&scene, launch);
}

static struct cf_launch detected(const char *environment)
{
    struct cf_launch launch;

    assert_int_equal(detect(environment, plain, &launch), CF_OK);
    return launch;
}

static void check(const struct row *rows, size_t count, struct cf_scene scene)
{
    static const char *const names[] = {"none", "pmix", "pmi", "slurm", "torch"};

    for (const struct row *row = rows; row < rows + count; row++) {
        struct cf_launch launch;
        char found[CF_MESSAGE_MAX];

        if (detect(row->environment, scene, &launch) == CF_OK)
            snprintf(found, sizeof found, "%s %d/%d", names[launch.launcher], launch.rank,
                     launch.ranks);
        else
            snprintf(found, sizeof found, "%s", cf_last_error());
        if (!strstr(found, row->expected))
            fail_msg("%s\ngives \"%s\", not \"%s\"", row->environment, found, row->expected);
    }
}

TEST(one_launcher)
{
    static const struct row rows[] = {
        {"", "none 0/1"},
        {"RANK=captain PMI_FD= WORLD_SIZE=", "none 0/1"},
        {"RANK=0 WORLD_SIZE=1", "none 0/1"},
        {"WORLD_SIZE=1 " MASTER, "none 0/1"},
        {MPIRUN, "pmix 2/3"},
        {"PMIX_NAMESPACE=prterun-1 PMIX_RANK=2", "pmix 2/0"},
        {HYDRA, "pmi 4/5"},
        {"PMI_PORT=h:1 PMI_ID=3", "pmi 3/0"},
        {BATCH, "none 0/1"},
        {"SLURM_STEP_ID=4294967290 " BATCH, "none 0/1"},
        {"SLURM_STEP_ID=-6 " BATCH, "none 0/1"},
        {STEP, "slurm 1/4"},
        {"SLURM_STEPID=0 SLURM_PROCID=5 " BATCH, "slurm 5/8"},
        {STEP_OF_ONE, "none 0/1"},
        {STEP_PMIX, "pmix 1/4"},
        {STEP_PMI2, "slurm 1/4"},
        {"PMI_RANK=1 PMI_SIZE=4 PALS_RANKID=1 " STEP, "slurm 1/4"},
        {TORCHRUN, "torch 5/6"},
        {BY_HAND, "torch 5/6"},
        {BY_HAND "PALS_RANKID=5 MV2_COMM_WORLD_SIZE=6", "torch 5/6"},
    };

    check(rows, CF_COUNT_OF(rows), plain);
}

TEST(the_inner_launcher_counts)
{
    static const struct row rows[] = {
        {TORCHRUN STEP, "torch 5/6"},
        {TORCHRUN STEP_PMIX, "torch 5/6"},
        {TORCHRUN MPIRUN STEP_PMI2, "torch 5/6"},
        {"RANK=1 WORLD_SIZE=2 " TORCHRUN HYDRA, "torch 1/2"},
        {BY_HAND STEP, "torch 5/6"},
        {BY_HAND MPIRUN, "torch 5/6"},
        {BY_HAND STEP_OF_ONE, "torch 5/6"},
        {MPIRUN BATCH, "pmix 2/3"},
        {MPIRUN STEP, "pmix 2/3"},
        {MPIRUN STEP_PMIX, "pmix 2/3"},
        {MPIRUN STEP_PMI2, "pmix 2/3"},
        {"OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0 " MPIRUN STEP, "none 0/1"},
        {HYDRA BATCH, "pmi 4/5"},
        {HYDRA STEP_PMIX, "pmi 4/5"},
        {HYDRA STEP_PMI2, "pmi 4/5"},
        {HYDRA MPIRUN, "pmi 4/5"},
        {"OMPI_COMM_WORLD_SIZE=9 " MPIRUN HYDRA, "pmix 2/9"},
        {"PMI_PORT=h:1 PMI_ID=3 MPI_LOCALNRANKS=5 " STEP_PMI2, "pmi 3/0"},
    };

    check(rows, CF_COUNT_OF(rows), plain);
}

TEST(stale_variables_do_not)
{
    static const struct row rows[] = {
        {"SLURM_STEP_ID=3 " STEP_PMIX, "slurm 1/4"},
        {"SLURM_STEP_ID=3 " STEP_PMI2, "slurm 1/4"},
        {"SLURM_STEP_ID=3 PMI_JOBID=7.3 " STEP_PMI2 STEP_PMIX, "slurm 1/4"},
        {"SLURM_STEP_ID=3 PMIX_NAMESPACE=slurm.pmix.7.3 " STEP_PMIX STEP_PMI2, "pmix 1/4"},
        {STEP "WORLD_SIZE=8 " MASTER, "slurm 1/4"},
        {STEP "RANK=0 WORLD_SIZE=4 " MASTER, "slurm 1/4"},
        {STEP "RANK=0 WORLD_SIZE=1", "slurm 1/4"},
        {MPIRUN "RANK=0 WORLD_SIZE=2 " MASTER, "pmix 2/3"},
    };

    check(rows, CF_COUNT_OF(rows), plain);
}

TEST(an_mpi_that_started_alone_is_no_launcher)
{
    static const struct row rows[] = {
        {SINGLETON, "none 0/1"},        {SINGLETON BY_HAND, "torch 5/6"},
        {SINGLETON STEP, "slurm 1/4"},  {SINGLETON "MV2_COMM_WORLD_SIZE=2", "mpirun_rsh"},
        {MPIRUN SINGLETON, "pmix 2/3"}, {STEP_PMIX SINGLETON, "pmix 1/4"},
    };

    check(rows, CF_COUNT_OF(rows), plain);
}

TEST(a_command_at_the_prompt_of_srun_pty_is_alone)
{
    static const struct row typed[] = {
        {PTY STEP, "none 0/1"},           {PTY STEP_PMIX, "none 0/1"},
        {PTY STEP_PMI2, "none 0/1"},      {MPIRUN PTY STEP, "pmix 2/3"},
        {HYDRA PTY STEP_PMI2, "pmi 4/5"}, {STEP, "slurm 1/4"},
    };

    check(typed, CF_COUNT_OF(typed), (struct cf_scene){.at_prompt = true});
    check(&(struct row){PTY STEP, "slurm 0/4"}, 1, plain);
}

TEST(a_batch_script_that_a_step_submitted_is_alone)
{
    static const struct row rows[] = {
        {STEP, "none 0/1"},
        {STEP_PMIX, "none 0/1"},
        {STEP_PMI2, "none 0/1"},
        {HYDRA STEP, "pmi 4/5"},
    };

    check(rows, CF_COUNT_OF(rows), (struct cf_scene){.in_batch_script = true});
}

TEST(a_job_that_cannot_join_is_an_error)
{
    static const struct row rows[] = {
        {"WORLD_SIZE=2", "WORLD_SIZE is set but RANK is not"},
        {"RANK=1 " MASTER, "RANK is set but WORLD_SIZE is not"},
        {"RANK=1", "RANK is set but WORLD_SIZE is not"},
        {"RANK=1 WORLD_SIZE=2", "but MASTER_ADDR is not"},
        {"RANK=1 WORLD_SIZE=2 MASTER_ADDR=h", "but MASTER_PORT is not"},
        {"TORCHELASTIC_RUN_ID=x " STEP, "but RANK is not"},
        {"RANK=6 " BY_HAND, "RANK is 6 and WORLD_SIZE is 6"},
        {"RANK=-1 " BY_HAND, "RANK is \"-1\""},
        {"WORLD_SIZE=4294967298 " BY_HAND, "WORLD_SIZE is \"4294967298\""},
        {"PMIX_RANK=1", "but PMIX_NAMESPACE is not"},
        {"PMIX_NAMESPACE=1", "but PMIX_RANK is not"},
        {"PMI_FD=6 PMI_RANK=0", "but PMI_SIZE is not"},
        {"PMI_FD=six " HYDRA, "PMI_FD is \"six\""},
        {"PMI_PORT=h:1", "but PMI_ID is not"},
        {"PMI_RANK=0 PMI_SIZE=2", "PMI_FD is not set"},
        {"OMPI_COMM_WORLD_SIZE=2", "PMIX_NAMESPACE is not set"},
        {"SLURM_PROCID=1 " BATCH, "but SLURM_STEP_ID is not"},
        {"SLURM_PROCID= " STEP, "but SLURM_PROCID is not"},
        {"SLURM_JOB_ID= " STEP, "but SLURM_JOB_ID is not"},
        {"MV2_COMM_WORLD_SIZE=2 " BATCH, "mpirun_rsh"},
        {"MV2_COMM_WORLD_SIZE=8 " STEP, "mpirun_rsh"},
        {"ALPS_APP_PE=0", "or set RANK, WORLD_SIZE"},
    };

    check(rows, CF_COUNT_OF(rows), plain);
}

static bool same_key(const char *a, const char *b)
{
    struct cf_launch first = detected(a);
    struct cf_launch second = detected(b);

    return strcmp(first.key, second.key) == 0;
}

TEST(the_key_is_the_jobs_own)
{
    assert_true(same_key(STEP, "SLURM_PROCID=3 " STEP));
    assert_false(same_key(STEP, "SLURM_CLUSTER_NAME=d " STEP));
    assert_false(same_key(STEP, "SLURM_JOB_ID=8 " STEP));
    assert_false(same_key(STEP, "SLURM_STEP_ID=3 " STEP));
    assert_false(same_key(STEP, "SLURM_RESTART_COUNT=1 " STEP));

    assert_false(same_key(TORCHRUN, "MASTER_ADDR=other " TORCHRUN));
    assert_false(same_key(TORCHRUN, "MASTER_PORT=1 " TORCHRUN));
    assert_false(same_key(TORCHRUN, "TORCHELASTIC_RUN_ID=x " TORCHRUN));
    assert_false(same_key("LOCAL_WORLD_SIZE=6 " TORCHRUN,
                          "LOCAL_WORLD_SIZE=6 TORCHELASTIC_RESTART_COUNT=1 " TORCHRUN));
    /* The agents of one job may differ in these. */
    assert_true(same_key(TORCHRUN STEP, "TORCHELASTIC_RESTART_COUNT=1 " TORCHRUN));

    assert_false(same_key(BY_HAND BATCH, BY_HAND "SLURM_JOB_ID=8 " BATCH));
    assert_false(same_key(BY_HAND STEP, BY_HAND "SLURM_STEP_ID=3 " STEP));
    assert_true(same_key(BY_HAND STEP_OF_ONE, BY_HAND "SLURM_STEP_ID=3 " STEP_OF_ONE));
}

TEST(rank_0s_host)
{
    static const struct row rows[] = {
        {STEP, "n3"},
        {MASTER STEP, "head"},
        {"SLURM_STEP_NODELIST=a,b[1-2] " STEP, "a"},
        {"SLURM_STEP_NODELIST=gpu-[007,009-012],x " STEP, "gpu-007"},
        {"SLURM_STEP_NODELIST=r[2-3]n[10,12]-ib " STEP, "r2n10-ib"},
        {"SLURM_STEP_NODELIST=cut[1 " STEP, "cut1"},
        {TORCHRUN STEP, "head"},
    };

    for (size_t i = 0; i < CF_COUNT_OF(rows); i++) {
        struct cf_launch launch = detected(rows[i].environment);

        assert_string_equal(launch.host, rows[i].expected);
    }
}

TEST(a_job_is_on_one_node_only_if_that_is_known)
{
    assert_false(detected(STEP).one_node);
    assert_true(detected("SLURM_STEP_NUM_NODES=1 " STEP).one_node);
    assert_false(detected(TORCHRUN).one_node);
    assert_true(detected("LOCAL_WORLD_SIZE=6 " TORCHRUN).one_node);
    assert_true(detected("MASTER_ADDR=127.0.1.1 " BY_HAND).one_node);
    assert_true(detected("MASTER_ADDR=localhost " BY_HAND).key_is_local);
    assert_false(detected("MASTER_ADDR=127.example " BY_HAND).one_node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_launcher),
        cmocka_unit_test(the_inner_launcher_counts),
        cmocka_unit_test(stale_variables_do_not),
        cmocka_unit_test(an_mpi_that_started_alone_is_no_launcher),
        cmocka_unit_test(a_command_at_the_prompt_of_srun_pty_is_alone),
        cmocka_unit_test(a_batch_script_that_a_step_submitted_is_alone),
        cmocka_unit_test(a_job_that_cannot_join_is_an_error),
        cmocka_unit_test(the_key_is_the_jobs_own),
        cmocka_unit_test(rank_0s_host),
        cmocka_unit_test(a_job_is_on_one_node_only_if_that_is_known),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
