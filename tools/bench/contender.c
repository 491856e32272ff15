/* Collforge as a library under test. */
#include "tools/bench/measure.h"

static void require(cf_status status, const cf_comm *comm)
{
    if (status != CF_OK)
        cf_die("%s", cf_comm_error(comm));
}

static void call(void *comm, const struct cf_workload *workload, CUstream stream)
{
    require(cf_workload_call(workload, comm, stream), comm);
}

static void check(void *comm)
{
    require(cf_comm_sync(comm), comm);
}

static void close_contender(struct cf_contender *contender)
{
    require(cf_comm_destroy(contender->state), NULL);
    /* Until then, other ranks may have the buffers mapped. */
    cf_team_barrier(contender->seat->member);
    cf_seat_free(contender->seat, contender->send);
    cf_seat_free(contender->seat, contender->recv);
}

void cf_contender_open(struct cf_contender *contender, const struct cf_seat *seat,
                       const struct cf_bench_options *options)
{
    size_t bytes = cf_bench_capacity(options);
    cf_comm *comm;
    cf_region *region;

    require(cf_team_join(seat->member, NULL, &comm), NULL);
    *contender = (struct cf_contender){
        .seat = seat,
        .state = comm,
        .send = cf_seat_alloc(seat, bytes),
        .recv = cf_seat_alloc(seat, bytes),
        .call = call,
        .check = check,
        .close = close_contender,
    };
    if (options->registered) {
        require(cf_comm_register(comm, contender->send, bytes, &region), comm);
        require(cf_comm_register(comm, contender->recv, bytes, &region), comm);
    }
}
