#include <collforge/sendrecv.h>

#include <collforge/flow.h>

static const char *const kernels[] = {"sendrecv_agree", "sendrecv_group", NULL};

CF_OP_DEFINE(sendrecv, .kernels = kernels, .plan = cf_plan_pairwise, .run = cf_flow_pairwise,
             .relay = "sendrecv_relay", .overlaps = 1);

cf_status cf_sendrecv(cf_comm *comm, const cf_transfer *transfers, size_t count, cf_memory memory,
                      cf_stream stream)
{
    return cf_pairwise_submit(comm, &cf_op_sendrecv, transfers, count, memory, stream);
}

cf_status cf_send(cf_comm *comm, const void *send, size_t count, cf_dtype dtype, int peer,
                  cf_memory memory, cf_stream stream)
{
    cf_transfer transfer = {sizeof transfer, CF_SEND, peer, (void *)send, count, dtype, NULL};

    return cf_sendrecv(comm, &transfer, 1, memory, stream);
}

cf_status cf_recv(cf_comm *comm, void *recv, size_t count, cf_dtype dtype, int peer,
                  cf_memory memory, cf_stream stream)
{
    cf_transfer transfer = {sizeof transfer, CF_RECV, peer, recv, count, dtype, NULL};

    return cf_sendrecv(comm, &transfer, 1, memory, stream);
}
