/*
 * Who makes a call. The ranks vote through MPI, since one with nothing to move cannot know the kind
 * of memory. While calls are on host memory they skip that: Collforge's own agreement then tells
 * all ranks of one that needs a vote.
 */
#include "adapters/mpi/order.h"
#include "adapters/mpi/report.h"
#include "adapters/mpi/stage.h"

/* What any rank has. */
enum ballot {
    OBSTACLE = 1,
    ON_HOST = 2,
    ON_GPU = 4,
    NO_ROOM = 8,
    OTHER_CONTEXT = 16
};

/* The same on every rank. */
static bool is_declined(cf_status status)
{
    return status == CF_ERROR_REFUSED || status == CF_ERROR_MISMATCH ||
           status == CF_ERROR_NOT_BUILT;
}

/* Ranks cannot agree on where they stand after such an error, so none may fall back. */
static int fail(const struct cf_mpi_call *call, const struct cf_mpi_link *link)
{
    cf_mpi_log(CF_MPI_ERROR, "%s: %s", call->name, cf_comm_error(link->broken));
    PMPI_Comm_call_errhandler(call->comm, MPI_ERR_OTHER);
    return MPI_ERR_OTHER;
}

static int finish(const struct cf_mpi_call *call, struct cf_mpi_link *link, cf_comm *team,
                  cf_status status)
{
    if (status == CF_OK) {
        cf_mpi_count(true);
        return MPI_SUCCESS;
    }
    link->broken = team;
    return fail(call, link);
}

static int pass(const struct cf_mpi_call *call, const char *reason)
{
    cf_mpi_log(CF_MPI_DEBUG, "%s goes to MPI: %s", call->name, reason);
    return cf_mpi_pass(call);
}

static cf_status try_on_host(const struct cf_mpi_order *order, cf_comm *team)
{
    cf_status status = CF_ERROR_NOT_BUILT;

    if (!order->obstacle && !order->on_gpu)
        status = cf_mpi_order_submit(order, team, CF_MEMORY_HOST, NULL);
    /* An op that is not built does not meet the other ranks. */
    return status == CF_ERROR_NOT_BUILT
               ? cf_comm_refuse(team, "it asks for a vote", CF_MEMORY_HOST, NULL)
               : status;
}

static cf_status run_on_gpu(const struct cf_mpi_order *order, const struct cf_mpi_link *link)
{
    CUcontext before = cf_mpi_context_swap(link->context);
    cf_comm *team = link->gpu.comm;
    cf_status status;

    if (cf_mpi_cu.event_record(link->event, CU_STREAM_LEGACY) == CUDA_SUCCESS &&
        cf_mpi_cu.stream_wait(link->stream, link->event, 0) == CUDA_SUCCESS)
        status = cf_mpi_order_submit(order, team, CF_MEMORY_GPU, link->stream);
    else
        status = cf_comm_refuse(team, "it cannot wait for the default stream", CF_MEMORY_GPU,
                                link->stream);
    /* That has the verdict, and clears it. */
    if (status == CF_OK || status == CF_ERROR_REFUSED)
        status = cf_comm_sync(team);
    cf_mpi_context_swap(before);
    return status;
}

static unsigned ballot_of(const struct cf_mpi_order *order, const struct cf_mpi_link *link)
{
    bool other_context = link->gpu.comm && !cf_mpi_gpu_team_serves(link, order->context);

    return (order->obstacle ? OBSTACLE : 0) | (order->on_host ? ON_HOST : 0) |
           (order->on_gpu ? ON_GPU : 0) | (other_context ? OTHER_CONTEXT : 0) |
           ((link->host.comm && link->gpu.comm) || cf_mpi_has_room() ? 0 : NO_ROOM);
}

/* Collective. Returns why the team cannot take the call, or NULL. */
static const char *muster(struct cf_mpi_link *link, struct cf_mpi_team *team, unsigned vote,
                          CUcontext context)
{
    if (team == &link->gpu && vote & OTHER_CONTEXT) {
        if (team->joins_left == 0)
            return "a rank has changed its CUDA context too often";
        cf_mpi_team_leave(link, team);
    } else if (!team->comm && vote & NO_ROOM) {
        return "a rank has as many communicators as COLLFORGE_MPI_COMMS allows";
    }
    if (!team->comm && team->joins_left > 0)
        cf_mpi_team_join(link, team, context);
    return team->comm ? NULL : "the ranks could not join";
}

