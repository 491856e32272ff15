/* Collforge as a library under test. */
#include "tools/bench/measure.h"

#include <stdlib.h>

struct state {
    const struct cf_member *member;
    cf_comm *comm;
    char *buffers[CF_CONTENDER_BUFFERS];
    cf_region *regions[CF_CONTENDER_BUFFERS];
    int buffer_count;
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

    for (int i = 0; i < state->buffer_count; i++)
        require(state, cf_comm_deregister(comm, state->regions[i]));
    state->comm = NULL;
    if (comm != state->member->job)
        require(state, cf_comm_destroy(comm));
    /* Until then, other ranks may have the buffers mapped. */
    cf_team_barrier(state->member);
    for (int i = 0; i < state->buffer_count; i++)
        cf_seat_free(contender->seat, state->buffers[i]);
    free(state);
}

static char *new_buffer(const struct cf_contender *contender, size_t bytes, bool registered)
{
    struct state *state = contender->state;
    int index = state->buffer_count++;
    char *buffer = cf_seat_alloc(contender->seat, bytes);

    state->buffers[index] = buffer;
    if (registered)
        require(state, cf_comm_register(state->comm, buffer, bytes, &state->regions[index]));
    return buffer;
}

/* `comm` is NULL for a new one. */
static void begin(struct cf_contender *contender, const struct cf_seat *seat, cf_comm *comm)
{
    struct state *state = cf_allocate(sizeof *state);
    cf_comm_config config = CF_COMM_CONFIG_INIT;

    *state = (struct state){.member = seat->member, .comm = comm};
    if (seat->memory == CF_MEMORY_HOST)
        config.device = CF_DEVICE_NONE;
    if (!comm)
        require(state, cf_team_join(seat->member, &config, &state->comm));
    if (!cf_comm_transport(state->comm, seat->memory))
        cf_team_die(seat->member, "not every rank has joined with a GPU: use --memory host");
    *contender = (struct cf_contender){
        .seat = seat,
        .state = state,
        .transport = cf_comm_transport(state->comm, seat->memory),
        .call = call,
        .check = check,
        .new_buffer = new_buffer,
        .close = close_contender,
    };
}

void cf_contender_join(struct cf_contender *contender, const struct cf_seat *seat)
{
    begin(contender, seat, NULL);
}

void cf_contender_open(struct cf_contender *contender, const struct cf_seat *seat,
                       const struct cf_bench_options *options)
{
    struct cf_workload largest = options->workload;
    size_t offset = options->offset * cf_dtype_size(largest.data.dtype);
    size_t send_bytes = cf_bench_capacity(options);
    size_t recv_bytes = send_bytes;

    if (seat->memory == CF_MEMORY_HOST) {
        largest.count = options->counts[options->size_count - 1];
        send_bytes = cf_workload_send_bytes(&largest, seat->member);
        recv_bytes = cf_workload_recv_bytes(&largest, seat->member);
    }
    begin(contender, seat, seat->member->job);
    contender->send = new_buffer(contender, offset + send_bytes, options->registered) + offset;
    contender->recv = new_buffer(contender, offset + recv_bytes, options->registered) + offset;
}
