#include "tools/kit/workload.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <collforge.h>

#include "base/text.h"

/*
 * Inputs repeat after this many elements, so that gigabytes are made and checked at the speed of a
 * copy. It is prime: no stride or truncated offset in a kernel lands on equal data.
 */
enum {
    PERIOD = 16381
};

const char *const cf_collective_names[CF_COLLECTIVES] = {
    "allreduce", "scatter", "gather", "broadcast", "reduce", "allgather", "reduce_scatter"};

/* What a buffer holds: one part or one for each rank, on every rank or on the root alone. */
enum {
    ONE = 0,
    EACH = 1,
    AT_ROOT = 2
};

static const struct {
    unsigned send;
    unsigned recv;
    bool reduces;
} shapes[CF_COLLECTIVES] = {
    [CF_ALLREDUCE] = {ONE, ONE, true},          [CF_SCATTER] = {EACH | AT_ROOT, ONE, false},
    [CF_GATHER] = {ONE, EACH | AT_ROOT, false}, [CF_BROADCAST] = {ONE | AT_ROOT, ONE, false},
    [CF_REDUCE] = {ONE, ONE | AT_ROOT, true},   [CF_ALLGATHER] = {ONE, EACH, false},
    [CF_REDUCE_SCATTER] = {EACH, ONE, true},
};

bool cf_collective_reduces(enum cf_collective collective)
{
    return shapes[collective].reduces;
}

bool cf_collective_has_root(enum cf_collective collective)
{
    return (shapes[collective].send | shapes[collective].recv) & AT_ROOT;
}

bool cf_collective_has_parts(enum cf_collective collective)
{
    return (shapes[collective].send | shapes[collective].recv) & EACH;
}

static cf_memory memory_of(const struct cf_workload *workload)
{
    return workload->memory ? workload->memory : CF_MEMORY_GPU;
}

static size_t part_bytes(const struct cf_workload *workload)
{
    return workload->count * cf_dtype_size(workload->data.dtype);
}

/* The ranks whose parts a buffer holds, in order. */
struct parts {
    int first;
    int count;
};

static struct parts parts_of(const struct cf_workload *workload, const struct cf_member *member,
                             bool is_send)
{
    unsigned shape =
        is_send ? shapes[workload->collective].send : shapes[workload->collective].recv;

    if (shape & AT_ROOT && member->rank != workload->root)
        return (struct parts){0, 0};
    if (shape & EACH)
        return (struct parts){0, member->ranks};
    return (struct parts){workload->collective == CF_BROADCAST ? workload->root : member->rank, 1};
}

/* Each rank's part of a reduce_scatter is a reduction of its own, of other inputs. */
static struct cf_data data_for(const struct cf_workload *workload, int rank)
{
    struct cf_data data = workload->data;

    if (workload->collective == CF_REDUCE_SCATTER)
        data.seed += (uint64_t)rank << 32;
    return data;
}

/* One period of a rank's part, as a buffer of this member's holds it without a reduction. */
static void make_input(const struct cf_workload *workload, const struct cf_member *member, int rank,
                       char *input)
{
    struct cf_data data = data_for(workload, rank);

    cf_reference_input(&data, cf_collective_reduces(workload->collective) ? member->rank : rank,
                       cf_smaller(workload->count, PERIOD), input);
}

size_t cf_workload_send_bytes(const struct cf_workload *workload, const struct cf_member *member)
{
    return part_bytes(workload) * (size_t)parts_of(workload, member, true).count;
}

size_t cf_workload_recv_bytes(const struct cf_workload *workload, const struct cf_member *member)
{
    return part_bytes(workload) * (size_t)parts_of(workload, member, false).count;
}

void cf_workload_load(const struct cf_workload *workload, const struct cf_seat *seat)
{
    struct parts parts = parts_of(workload, seat->member, true);
    size_t count = cf_smaller(workload->count, PERIOD);
    size_t period = count * cf_dtype_size(workload->data.dtype);
    size_t bytes = part_bytes(workload);
    char *input = cf_allocate(period);

    if (memory_of(workload) != seat->memory)
        cf_die("the workload and the seat are on different kinds of memory");
    for (int i = 0; i < parts.count && bytes > 0; i++) {
        char *part = workload->send + (size_t)i * bytes;

        make_input(workload, seat->member, parts.first + i, input);
        cf_seat_write(seat, part, input, period);
        for (size_t done = period; done < bytes; done *= 2)
            cf_seat_copy(seat, part + done, part, cf_smaller(done, bytes - done));
    }
    free(input);
}

