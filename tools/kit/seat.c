#include "tools/kit/seat.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static bool on_host(const struct cf_seat *seat)
{
    return seat->memory == CF_MEMORY_HOST;
}

void cf_seat_take(struct cf_seat *seat, const struct cf_member *member, cf_memory memory)
{
    char message[CF_MESSAGE_MAX] = "";
    CUcontext context;
    void *pinned;
    int device;

    *seat = (struct cf_seat){.member = member, .memory = memory};
    if (on_host(seat))
        return;
    seat->gpus = cf_cuda_open();
    if (seat->gpus == 0) {
        cf_text_append(message, sizeof message, "this run needs a GPU: %s", cf_failure());
        cf_team_die(member, message);
    }
    device = member->job ? cf_comm_device(member->job) : member->rank % seat->gpus;
    if (device < 0)
        cf_die("rank %d has joined without a GPU: use host memory", member->rank);
    CF_CUDA(cf_cuda.retain_context(&context, device));
    CF_CUDA(cf_cuda.set_context(context));
    CF_CUDA(cf_cuda.gpu_name(seat->gpu_name, sizeof seat->gpu_name, device));
    CF_CUDA(cf_cuda.new_stream(&seat->stream, CU_STREAM_NON_BLOCKING));
    CF_CUDA(cf_cuda.alloc_pinned(&pinned, CF_SEAT_VIEW_MAX, 0));
    seat->pinned = pinned;
}

void cf_seat_leave(struct cf_seat *seat)
{
    if (seat->gpus == 0)
        return;
    CF_CUDA(cf_cuda.free_pinned(seat->pinned));
    CF_CUDA(cf_cuda.free_stream(seat->stream));
}

char *cf_seat_alloc(const struct cf_seat *seat, size_t bytes)
{
    CUdeviceptr buffer;

    if (on_host(seat))
        return cf_allocate(bytes);
    CF_CUDA(cf_cuda.alloc(&buffer, bytes));
    return (char *)(uintptr_t)buffer;
}

void cf_seat_free(const struct cf_seat *seat, char *buffer)
{
    if (on_host(seat))
        free(buffer);
    else
        CF_CUDA(cf_cuda.free((CUdeviceptr)buffer));
}

void cf_seat_fill(const struct cf_seat *seat, char *to, unsigned char byte, size_t bytes)
{
    if (!on_host(seat))
        CF_CUDA(cf_cuda.set((CUdeviceptr)to, byte, bytes, seat->stream));
    else if (bytes > 0)
        memset(to, byte, bytes);
}

void cf_seat_copy(const struct cf_seat *seat, char *to, const char *from, size_t bytes)
{
    if (!on_host(seat))
        CF_CUDA(cf_cuda.copy((CUdeviceptr)to, (CUdeviceptr)from, bytes, seat->stream));
    else if (bytes > 0)
        memcpy(to, from, bytes);
}

void cf_seat_finish(const struct cf_seat *seat)
{
    if (!on_host(seat))
        CF_CUDA(cf_cuda.finish(seat->stream));
}

const char *cf_seat_view(const struct cf_seat *seat, const char *from, size_t bytes)
{
    if (on_host(seat))
        return from;
    cf_seat_copy(seat, seat->pinned, from, bytes);
    cf_seat_finish(seat);
    return seat->pinned;
}

void cf_seat_write(const struct cf_seat *seat, char *to, const void *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += CF_SEAT_VIEW_MAX) {
        size_t part = cf_smaller(bytes - done, CF_SEAT_VIEW_MAX);
        const char *next = (const char *)from + done;

        cf_seat_copy(seat, to + done, on_host(seat) ? next : memcpy(seat->pinned, next, part),
                     part);
        cf_seat_finish(seat);
    }
}

void cf_seat_read(const struct cf_seat *seat, void *to, const char *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += CF_SEAT_VIEW_MAX) {
        size_t part = cf_smaller(bytes - done, CF_SEAT_VIEW_MAX);

        memcpy((char *)to + done, cf_seat_view(seat, from + done, part), part);
    }
}