static int vote_and_run(const struct cf_mpi_order *order, struct cf_mpi_link *link)
{
    const struct cf_mpi_call *call = order->call;
    bool tried_on_host = link->skips_vote;
    unsigned vote = ballot_of(order, link);
    int code = PMPI_Allreduce(MPI_IN_PLACE, &vote, 1, MPI_UNSIGNED, MPI_BOR, call->comm);
    struct cf_mpi_team *team = vote & ON_GPU ? &link->gpu : &link->host;
    const char *obstacle;
    cf_status status;

    if (code != MPI_SUCCESS)
        return code;
    if (vote & ON_GPU)
        link->skips_vote = false;
    if (vote & OBSTACLE)
        return pass(call, order->obstacle ? order->obstacle : "another rank cannot take it");
    if (vote & ON_GPU && vote & ON_HOST)
        return pass(call, "host memory faces GPU memory");
    if (!(vote & (ON_GPU | ON_HOST)))
        return finish(call, link, NULL, CF_OK);
    if (vote & ON_HOST && tried_on_host)
        return pass(call, cf_comm_error(team->comm));
    obstacle = muster(link, team, vote, order->context);
    if (obstacle)
        return pass(call, obstacle);
    link->skips_vote = vote & ON_HOST;
    status = vote & ON_GPU ? run_on_gpu(order, link)
                           : cf_mpi_order_submit(order, team->comm, CF_MEMORY_HOST, NULL);
    return is_declined(status) ? pass(call, cf_comm_error(team->comm))
                               : finish(call, link, team->comm, status);
}

static int route_within(const struct cf_mpi_call *call, struct cf_mpi_link *link)
{
    struct cf_mpi_order order;

    if (link->broken)
        return fail(call, link);
    cf_mpi_order_make(call, link, &order);
    if (link->skips_vote) {
        cf_status status = try_on_host(&order, link->host.comm);

        if (!is_declined(status))
            return finish(call, link, link->host.comm, status);
    }
    return vote_and_run(&order, link);
}

/* Marks the buffers that count on this rank, and into how many parts they fall. */
static void count_parts(struct cf_mpi_call *call, bool is_inter)
{
    struct cf_mpi_buffer *whole = call->kind == CF_MPI_GATHER ? &call->recv : &call->send;
    struct cf_mpi_buffer *part = call->kind == CF_MPI_GATHER ? &call->send : &call->recv;
    int rank = 0;

    if (call->kind == CF_MPI_ALLREDUCE) {
        call->send.parts = call->send.address != MPI_IN_PLACE;
        call->recv.parts = 1;
    } else if (is_inter) {
        if (call->root == MPI_ROOT)
            PMPI_Comm_remote_size(call->comm, &whole->parts);
        part->parts = call->root != MPI_ROOT && call->root != MPI_PROC_NULL;
    } else {
        PMPI_Comm_rank(call->comm, &rank);
        if (rank == call->root)
            PMPI_Comm_size(call->comm, &whole->parts);
        part->parts = rank != call->root || part->address != MPI_IN_PLACE;
    }
}

int cf_mpi_route(struct cf_mpi_call *call)
{
    struct cf_mpi_link *link;
    int is_inter = 0;
    int code;

    if (call->comm == MPI_COMM_NULL)
        return pass(call, "its communicator is MPI_COMM_NULL");
    code = PMPI_Comm_test_inter(call->comm, &is_inter);
    if (code != MPI_SUCCESS)
        return code;
    count_parts(call, is_inter);
    if (is_inter)
        return pass(call, "it is on an inter-communicator");
    code = cf_mpi_link_of(call->comm, &link);
    if (code != MPI_SUCCESS)
        return code;
    return link ? route_within(call, link) : pass(call, "its communicator is being freed");
}
