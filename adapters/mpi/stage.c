#include "adapters/mpi/stage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "adapters/mpi/driver.h"
#include "adapters/mpi/footprint.h"
#include "adapters/mpi/report.h"

enum {
    SMALLEST_PAGE = 4096,
    ALIGNMENT = 64,
    /* Longer spans are mapped without a reservation, as absolute addresses may be terabytes apart.
     */
    ALLOCATED_MAX = 16 << 20,
    PITCH_MAX = INT32_MAX
};

/* A buffer in host memory, with the same layout. Its gaps are never read or written. */
struct mirror {
    const struct cf_mpi_buffer *buffer;
    void *address; /* in place of the buffer's */
    struct cf_mpi_footprint footprint;
    void *memory; /* NULL if the buffer needs no mirror */
    size_t bytes;
};

static CUresult copy_rows(void *to, const void *from, const struct cf_mpi_patch *patch)
{
    CUDA_MEMCPY2D rows = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = (CUdeviceptr)from,
        .srcPitch = (size_t)patch->stride,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = (CUdeviceptr)to,
        .dstPitch = (size_t)patch->stride,
        .WidthInBytes = (size_t)patch->bytes,
        .Height = (size_t)patch->rows,
    };

    return cf_mpi_cu.copy_rows(&rows, CU_STREAM_LEGACY);
}

/* On the default stream, and so after the program's work there. */
static bool copy_with_gpu(void *to, const void *from, const struct cf_mpi_patch *patch,
                          CUcontext context)
{
    CUcontext before = cf_mpi_context_swap(context);
    CUresult result = patch->rows > 1 ? copy_rows(to, from, patch)
                                      : cf_mpi_cu.copy((CUdeviceptr)to, (CUdeviceptr)from,
                                                       (size_t)patch->bytes, CU_STREAM_LEGACY);

    if (result == CUDA_SUCCESS)
        result = cf_mpi_cu.stream_finish(CU_STREAM_LEGACY);
    cf_mpi_context_swap(before);
    if (result != CUDA_SUCCESS)
        cf_mpi_log(CF_MPI_ERROR, "cannot copy from %p to %p: CUDA error %d", from, to, (int)result);
    return result == CUDA_SUCCESS;
}

/* CUDA copies within one allocation, so a patch that leaves it is split. */
static bool copy_patch(const struct mirror *mirror, struct cf_mpi_patch patch, bool back)
{
    char *real = cf_mpi_offset(mirror->buffer->address, patch.offset);
    char *copy = cf_mpi_offset(mirror->address, patch.offset);
    struct cf_mpi_place place = cf_mpi_locate(real);
    uintptr_t room = place.end - (uintptr_t)real;
    bool done = true;

    if (!place.on_gpu && patch.rows == 1) {
        memcpy(back ? real : copy, back ? copy : real, (size_t)patch.bytes);
        return true;
    }
    if (place.on_gpu && (uintptr_t)cf_mpi_patch_span(&patch) <= room && patch.stride <= PITCH_MAX)
        return copy_with_gpu(back ? real : copy, back ? copy : real, &patch, place.context);
    if (patch.rows == 1) {
        MPI_Count first = (MPI_Count)room;

        return copy_patch(mirror, (struct cf_mpi_patch){patch.offset, first, 0, 1}, back) &&
               copy_patch(mirror,
                          (struct cf_mpi_patch){patch.offset + first, patch.bytes - first, 0, 1},
                          back);
    }
    for (MPI_Count row = 0; done && row < patch.rows; row++, patch.offset += patch.stride)
        done = copy_patch(mirror, (struct cf_mpi_patch){patch.offset, patch.bytes, 0, 1}, back);
    return done;
}

static const char *copy_all(const struct mirror *mirror, bool back)
{
    for (size_t i = 0; mirror->memory && i < mirror->footprint.count; i++)
        if (!copy_patch(mirror, mirror->footprint.patches[i], back))
            return "the CUDA driver failed";
    return NULL;
}

static bool holds_gpu_memory(const struct mirror *mirror)
{
    uintptr_t host_page = 0;

    for (size_t i = 0; i < mirror->footprint.count; i++) {
        void *start = cf_mpi_offset(mirror->buffer->address, mirror->footprint.patches[i].offset);

        if ((uintptr_t)start / SMALLEST_PAGE != host_page && cf_mpi_locate(start).on_gpu)
            return true;
        host_page = (uintptr_t)start / SMALLEST_PAGE;
    }
    return false;
}

static bool allocate(struct mirror *mirror)
{
    MPI_Count low = INT64_MAX;
    MPI_Count high = INT64_MIN;

    for (size_t i = 0; i < mirror->footprint.count; i++) {
        const struct cf_mpi_patch *patch = &mirror->footprint.patches[i];
        MPI_Count end = patch->offset + cf_mpi_patch_span(patch);

        low = patch->offset < low ? patch->offset : low;
        high = end > high ? end : high;
    }
    low -= (MPI_Count)((uintptr_t)cf_mpi_offset(mirror->buffer->address, low) % ALIGNMENT);
    mirror->bytes = ((size_t)(high - low) / ALIGNMENT + 1) * ALIGNMENT;
    if (mirror->bytes <= ALLOCATED_MAX)
        mirror->memory = aligned_alloc(ALIGNMENT, mirror->bytes);
    else
        mirror->memory = mmap(NULL, mirror->bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mirror->memory == MAP_FAILED)
        mirror->memory = NULL;
    mirror->address = cf_mpi_offset(mirror->memory, -low);
    return mirror->memory != NULL;
}

/* Outputs are filled too: they may be in place, and MPI may deliver less than they hold. */
static const char *open_mirror(struct mirror *mirror)
{
    if (!cf_mpi_driver_is_loaded() || cf_mpi_content_of(mirror->buffer) != CF_MPI_DATA)
        return NULL;
    mirror->footprint = cf_mpi_footprint_of(mirror->buffer);
    if (mirror->footprint.failure || !holds_gpu_memory(mirror))
        return mirror->footprint.failure;
    return allocate(mirror) ? copy_all(mirror, false) : "there is no host memory for a copy";
}

static void close_mirror(struct mirror *mirror)
{
    if (mirror->memory && mirror->bytes > ALLOCATED_MAX)
        munmap(mirror->memory, mirror->bytes);
    else
        free(mirror->memory);
    free(mirror->footprint.patches);
}

int cf_mpi_pass(const struct cf_mpi_call *call)
{
    struct mirror send = {.buffer = &call->send, .address = call->send.address};
    struct mirror recv = {.buffer = &call->recv, .address = call->recv.address};
    const char *failure = open_mirror(&send);
    int code = MPI_ERR_OTHER;

    cf_mpi_count(false);
    if (!failure)
        failure = open_mirror(&recv);
    if (!failure)
        code = call->pass(call, send.address, recv.address);
    if (code == MPI_SUCCESS)
        failure = copy_all(&recv, true);
    close_mirror(&recv);
    close_mirror(&send);
    if (!failure)
        return code;
    cf_mpi_log(CF_MPI_ERROR, "%s: cannot stage a buffer for MPI: %s", call->name, failure);
    PMPI_Comm_call_errhandler(call->comm, MPI_ERR_OTHER);
    return MPI_ERR_OTHER;
}
