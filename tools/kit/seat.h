/* What one rank works with, and its buffers in host or GPU memory. Errors end the process. */
#ifndef CF_KIT_SEAT_H
#define CF_KIT_SEAT_H

#include "tools/kit/cuda.h"
#include "tools/kit/team.h"

#define CF_SEAT_VIEW_MAX ((size_t)8 << 20)

struct cf_seat {
    const struct cf_member *member;
    cf_memory memory; /* of the buffers; a seat that has a GPU may change it at any time */
    int gpus;         /* 0, with no stream, if it was taken for host memory */
    char gpu_name[96];
    CUstream stream;
    char *pinned;
};

/*
 * For host memory this loads no driver. For GPU memory it makes a primary context current: that of
 * the job's communicator, or else of GPU rank modulo the number of GPUs.
 */
void cf_seat_take(struct cf_seat *seat, const struct cf_member *member, cf_memory memory);
void cf_seat_leave(struct cf_seat *seat);

char *cf_seat_alloc(const struct cf_seat *seat, size_t bytes);
void cf_seat_free(const struct cf_seat *seat, char *buffer);

/* On a GPU these run on the seat's stream, and wait for it. */
void cf_seat_write(const struct cf_seat *seat, char *to, const void *from, size_t bytes);
void cf_seat_read(const struct cf_seat *seat, void *to, const char *from, size_t bytes);

/* Up to CF_SEAT_VIEW_MAX bytes where the CPU can read them, until the seat's next use. */
const char *cf_seat_view(const struct cf_seat *seat, const char *from, size_t bytes);

/* On a GPU these two are done only after cf_seat_finish. */
void cf_seat_fill(const struct cf_seat *seat, char *to, unsigned char byte, size_t bytes);
void cf_seat_copy(const struct cf_seat *seat, char *to, const char *from, size_t bytes);
void cf_seat_finish(const struct cf_seat *seat);

#endif
