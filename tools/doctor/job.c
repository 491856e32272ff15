#include "tools/doctor/job.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/wait.h"
#include "tools/doctor/apart.h"
#include "tools/doctor/collective.h"
#include "tools/doctor/library.h"
#include "tools/doctor/summary.h"

#define TRANSPORT "COLLFORGE_TRANSPORT"

/* With no driver and over TCP, so that a node on which either is broken can still say so. */
static cf_status join(const struct cf_node *node, cf_comm **comm)
{
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    const char *given = getenv(TRANSPORT);
    char transport[64];
    cf_status status;

    if (!cf_library.allreduce)
        return cf_fail(CF_ERROR_NOT_BUILT, "this package has no allreduce: build it with that op");
    snprintf(transport, sizeof transport, "%s", given ? given : "");
    config.device = CF_DEVICE_NONE;
    /* Longer than a node takes on which everything hangs. */
    config.timeout = 2 * cf_seconds(node->settings.detection_timeout_ns) +
                     2 * cf_seconds(node->patience_ns) + 60;
    setenv(TRANSPORT, "tcp", 1);
    status = cf_library.comm_init_env(&config, comm);
    setenv(TRANSPORT, transport, 1);
    return status == CF_OK ? CF_OK : cf_fail(status, "%s", cf_library.last_error());
}

static cf_status take_greatest(cf_comm *comm, void *data, size_t count, cf_dtype dtype)
{
    cf_status status =
        cf_library.allreduce(comm, data, data, count, dtype, CF_MAX, CF_MEMORY_HOST, NULL);

    return status == CF_OK ? CF_OK : cf_fail(status, "%s", cf_library.comm_error(comm));
}

static cf_status broadcast(cf_comm *comm, void *data, size_t bytes, int from)
{
    if (cf_library.comm_rank(comm) != from)
        memset(data, 0, bytes);
    return take_greatest(comm, data, bytes, CF_U8);
}

/* Leaves on all ranks the check of the lowest rank that failed, or else rank 0's. */
static cf_status run_collective(cf_comm *comm, const struct cf_node *node, int device,
                                struct cf_check *check)
{
    struct cf_place place = {
        .rank = cf_library.comm_rank(comm), .ranks = cf_library.comm_size(comm), .device = device};
    int32_t from_end;
    cf_status status;

    /* If this fails, all ranks get an id that init turns down. */
    if (place.rank == 0)
        cf_library.unique_id_create(&place.id);
    status = broadcast(comm, &place.id, sizeof place.id, 0);
    if (status != CF_OK)
        return status;
    *check = cf_collective_run_in_job(node, &place);
    from_end = check->outcome == CF_FAILED ? place.ranks - place.rank : 0;
    status = take_greatest(comm, &from_end, 1, CF_I32);
    if (status != CF_OK)
        return status;
    return broadcast(comm, check, sizeof *check, from_end ? place.ranks - from_end : 0);
}

static cf_status examine_nodes(cf_comm *comm, struct cf_node *node, struct cf_job_report *report)
{
    int own_rank = cf_library.comm_rank(comm);
    int own = -1; /* the node that this rank is the first of */

    for (int rank = 0; rank < report->ranks; rank++) {
        if (cf_library.comm_node(comm, rank) != report->node_count)
            continue;
        if (rank == own_rank)
            own = report->node_count;
        report->node_count++;
    }
    report->nodes = calloc((size_t)report->node_count + 1, sizeof *report->nodes);
    if (!report->nodes)
        return cf_fail_memory();
    if (own >= 0) {
        cf_node_examine(node);
        cf_summary_make(node, &report->nodes[own]);
    }
    return take_greatest(comm, report->nodes, (size_t)report->node_count * sizeof *report->nodes,
                         CF_U8);
}

static cf_status examine(cf_comm *comm, struct cf_node *node, struct cf_job_report *report)
{
    cf_status status = examine_nodes(comm, node, report);

    if (status == CF_OK)
        status = run_collective(comm, node, CF_DEVICE_NONE, &report->on_host);
    if (status != CF_OK || report->on_host.outcome == CF_FAILED)
        return status;
    for (int i = 0; i < report->node_count; i++)
        if (!report->nodes[i].gpus_work)
            return CF_OK;
    return run_collective(comm, node, CF_DEVICE_AUTO, &report->on_gpus);
}

static cf_status take_part(struct cf_node *node, bool json, bool *ok)
{
    struct cf_job_report report = {0};
    cf_comm *comm = NULL;
    cf_status status = join(node, &comm);

    if (status != CF_OK)
        return status;
    report.ranks = cf_library.comm_size(comm);
    status = examine(comm, node, &report);
    if (status == CF_OK) {
        if (cf_library.comm_rank(comm) == 0)
            (json ? cf_job_report_print_json : cf_job_report_print)(&report);
        fflush(stdout);
        *ok = cf_job_report_is_ok(&report);
        /* A barrier: launchers end all ranks as soon as one exits with 1. */
        take_greatest(comm, &(char){0}, 1, CF_U8);
    }
    free(report.nodes);
    cf_library.comm_destroy(comm);
    return status;
}

static int complain(const struct cf_node *node, const char *cause)
{
    fprintf(stderr, "error: %s cannot take part in the job: %s\n", node->host, cause);
    return EXIT_FAILURE;
}

/*
 * The library signs off from the launcher only at an exit with 0, and otherwise has it kill all
 * ranks and print into the report. So a child takes part, and this process gives the status.
 */
int cf_job_examine(struct cf_node *node, bool json)
{
    bool *ok = cf_apart_memory(sizeof *ok);
    int state = 0;
    pid_t child;

    signal(SIGCHLD, SIG_DFL);
    child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        exit(take_part(node, json, ok) == CF_OK ? EXIT_SUCCESS : complain(node, cf_last_error()));
    }
    /* Each of the child's waits has a deadline. */
    if (child < 0 || waitpid(child, &state, 0) < 0)
        return complain(node, strerror(errno));
    if (WIFSIGNALED(state))
        return complain(node, strsignal(WTERMSIG(state)));
    return state == 0 && *ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
