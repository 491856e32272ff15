/* From the arguments of a scatter or a gather, in any of its forms, to a call. */
#include <stdlib.h>

#include "base/text.h"
#include "runtime/communicator.h"

/* These return whether the arguments can be taken, and else leave the cause as the last error. */

static bool read_strides(const cf_strides *strides, cf_dtype dtype, cf_spread *spread)
{
    if (!strides)
        return true;
    if (strides->size < offsetof(cf_strides, stride) + sizeof strides->stride)
        return cf_fail(false, "the strides have no size: make them with CF_STRIDES");
    for (size_t i = sizeof *strides; i < strides->size; i++)
        if (((const char *)strides)[i] != 0)
            return cf_fail(false, "the strides set a field that only a later release knows");
    if (strides->block == 0 || strides->stride < strides->block)
        return cf_fail(false, "blocks of %zu elements, %zu apart, are empty or overlap",
                       strides->block, strides->stride);
    if (strides->block < strides->stride)
        *spread =
            (cf_spread){cf_bytes(1, strides->block, dtype), cf_bytes(1, strides->stride, dtype)};
    return true;
}

/* Where a byte lies in its buffer, or SIZE_MAX if that overflows. */
static size_t locate(const cf_spread *spread, size_t byte)
{
    size_t at;

    if (spread->block == 0 || byte == SIZE_MAX)
        return byte;
    if (__builtin_mul_overflow(byte / spread->block, spread->stride, &at) ||
        __builtin_add_overflow(at, byte % spread->block, &at))
        return SIZE_MAX;
    return at;
}

/* The memory that `bytes` take up. Within one block they are contiguous. */
static size_t span(cf_spread *spread, size_t bytes)
{
    size_t last;

    if (bytes <= spread->block)
        *spread = (cf_spread){0};
    if (spread->block == 0 || bytes == SIZE_MAX)
        return bytes;
    last = locate(spread, bytes - 1);
    return last + (last < SIZE_MAX);
}

/* Fills `parts`, and finds the end of the last one. An empty part's displacement is ignored. */
static bool read_parts(const cf_rooted *rooted, int ranks, cf_part *parts, size_t *end)
{
    if (!rooted->counts || !rooted->displacements)
        return cf_fail(false, "the root's %s are NULL",
                       rooted->counts ? "displacements" : "counts");
    for (int rank = 0; rank < ranks; rank++) {
        size_t count = rooted->counts[rank];
        size_t first = count > 0 ? rooted->displacements[rank] : 0;
        size_t part_end = cf_bytes(1, first + count, rooted->dtype);

        if (first + count < first || part_end == SIZE_MAX)
            return cf_fail(false, "the count %zu and displacement %zu of rank %d overflow", count,
                           first, rank);
        parts[rank] =
            (cf_part){cf_bytes(1, first, rooted->dtype), cf_bytes(1, count, rooted->dtype)};
        *end = part_end > *end ? part_end : *end;
    }
    return true;
}

static int by_start(const void *a, const void *b)
{
    const cf_part *first = a;
    const cf_part *second = b;

    return (first->start > second->start) - (first->start < second->start);
}

/* The first part that starts before an earlier one ends, or NULL. */
static const cf_part *find_disorder(const cf_part *parts, int ranks)
{
    uint64_t end = 0;

    for (const cf_part *part = parts; part < parts + ranks; part++) {
        if (part->bytes > 0 && part->start < end)
            return part;
        end = part->bytes > 0 ? part->start + part->bytes : end;
    }
    return NULL;
}

static bool keep_apart(const cf_rooted *rooted, int ranks, cf_part *parts)
{
    const cf_part *clash;
    size_t end = 0;

    if (!find_disorder(parts, ranks))
        return true;
    qsort(parts, (size_t)ranks, sizeof *parts, by_start);
    clash = find_disorder(parts, ranks);
    if (clash)
        return cf_fail(false,
                       "two ranks' parts of recv overlap at element %zu: check the "
                       "counts and displacements",
                       (size_t)clash->start / cf_dtype_size(rooted->dtype));
    return read_parts(rooted, ranks, parts, &end);
}

/* The two buffers of a call, by their roles. */
struct sides {
    cf_buffer *whole;
    cf_buffer *part;
    cf_spread *whole_spread;
    cf_spread *part_spread;
};

