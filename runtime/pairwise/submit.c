/* From a group of sends and receives to a call. */
#include <stdlib.h>

#include "base/text.h"
#include "runtime/communicator.h"

/* A transfer's place in the call: its peer and direction, and under them its index. */
#define KEY_INDEX_BITS 32

struct group {
    const char *transfers;
    size_t size; /* of each */
    size_t count;
    char refusal[CF_MESSAGE_MAX / 4]; /* the first reason for one, if any */
};

static const cf_transfer *transfer_at(const struct group *group, size_t index)
{
    return (const void *)(group->transfers + index * group->size);
}

/* For the reason that the last error gives. */
static void refuse(struct group *group, size_t index)
{
    if (group->refusal[0])
        return;
    if (group->count > 1)
        cf_text_append(group->refusal, sizeof group->refusal, "transfer %zu: ", index);
    cf_text_append(group->refusal, sizeof group->refusal, "%s", cf_last_error());
}

/* These return whether the transfer can be taken, and else leave the cause as the last error. */

static bool has_peer(const cf_transfer *transfer, int ranks)
{
    if (transfer->direction != CF_SEND && transfer->direction != CF_RECV)
        return cf_fail(false, "%d is no cf_direction", (int)transfer->direction);
    if (transfer->peer < 0 || transfer->peer >= ranks)
        return cf_fail(false, "the peer is %d, but the ranks are 0 to %d", transfer->peer,
                       ranks - 1);
    return true;
}

static bool is_whole(const cf_transfer *transfer, size_t size)
{
    if (transfer->size != size)
        return cf_fail(false, "it has no size: set that to sizeof(cf_transfer)");
    for (size_t i = sizeof *transfer; i < size; i++)
        if (((const char *)transfer)[i] != 0)
            return cf_fail(false, "it sets a field that only a later release knows");
    if (transfer->refusal)
        return cf_fail(false, "%s", *transfer->refusal ? transfer->refusal : "it gives no reason");
    if (!cf_dtype_name(transfer->dtype))
        return cf_fail(false, "%d is no cf_dtype", (int)transfer->dtype);
    return true;
}

static bool are_counterparts(const cf_leg *send, const cf_leg *recv)
{
    uintptr_t from = (uintptr_t)send->buffer;
    uintptr_t to = (uintptr_t)recv->buffer;

    if (send->bytes != recv->bytes || send->dtype != recv->dtype)
        return cf_fail(false, "the rank's send to itself has another count or type");
    if (from != to && (from - to < send->bytes || to - from < send->bytes))
        return cf_fail(false, "the rank's send to itself overlaps this receive");
    return true;
}

static int by_key(const void *a, const void *b)
{
    const uint64_t *first = a;
    const uint64_t *second = b;

    return (*first > *second) - (*first < *second);
}

/* A transfer that names no peer has no one to tell, and is left out. Returns how many are in. */
static size_t sort_legs(cf_comm *comm, struct group *group)
{
    uint64_t *keys = comm->leg_keys;
    size_t count = 0;

    for (size_t i = 0; i < group->count; i++) {
        const cf_transfer *transfer = transfer_at(group, i);
        uint64_t end = (uint64_t)transfer->peer * 2 + (transfer->direction == CF_RECV);

        if (!is_whole(transfer, group->size))
            refuse(group, i);
        if (has_peer(transfer, comm->layout.ranks))
            keys[count++] = end << KEY_INDEX_BITS | i;
        else
            refuse(group, i);
    }
    qsort(keys, count, sizeof *keys, by_key);
    for (size_t i = 0; i < count; i++) {
        const cf_transfer *transfer = transfer_at(group, (uint32_t)keys[i]);

        comm->legs[i] =
            (cf_leg){transfer->buffer, cf_bytes(1, transfer->count, transfer->dtype),
                     transfer->peer, transfer->direction == CF_RECV, (uint16_t)transfer->dtype};
    }
    return count;
}

static void check_self(const cf_comm *comm, struct group *group, size_t count)
{
    const cf_leg *legs = comm->legs;
    size_t first = 0;
    size_t ways[2] = {0};

    while (first < count && legs[first].peer != comm->layout.rank)
        first++;
    for (size_t i = first; i < count && legs[i].peer == comm->layout.rank; i++)
        ways[legs[i].receives]++;
    if (ways[0] != ways[1]) {
        cf_error_set("one group must hold both a rank's send to itself and its receive");
        refuse(group, (uint32_t)comm->leg_keys[first]);
    }
    for (size_t i = first + ways[0]; !group->refusal[0] && i < first + 2 * ways[0]; i++)
        if (!are_counterparts(&legs[i - ways[0]], &legs[i]))
            refuse(group, (uint32_t)comm->leg_keys[i]);
}

/* What is wrong here leaves no way to tell the peers. */
static cf_status check_group(const cf_comm *comm, const cf_op *op, const cf_transfer *transfers,
                             size_t count)
{
    size_t most = cf_pairwise_max_legs(comm->layout.ranks);

    if (!op || op->size < offsetof(cf_op, relay) + sizeof op->relay ||
        op->run != cf_flow_pairwise || !op->relay)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "cf_pairwise_submit: the op needs cf_flow_pairwise and a relay kernel");
    if (count > 0 &&
        (!transfers ||
         transfers->size < offsetof(cf_transfer, refusal) + sizeof transfers->refusal ||
         transfers->size % _Alignof(cf_transfer) != 0))
        return cf_fail(CF_ERROR_ARGUMENT, "%s: give transfers whose size is sizeof(cf_transfer)",
                       op->name);
    if (count > most)
        return cf_fail(CF_ERROR_ARGUMENT,
                       "%s: a group takes up to %zu transfers, and none of these %zu was made: "
                       "divide them",
                       op->name, most, count);
    return CF_OK;
}

cf_status cf_pairwise_submit(cf_comm *comm, const cf_op *op, const cf_transfer *transfers,
                             size_t count, cf_memory memory, cf_stream stream)
{
    cf_call call = {sizeof call, op, memory, stream, .dtype = CF_U8};
    struct group group;

    if (cf_comm_usable(comm, op ? op->name : __func__) != CF_OK)
        return CF_ERROR_ARGUMENT;
    if (check_group(comm, op, transfers, count) != CF_OK)
        return cf_comm_result(comm, CF_ERROR_ARGUMENT);
    if (count == 0)
        return cf_comm_status(comm);
    group = (struct group){(const char *)transfers, transfers->size, count, ""};
    call.legs = comm->legs;
    call.leg_count = sort_legs(comm, &group);
    check_self(comm, &group, call.leg_count);
    for (size_t i = 0; i < call.leg_count; i++)
        if (__builtin_add_overflow(call.count, call.legs[i].bytes, &call.count))
            call.count = SIZE_MAX;
    call.refusal = group.refusal[0] ? group.refusal : NULL;
    return cf_call_submit(comm, &call);
}
