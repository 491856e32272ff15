/*
 * Launchers nest, and a process inherits the variables of all of them. From the inside out they are
 * taken to be: torchrun, mpirun or mpiexec, srun.
 */
#include "runtime/launch/detect.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define SLURM_NAMESPACE "slurm.pmix."
/* The numbers above this stand for the batch script, salloc's shell and the like. */
#define LAST_SLURM_STEP UINT64_C(0xfffffff0)

#define BY_HAND "or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT for each process"

/* NULL if unset or empty. */
static const char *get(const struct cf_scene *scene, const char *name)
{
    size_t length = strlen(name);

    for (const char *const *entry = scene->environment; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return (*entry)[length + 1] ? *entry + length + 1 : NULL;
    return NULL;
}

static const char *get_or(const struct cf_scene *scene, const char *name, const char *fallback)
{
    const char *text = get(scene, name);

    return text ? text : fallback;
}

/* -1 if unset or no number. */
static int number(const struct cf_scene *scene, const char *name)
{
    uint64_t value;

    return cf_text_to_number(get_or(scene, name, "-"), &value) && value <= INT_MAX ? (int)value
                                                                                   : -1;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static cf_status require(const struct cf_scene *scene, const char *name, const char *because)
{
    if (get(scene, name))
        return CF_OK;
    return cf_fail(CF_ERROR_ARGUMENT,
                   "%s is set but %s is not: pass all of the launcher's variables on to the "
                   "program, or unset %s to run alone",
                   because, name, because);
}

static cf_status read_number(const struct cf_scene *scene, const char *name, const char *because,
                             int *value)
{
    cf_status status = require(scene, name, because);

    *value = number(scene, name);
    if (status == CF_OK && *value < 0)
        return cf_fail(CF_ERROR_ARGUMENT, "%s is \"%s\": expected a whole number", name,
                       get_or(scene, name, ""));
    return status;
}

static cf_status read_place(const struct cf_scene *scene, const char *rank, const char *ranks,
                            const char *because, struct cf_launch *launch)
{
    cf_status status = read_number(scene, rank, because, &launch->rank);

    if (status == CF_OK)
        status = read_number(scene, ranks, because, &launch->ranks);
    if (status == CF_OK && launch->rank >= launch->ranks)
        return cf_fail(CF_ERROR_ARGUMENT, "%s is %d and %s is %d: ranks are numbered from 0", rank,
                       launch->rank, ranks, launch->ranks);
    return status;
}

/* Slurm */

static const char *step_variable(const struct cf_scene *scene)
{
    return get(scene, "SLURM_STEP_ID") ? "SLURM_STEP_ID" : "SLURM_STEPID";
}

static const char *step_tasks_variable(const struct cf_scene *scene)
{
    return get(scene, "SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
}

static const char *slurm_job(const struct cf_scene *scene)
{
    return get_or(scene, "SLURM_JOB_ID", get_or(scene, "SLURM_JOBID", ""));
}

/* Only one task of `srun --pty bash` has the terminal, so what is typed there runs alone. */
static bool in_step(const struct cf_scene *scene)
{
    const char *text = get(scene, step_variable(scene));
    uint64_t step;

    if (!text || scene->in_batch_script || (scene->at_prompt && get(scene, "SLURM_PTY_PORT")))
        return false;
    return cf_text_to_number(text, &step) && step <= LAST_SLURM_STEP;
}

static int step_tasks(const struct cf_scene *scene)
{
    return in_step(scene) ? number(scene, step_tasks_variable(scene)) : 0;
}

/* Whether "JOB.STEP" is this step, and not one that it was started from. */
static bool is_this_step(const struct cf_scene *scene, const char *name)
{
    const char *step = strrchr(name, '.');

    return in_step(scene) && step && strcmp(step + 1, get_or(scene, step_variable(scene), "")) == 0;
}

/* The first name of a list such as "rack[2-3]n[07,09-12],spare". */
static void first_node(const char *list, char *name, size_t capacity)
{
    while (*list && *list != ',') {
        bool range = *list == '[';
        size_t length = range ? strcspn(++list, ",-]") : strcspn(list, ",[");

        cf_text_append(name, capacity, "%.*s", (int)length, list);
        list += range ? strcspn(list, "]") : length;
        list += *list == ']';
    }
}

static void add_slurm_to_key(const struct cf_scene *scene, bool with_step, struct cf_launch *launch)
{
    cf_text_append(launch->key, sizeof launch->key, "Slurm job %.20s of %.64s, restart %.10s",
                   slurm_job(scene), get_or(scene, "SLURM_CLUSTER_NAME", "the cluster"),
                   get_or(scene, "SLURM_RESTART_COUNT", "0"));
    if (with_step)
        cf_text_append(launch->key, sizeof launch->key, ", step %.10s",
                       get_or(scene, step_variable(scene), ""));
}

static cf_status read_slurm(const struct cf_scene *scene, struct cf_launch *launch)
{
    const char *step = step_variable(scene);
    cf_status status = read_place(scene, "SLURM_PROCID", step_tasks_variable(scene), step, launch);

    if (status == CF_OK && !*slurm_job(scene))
        status = require(scene, "SLURM_JOB_ID", step);
    launch->launcher = CF_LAUNCHER_SLURM;
    launch->one_node = number(scene, "SLURM_STEP_NUM_NODES") == 1;
    launch->master_port = number(scene, "MASTER_PORT") > 0 ? number(scene, "MASTER_PORT") : 0;
    first_node(get_or(scene, "MASTER_ADDR", get_or(scene, "SLURM_STEP_NODELIST", "")), launch->host,
               sizeof launch->host);
    add_slurm_to_key(scene, true, launch);
    return status;
}

/* PMIx and PMI */

static bool has_pmix(const struct cf_scene *scene)
{
    const char *name = get(scene, "PMIX_NAMESPACE");

    if (name && starts_with(name, SLURM_NAMESPACE))
        return is_this_step(scene, name);
    /* With no mpirun above it, Open MPI's MPI_Init starts a server for its process alone. */
    if (strcmp(get_or(scene, "OMPI_MCA_ess", ""), "singleton") == 0 &&
        !get(scene, "OMPI_COMM_WORLD_SIZE"))
        return false;
    return name || get(scene, "PMIX_RANK");
}

static bool pmix_is_slurms(const struct cf_scene *scene)
{
    return starts_with(get_or(scene, "PMIX_NAMESPACE", ""), SLURM_NAMESPACE);
}

/* Hydra leaves an outer srun's PMI_JOBID in place, and sets MPI_LOCALNRANKS. */
static bool pmi_is_slurms(const struct cf_scene *scene)
{
    return get(scene, "PMI_JOBID") && *slurm_job(scene) && !get(scene, "MPI_LOCALNRANKS");
}

/*
 * Slurm's server takes one `init` from a task, in one version for all. That must be left to the
 * program's MPI, which may start at any time, so such a step joins like a plain one.
 */
static bool has_pmi(const struct cf_scene *scene)
{
    return !pmi_is_slurms(scene) && (get(scene, "PMI_FD") || get(scene, "PMI_PORT"));
}

static int pmix_ranks(const struct cf_scene *scene)
{
    int ranks = pmix_is_slurms(scene) ? step_tasks(scene) : number(scene, "OMPI_COMM_WORLD_SIZE");

    return ranks > 0 ? ranks : 0;
}

/* Nothing tells which of mpirun and mpiexec started the other, so the larger job counts. */
static bool pmi_is_inside_pmix(const struct cf_scene *scene)
{
    return pmix_is_slurms(scene) || get(scene, "PMI_PORT") ||
           number(scene, "PMI_SIZE") > pmix_ranks(scene);
}

static cf_status read_pmix(const struct cf_scene *scene, struct cf_launch *launch)
{
    cf_status status = read_number(scene, "PMIX_RANK", "PMIX_NAMESPACE", &launch->rank);

    launch->launcher = CF_LAUNCHER_PMIX;
    launch->ranks = pmix_ranks(scene);
    return status == CF_OK ? require(scene, "PMIX_NAMESPACE", "PMIX_RANK") : status;
}

static cf_status read_pmi(const struct cf_scene *scene, struct cf_launch *launch)
{
    cf_status status;

    launch->launcher = CF_LAUNCHER_PMI;
    launch->ranks = 0;
    launch->pmi_port = get(scene, "PMI_PORT");
    if (launch->pmi_port)
        return read_number(scene, "PMI_ID", "PMI_PORT", &launch->rank);
    status = read_number(scene, "PMI_FD", "PMI_FD", &launch->pmi_fd);
    return status == CF_OK ? read_place(scene, "PMI_RANK", "PMI_SIZE", "PMI_FD", launch) : status;
}

/* torchrun and its likes */

static bool is_loopback(const char *host)
{
    return strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           (starts_with(host, "127.") && !host[strspn(host, "0123456789.")]);
}

static void make_torch_key(const struct cf_scene *scene, struct cf_launch *launch)
{
    const char *run = get(scene, "TORCHELASTIC_RUN_ID");

    snprintf(launch->key, sizeof launch->key, "the job at %s:%d", launch->host,
             launch->master_port);
    if (run)
        cf_text_append(launch->key, sizeof launch->key, ", run %.128s", run);
    /* Each agent counts only the restarts that its own workers caused. */
    if (run && number(scene, "LOCAL_WORLD_SIZE") == launch->ranks)
        cf_text_append(launch->key, sizeof launch->key, ", restart %.10s",
                       get_or(scene, "TORCHELASTIC_RESTART_COUNT", "0"));
    /* With no agent to hold MASTER_PORT, two jobs on a node may have the same. */
    if (!run && *slurm_job(scene)) {
        cf_text_append(launch->key, sizeof launch->key, " in ");
        add_slurm_to_key(scene, step_tasks(scene) > 1, launch);
    }
}

static cf_status read_torch(const struct cf_scene *scene, const char *because,
                            struct cf_launch *launch)
{
    cf_status status;

    *launch = (struct cf_launch){.launcher = CF_LAUNCHER_TORCH};
    status = read_place(scene, "RANK", "WORLD_SIZE", because, launch);
    if (status != CF_OK || launch->ranks == 1)
        return status;
    status = require(scene, "MASTER_ADDR", "WORLD_SIZE");
    if (status == CF_OK)
        status = read_number(scene, "MASTER_PORT", "WORLD_SIZE", &launch->master_port);
    snprintf(launch->host, sizeof launch->host, "%s", get_or(scene, "MASTER_ADDR", ""));
    launch->key_is_local = is_loopback(launch->host);
    launch->one_node = launch->key_is_local || number(scene, "LOCAL_WORLD_SIZE") == launch->ranks;
    make_torch_key(scene, launch);
    return status;
}

/*
 * Scripts export RANK and WORLD_SIZE as copies of their launcher's, or for a whole node. These are
 * from an inner launcher only if they tell of more ranks than the outer one has.
 */
static const char *sign_of_torch(const struct cf_scene *scene, const struct cf_launch *outer)
{
    int ranks = number(scene, "WORLD_SIZE");

    if (outer->launcher != CF_LAUNCHER_NONE && outer->ranks != 1)
        return get(scene, "RANK") && outer->ranks > 0 && ranks > outer->ranks ? "RANK" : NULL;
    if (get(scene, "WORLD_SIZE"))
        return ranks != 1 || get(scene, "RANK") ? "WORLD_SIZE" : NULL;
    return number(scene, "RANK") >= (get(scene, "MASTER_ADDR") ? 0 : 1) ? "RANK" : NULL;
}

/* Fails if a launcher that we have no way into has started more than `ranks` processes. */
static cf_status refuse_others(const struct cf_scene *scene, int ranks)
{
    static const struct {
        const char *variable;
        bool is_count; /* else a rank, which leaves the count open */
        const char *launcher;
    } signs[] = {
        {"OMPI_COMM_WORLD_SIZE", true, "Open MPI, but PMIX_NAMESPACE is not set"},
        {"MV2_COMM_WORLD_SIZE", true, "MVAPICH's mpirun_rsh"},
        {"JSM_NAMESPACE_SIZE", true, "jsrun without PMIx"},
        {"FLUX_JOB_SIZE", true, "Flux without PMI"},
        {"HOROVOD_SIZE", true, "horovodrun without MPI"},
        {"PALS_RANKID", false, "Cray PALS without PMIx"},
        {"ALPS_APP_PE", false, "aprun"},
        {"PMI_SIZE", true, "a PMI launcher, but PMI_FD is not set"},
    };

    for (size_t i = 0; i < CF_COUNT_OF(signs); i++) {
        int value = number(scene, signs[i].variable);

        if (pmi_is_slurms(scene) && strcmp(signs[i].variable, "PMI_SIZE") == 0)
            continue;
        if (signs[i].is_count ? value > ranks : value >= 0 && ranks == 1)
            return cf_fail(CF_ERROR_UNSUPPORTED,
                           "cannot join this job: %s=%d tells of %s. Start it with mpirun, "
                           "mpiexec, srun or torchrun, " BY_HAND,
                           signs[i].variable, value, signs[i].launcher);
    }
    if (ranks == 1 && !get(scene, step_variable(scene)) && number(scene, "SLURM_PROCID") > 0)
        return require(scene, "SLURM_STEP_ID", "SLURM_PROCID");
    return CF_OK;
}

static cf_status read_outer(const struct cf_scene *scene, struct cf_launch *launch)
{
    if (has_pmi(scene) && (!has_pmix(scene) || pmi_is_inside_pmix(scene)))
        return read_pmi(scene, launch);
    if (has_pmix(scene))
        return read_pmix(scene, launch);
    return in_step(scene) ? read_slurm(scene, launch) : CF_OK;
}

static cf_status read_innermost(const struct cf_scene *scene, struct cf_launch *launch)
{
    const char *sign;
    cf_status status;

    if (get(scene, "TORCHELASTIC_RUN_ID"))
        return read_torch(scene, "TORCHELASTIC_RUN_ID", launch);
    status = read_outer(scene, launch);
    if (status != CF_OK)
        *launch = (struct cf_launch){.ranks = 1};
    sign = sign_of_torch(scene, launch);
    if (sign && (status == CF_OK || number(scene, "WORLD_SIZE") > 1))
        status = read_torch(scene, sign, launch);
    if (status != CF_OK || launch->launcher == CF_LAUNCHER_PMIX ||
        launch->launcher == CF_LAUNCHER_PMI)
        return status;
    return refuse_others(scene, launch->ranks);
}

cf_status cf_launch_detect(const struct cf_scene *scene, struct cf_launch *launch)
{
    cf_status status;

    *launch = (struct cf_launch){.ranks = 1};
    status = read_innermost(scene, launch);
    if (status == CF_OK && launch->ranks == 1)
        *launch = (struct cf_launch){.ranks = 1};
    return status;
}