cf_status cf_workload_call_premul(const struct cf_workload *load, const cf_factor *factor,
                                  cf_comm *comm, CUstream stream)
{
    if (load->collective == CF_REDUCE)
        return cf_reduce_premul(comm, load->send, load->recv, load->count, load->data.dtype, factor,
                                load->root, memory_of(load), stream);
    return (load->collective == CF_ALLREDUCE ? cf_allreduce_premul : cf_reduce_scatter_premul)(
        comm, load->send, load->recv, load->count, load->data.dtype, factor, memory_of(load),
        stream);
}

static cf_status call_with_factor(const struct cf_workload *load, cf_comm *comm, CUstream stream)
{
    uint64_t bits = cf_reference_factor(&load->data, cf_comm_rank(comm));
    cf_factor factor = CF_FACTOR(&bits, CF_MEMORY_HOST);

    return cf_workload_call_premul(load, &factor, comm, stream);
}

cf_status cf_workload_call(const struct cf_workload *workload, cf_comm *comm, CUstream stream)
{
    const char *send = workload->send;
    char *recv = workload->recv;
    size_t count = workload->count;
    cf_dtype dtype = workload->data.dtype;
    cf_memory memory = memory_of(workload);

    if (cf_collective_reduces(workload->collective) && workload->redop == CF_PREMUL_SUM)
        return call_with_factor(workload, comm, stream);
    switch (workload->collective) {
    case CF_SCATTER:
        return cf_scatter(comm, send, recv, count, dtype, workload->root, memory, stream);
    case CF_GATHER:
        return cf_gather(comm, send, recv, count, dtype, workload->root, memory, stream);
    case CF_BROADCAST:
        return cf_broadcast(comm, send, recv, count, dtype, workload->root, memory, stream);
    case CF_REDUCE:
        return cf_reduce(comm, send, recv, count, dtype, workload->redop, workload->root, memory,
                         stream);
    case CF_ALLGATHER:
        return cf_allgather(comm, send, recv, count, dtype, memory, stream);
    case CF_REDUCE_SCATTER:
        return cf_reduce_scatter(comm, send, recv, count, dtype, workload->redop, memory, stream);
    default:
        return cf_allreduce(comm, send, recv, count, dtype, workload->redop, memory, stream);
    }
}

/* One buffer under check. */
struct check {
    const struct cf_workload *workload;
    const struct cf_seat *seat;
    bool is_send;
};

static bool is_reduced(const struct check *check)
{
    return cf_collective_reduces(check->workload->collective) && !check->is_send;
}

static void report_difference(const struct check *check, size_t element, uint64_t got,
                              uint64_t wanted)
{
    const struct cf_workload *workload = check->workload;

    cf_failure_set("rank %d of %d, %s of %zu %s (%s, root %d): element %zu of %s has the bits "
                   "%#" PRIx64 " and should have %#" PRIx64,
                   check->seat->member->rank, check->seat->member->ranks,
                   cf_collective_names[workload->collective], workload->count,
                   cf_dtype_name(workload->data.dtype), cf_redop_name(workload->redop),
                   workload->root, element, check->is_send ? "send" : "recv", got, wanted);
}

/* `start` is where in the buffer those bytes came from. */
static bool matches(const struct check *check, const char *got, const char *wanted, size_t bytes,
                    size_t start)
{
    cf_dtype dtype = check->workload->data.dtype;
    bool any_nan = is_reduced(check) && !check->workload->canonical_nan;
    size_t size = cf_dtype_size(dtype);

    if (memcmp(got, wanted, bytes) == 0)
        return true;
    for (size_t at = 0; at < bytes; at += size) {
        uint64_t got_bits = 0;
        uint64_t wanted_bits = 0;

        memcpy(&got_bits, got + at, size);
        memcpy(&wanted_bits, wanted + at, size);
        if (any_nan && cf_reference_is_nan(dtype, got_bits) &&
            cf_reference_is_nan(dtype, wanted_bits))
            continue;
        if (got_bits != wanted_bits) {
            report_difference(check, (start + at) / size, got_bits, wanted_bits);
            return false;
        }
    }
    return true;
}

