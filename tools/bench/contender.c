/* Collforge as a library under test. */
#include "tools/bench/measure.h"

#include <stdlib.h>

struct state {
    const struct cf_member *member;
    cf_comm *comm;
    cf_region *regions[2];
};

static void require(const struct state *state, cf_status status)
{
    if (status != CF_OK)
        cf_team_die(state->member, cf_comm_error(state->comm));
}

static void call(void *context, const struct cf_workload *workload, CUstream stream)
{
    const struct state *state = context;

    require(state, cf_workload_call(workload, state->comm, stream));
}

static void check(void *context)
{
    const struct state *state = context;

    require(state, cf_comm_sync(state->comm));
}

static void close_contender(struct cf_contender *contender)
{
    struct state *state = contender->state;
    cf_comm *comm = state->comm;

    for (int i = 0; i < 2; i++)
        require(state, cf_comm_deregister(comm, state->regions[i]));
    state->comm = NULL;
    if (comm != state->member->job)
        require(state, cf_comm_destroy(comm));
    /* Until then, other ranks may have the buffers mapped. */
    cf_team_barrier(state->member);
    cf_seat_free(contender->seat, contender->send);
    cf_seat_free(contender->seat, contender->recv);
    free(state);
}

void cf_contender_open(struct cf_contender *contender, const struct cf_seat *seat,
                       const struct cf_bench_options *options)
{
    struct state *state = cf_allocate(sizeof *state);
    struct cf_workload largest = options->workload;
    cf_comm_config config = CF_COMM_CONFIG_INIT;
    size_t send_bytes = cf_bench_capacity(options);
    size_t recv_bytes = send_bytes;

    *state = (struct state){.member = seat->member, .comm = seat->member->job};
    if (seat->memory == CF_MEMORY_HOST) {
        config.device = CF_DEVICE_NONE;
        largest.count = options->counts[options->size_count - 1];
        send_bytes = cf_workload_send_bytes(&largest, seat->member);
        recv_bytes = cf_workload_recv_bytes(&largest, seat->member);
    }
    if (!state->comm)
        require(state, cf_team_join(seat->member, &config, &state->comm));
    if (!cf_comm_transport(state->comm, seat->memory))
        cf_team_die(seat->member, "not every rank has joined with a GPU: use --memory host");
    *contender = (struct cf_contender){
        .seat = seat,
        .state = state,
        .send = cf_seat_alloc(seat, send_bytes),
        .recv = cf_seat_alloc(seat, recv_bytes),
        .transport = cf_comm_transport(state->comm, seat->memory),
        .call = call,
        .check = check,
        .close = close_contender,
    };
    if (options->registered) {
        require(state,
                cf_comm_register(state->comm, contender->send, send_bytes, &state->regions[0]));
        require(state,
                cf_comm_register(state->comm, contender->recv, recv_bytes, &state->regions[1]));
    }
}