static bool touch(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return a_bytes > 0 && b_bytes > 0 &&
           ((uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes);
}

static bool is_in_place(const struct sides *sides, cf_part own)
{
    const cf_spread *whole = sides->whole_spread;
    const cf_spread *part = sides->part_spread;
    size_t phase = whole->block ? own.start % whole->block : 0;

    if ((uintptr_t)sides->part->address !=
        (uintptr_t)sides->whole->address + locate(whole, own.start))
        return false;
    if (part->block == 0)
        return whole->block == 0 || own.bytes <= whole->block - phase;
    return phase == 0 && part->block == whole->block && part->stride == whole->stride;
}

/* The root's own part may be in place, or in a gap between the parts. */
static bool check_own_part(const cf_call *call, const struct sides *sides, cf_part own, int ranks)
{
    const cf_buffer *whole = sides->whole;
    const cf_buffer *part = sides->part;
    bool in_gap = call->uneven && sides->whole_spread->block == 0;

    if (!touch(whole->address, whole->bytes, part->address, part->bytes) || is_in_place(sides, own))
        return true;
    for (int rank = 0; rank < ranks && in_gap; rank++)
        in_gap = !touch((const void *)((uintptr_t)whole->address + call->parts[rank].start),
                        call->parts[rank].bytes, part->address, part->bytes);
    return in_gap ||
           cf_fail(false,
                   "send (%p) and recv (%p) overlap: keep them apart, or in place, with %s "
                   "starting %zu bytes into the other",
                   call->send.address, call->recv.address, part == &call->send ? "send" : "recv",
                   locate(sides->whole_spread, own.start));
}

static bool describe_whole(cf_comm *comm, const cf_rooted *rooted, cf_call *call,
                           const struct sides *sides)
{
    int ranks = comm->layout.ranks;
    size_t end = rooted->uneven ? 0 : cf_bytes((size_t)ranks, rooted->count, rooted->dtype);
    cf_part own = {cf_bytes((size_t)rooted->root, rooted->count, rooted->dtype),
                   cf_bytes(1, rooted->count, rooted->dtype)};
    const cf_buffer *longer;

    if (!read_strides(rooted->whole_strides, rooted->dtype, sides->whole_spread))
        return false;
    if (rooted->uneven) {
        if (!read_parts(rooted, ranks, comm->parts, &end) ||
            (rooted->to_root && !keep_apart(rooted, ranks, comm->parts)))
            return false;
        for (int rank = 0; rank < ranks; rank++)
            call->detail += CF_COUNT_HASH(rank, rooted->counts[rank]);
        call->parts = comm->parts;
        own = comm->parts[rooted->root];
    }
    *sides->whole = (cf_buffer){rooted->whole, span(sides->whole_spread, end), !rooted->uneven};
    /* Sizes that overflow are refused for that. */
    if (sides->whole->bytes < SIZE_MAX && sides->part->bytes < SIZE_MAX &&
        !check_own_part(call, sides, own, ranks))
        return false;
    longer = call->send.bytes >= call->recv.bytes ? &call->send : &call->recv;
    call->in_place_offset =
        (uintptr_t)(longer == &call->send ? &call->recv : &call->send)->address -
        (uintptr_t)longer->address;
    return true;
}

static bool describe(cf_comm *comm, const cf_rooted *rooted, cf_call *call)
{
    struct sides sides = {&call->send, &call->recv, &call->send_spread, &call->recv_spread};

    if (rooted->to_root)
        sides = (struct sides){sides.part, sides.whole, sides.part_spread, sides.whole_spread};
    if (!read_strides(rooted->part_strides, rooted->dtype, sides.part_spread))
        return false;
    *sides.part = (cf_buffer){
        rooted->part, span(sides.part_spread, cf_bytes(1, rooted->count, rooted->dtype)), 0};
    return rooted->root != comm->layout.rank || describe_whole(comm, rooted, call, &sides);
}

static void fill_arguments(const cf_call *call, int ranks, cf_parts *arguments)
{
    *arguments = (cf_parts){call->send_spread, call->recv_spread,
                            .longest = cf_bytes(1, call->count, call->dtype)};
    for (int rank = 0; call->parts && rank < ranks; rank++) {
        arguments->part[rank] = call->parts[rank];
        if (call->parts[rank].bytes > arguments->longest)
            arguments->longest = call->parts[rank].bytes;
    }
}

cf_status cf_rooted_submit(cf_comm *comm, const cf_rooted *rooted)
{
    char cause[CF_MESSAGE_MAX / 4];
    cf_parts arguments;
    cf_call call;

    if (!rooted || rooted->size < offsetof(cf_rooted, displacements) + sizeof rooted->displacements)
        return cf_fail(CF_ERROR_ARGUMENT, "cf_rooted_submit: set the size to sizeof(cf_rooted)");
    call = (cf_call){
        sizeof call,   rooted->op,    rooted->memory,       rooted->stream,
        rooted->count, rooted->dtype, .root = rooted->root, .uneven = rooted->uneven != 0};
    /* cf_call_submit has the words for these. */
    if (!comm || !cf_dtype_name(rooted->dtype))
        return cf_call_submit(comm, &call);
    if (!describe(comm, rooted, &call)) {
        cf_error_copy(cause, sizeof cause);
        call.refusal = cause;
    } else if (call.memory == CF_MEMORY_GPU && comm->path == CF_PATH_KERNELS) {
        fill_arguments(&call, comm->layout.ranks, &arguments);
        call.arguments = &arguments;
    }
    return cf_call_submit(comm, &call);
}
