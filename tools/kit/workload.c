#include "tools/kit/workload.h"

#include <inttypes.h>
#include <string.h>

#include <collforge.h>

#include "base/text.h"

/*
 * Inputs repeat after this many elements, so that gigabytes are made and checked at the speed of a
 * copy. It is prime: no stride or truncated offset in a kernel lands on equal data.
 */
enum {
    PERIOD = 16381,
    PERIODS_PER_READ = 64
};

/* One period to compare with, then room for a read. */
#define PERIOD_BYTES_MAX ((size_t)PERIOD * 8)
#define PINNED_BYTES (PERIOD_BYTES_MAX * (1 + PERIODS_PER_READ))

const char *const cf_collective_names[CF_COLLECTIVES] = {"allreduce", "scatter", "gather"};

void cf_seat_take(struct cf_seat *seat, const struct cf_member *member)
{
    CUcontext context;
    void *pinned;

    *seat = (struct cf_seat){.member = member, .gpus = cf_cuda_open()};
    if (seat->gpus == 0)
        cf_die("%s: run this on a node with a GPU", cf_failure());
    CF_CUDA(cf_cuda.retain_context(&context, member->rank % seat->gpus));
    CF_CUDA(cf_cuda.set_context(context));
    CF_CUDA(cf_cuda.gpu_name(seat->gpu_name, sizeof seat->gpu_name, member->rank % seat->gpus));
    CF_CUDA(cf_cuda.new_stream(&seat->stream, CU_STREAM_NON_BLOCKING));
    CF_CUDA(cf_cuda.alloc_pinned(&pinned, PINNED_BYTES, 0));
    seat->pinned = pinned;
}

void cf_seat_leave(struct cf_seat *seat)
{
    CF_CUDA(cf_cuda.free_pinned(seat->pinned));
    CF_CUDA(cf_cuda.free_stream(seat->stream));
}

char *cf_seat_alloc(size_t bytes)
{
    CUdeviceptr buffer;

    CF_CUDA(cf_cuda.alloc(&buffer, bytes));
    return (char *)(uintptr_t)buffer;
}

void cf_seat_free(char *buffer)
{
    CF_CUDA(cf_cuda.free((CUdeviceptr)buffer));
}

static void copy(const struct cf_seat *seat, void *to, const void *from, size_t bytes)
{
    CF_CUDA(cf_cuda.copy((CUdeviceptr)to, (CUdeviceptr)from, bytes, seat->stream));
}

static void copy_and_wait(const struct cf_seat *seat, void *to, const void *from, size_t bytes)
{
    copy(seat, to, from, bytes);
    CF_CUDA(cf_cuda.finish(seat->stream));
}

void cf_seat_write(const struct cf_seat *seat, char *to, const void *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += PINNED_BYTES) {
        size_t part = cf_smaller(bytes - done, PINNED_BYTES);

        memcpy(seat->pinned, (const char *)from + done, part);
        copy_and_wait(seat, to + done, seat->pinned, part);
    }
}

void cf_seat_read(const struct cf_seat *seat, void *to, const char *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += PINNED_BYTES) {
        size_t part = cf_smaller(bytes - done, PINNED_BYTES);

        copy_and_wait(seat, seat->pinned, from + done, part);
        memcpy((char *)to + done, seat->pinned, part);
    }
}

void cf_seat_fill(const struct cf_seat *seat, char *to, unsigned char byte, size_t bytes)
{
    CF_CUDA(cf_cuda.set((CUdeviceptr)to, byte, bytes, seat->stream));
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
    if (workload->collective != (is_send ? CF_SCATTER : CF_GATHER))
        return (struct parts){member->rank, 1};
    return (struct parts){0, member->rank == workload->root ? member->ranks : 0};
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

    for (int i = 0; i < parts.count && bytes > 0; i++) {
        char *part = workload->send + (size_t)i * bytes;

        cf_reference_input(&workload->data, parts.first + i, count, seat->pinned);
        copy_and_wait(seat, part, seat->pinned, period);
        for (size_t done = period; done < bytes; done *= 2)
            copy(seat, part + done, part, cf_smaller(done, bytes - done));
    }
}

cf_status cf_workload_call(const struct cf_workload *workload, cf_comm *comm, CUstream stream)
{
    if (workload->collective == CF_ALLREDUCE)
        return cf_allreduce(comm, workload->send, workload->recv, workload->count,
                            workload->data.dtype, workload->redop, CF_MEMORY_GPU, stream);
    return (workload->collective == CF_SCATTER ? cf_scatter : cf_gather)(
        comm, workload->send, workload->recv, workload->count, workload->data.dtype, workload->root,
        CF_MEMORY_GPU, stream);
}

static void report_difference(const struct cf_workload *workload, const struct cf_seat *seat,
                              const char *buffer, const char *got, size_t first_byte)
{
    size_t size = cf_dtype_size(workload->data.dtype);
    uint64_t got_bits = 0;
    uint64_t wanted_bits = 0;
    size_t at = 0;

    while (memcmp(got + at, seat->pinned + at, size) == 0)
        at += size;
    memcpy(&got_bits, got + at, size);
    memcpy(&wanted_bits, seat->pinned + at, size);
    cf_failure_set("rank %d of %d, %s of %zu %s (%s, root %d): element %zu of %s has the bits "
                   "%#" PRIx64 " and should have %#" PRIx64,
                   seat->member->rank, seat->member->ranks,
                   cf_collective_names[workload->collective], workload->count,
                   cf_dtype_name(workload->data.dtype), cf_redop_name(workload->redop),
                   workload->root, (first_byte + at) / size,
                   buffer == workload->recv ? "recv" : "send", got_bits, wanted_bits);
}

/* Compares a part with the period at the start of the pinned memory. */
static bool part_repeats(const struct cf_workload *workload, const struct cf_seat *seat,
                         const char *buffer, size_t start)
{
    size_t size = cf_dtype_size(workload->data.dtype);
    size_t period = PERIOD * size;
    size_t bytes = part_bytes(workload);
    size_t per_read = (PINNED_BYTES - PERIOD_BYTES_MAX) / period * period;
    char *got = seat->pinned + PERIOD_BYTES_MAX;

    for (size_t done = 0; done < bytes; done += period) {
        const char *next = got + done % per_read;

        if (next == got)
            copy_and_wait(seat, got, buffer + start + done, cf_smaller(per_read, bytes - done));
        if (memcmp(next, seat->pinned, cf_smaller(period, bytes - done)) != 0) {
            report_difference(workload, seat, buffer, next, start + done);
            return false;
        }
    }
    return true;
}

static bool buffer_is_right(const struct cf_workload *workload, const struct cf_seat *seat,
                            bool is_send)
{
    const struct cf_member *member = seat->member;
    struct parts parts = parts_of(workload, member, is_send);
    size_t count = cf_smaller(workload->count, PERIOD);

    for (int i = 0; i < parts.count; i++) {
        if (workload->collective == CF_ALLREDUCE && !is_send)
            cf_reference_reduce(&workload->data, workload->redop, member->ranks, count,
                                seat->pinned);
        else
            cf_reference_input(&workload->data, parts.first + i, count, seat->pinned);
        if (!part_repeats(workload, seat, is_send ? workload->send : workload->recv,
                          (size_t)i * part_bytes(workload)))
            return false;
    }
    return true;
}

bool cf_workload_output_is_right(const struct cf_workload *workload, const struct cf_seat *seat)
{
    return buffer_is_right(workload, seat, false);
}

bool cf_workload_input_is_intact(const struct cf_workload *workload, const struct cf_seat *seat)
{
    return buffer_is_right(workload, seat, true);
}