static bool part_repeats(const struct check *check, size_t start, const char *wanted)
{
    const struct cf_workload *workload = check->workload;
    const char *part = (check->is_send ? workload->send : workload->recv) + start;
    size_t period = PERIOD * cf_dtype_size(workload->data.dtype);
    size_t bytes = part_bytes(workload);
    size_t per_view = CF_SEAT_VIEW_MAX / period * period;
    const char *view = NULL;

    for (size_t done = 0; done < bytes; done += period) {
        if (done % per_view == 0)
            view = cf_seat_view(check->seat, part + done, cf_smaller(per_view, bytes - done));
        if (!matches(check, view + done % per_view, wanted, cf_smaller(period, bytes - done),
                     start + done))
            return false;
    }
    return true;
}

/* Whether the part at `start` in send is where a reduction in place puts its result. */
static bool is_overwritten(const struct cf_workload *workload, const struct cf_member *member,
                           size_t start)
{
    return cf_collective_reduces(workload->collective) &&
           workload->send + start == workload->recv && cf_workload_recv_bytes(workload, member) > 0;
}

static bool buffer_is_right(const struct cf_workload *workload, const struct cf_seat *seat,
                            bool is_send)
{
    const struct cf_member *member = seat->member;
    struct check check = {workload, seat, is_send};
    struct parts parts = parts_of(workload, member, is_send);
    size_t count = cf_smaller(workload->count, PERIOD);
    char *wanted = cf_allocate(count * cf_dtype_size(workload->data.dtype));
    bool right = true;

    for (int i = 0; right && count > 0 && i < parts.count; i++) {
        struct cf_data data = data_for(workload, member->rank);
        size_t start = (size_t)i * part_bytes(workload);

        if (is_send && is_overwritten(workload, member, start))
            continue;
        if (is_reduced(&check))
            cf_reference_reduce(&data, workload->redop, member->ranks, member->nodes, 0, count,
                                wanted);
        else
            make_input(workload, member, parts.first + i, wanted);
        right = part_repeats(&check, start, wanted);
    }
    free(wanted);
    return right;
}

bool cf_workload_output_is_right(const struct cf_workload *workload, const struct cf_seat *seat)
{
    return buffer_is_right(workload, seat, false);
}

bool cf_workload_input_is_intact(const struct cf_workload *workload, const struct cf_seat *seat)
{
    return buffer_is_right(workload, seat, true);
}

/* FNV-1a, cut to what a double holds. */
static double digest(const char *data, size_t bytes)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ (unsigned char)data[i]) * UINT64_C(0x100000001b3);
    return (double)((hash ^ hash >> 32) << 11 >> 11);
}

/*
 * Collective. Each rank puts its share of the reference into a copy of its first period, and
 * compares its whole output with that. If all ranks also have the same period, all of it is right.
 */
static bool shares_are_right(const struct cf_workload *workload, const struct cf_seat *seat)
{
    const struct cf_member *member = seat->member;
    size_t size = cf_dtype_size(workload->data.dtype);
    size_t count = cf_smaller(workload->count, PERIOD);
    size_t first = count * (size_t)member->rank / (size_t)member->ranks;
    size_t end = count * ((size_t)member->rank + 1) / (size_t)member->ranks;
    char *wanted = cf_allocate(count * size);
    double own, highest;
    bool right;

    cf_seat_read(seat, wanted, workload->recv, count * size);
    own = digest(wanted, count * size);
    cf_reference_reduce(&workload->data, workload->redop, member->ranks, member->nodes, first,
                        end - first, wanted + first * size);
    right = part_repeats(&(struct check){workload, seat, false}, 0, wanted);
    free(wanted);
    highest = cf_team_max(member, own);
    return cf_team_max(member, !right || own != highest) == 0 && right;
}

int cf_workload_find_wrong_rank(const struct cf_workload *workload, const struct cf_seat *seat)
{
    const struct cf_member *member = seat->member;
    int own, lowest;

    if (workload->collective == CF_ALLREDUCE && workload->count > 0 &&
        shares_are_right(workload, seat))
        return -1;
    own = cf_workload_output_is_right(workload, seat) ? member->ranks : member->rank;
    lowest = (int)-cf_team_max(member, -own);
    /* In a launcher's job that maximum is itself the work of the library under test. */
    if (lowest < 0 || lowest > own)
        lowest = own;
    return lowest < member->ranks ? lowest : -1;
}
