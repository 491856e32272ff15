/* The messages of a bootstrap step, moved piecemeal so that nobody blocks on one socket. */
#ifndef CF_RUNTIME_BOOTSTRAP_FRAME_H
#define CF_RUNTIME_BOOTSTRAP_FRAME_H

#include <stddef.h>
#include <stdint.h>

enum cf_frame_flag {
    CF_FRAME_HAS_FD = 1,    /* a descriptor comes with the first byte */
    CF_FRAME_WANTS_ALL = 2, /* to the hub: in place of a list of ranks */
    CF_FRAME_WANTS_FDS = 4, /* to the hub: after the reply, an empty frame for each wanted rank */
    CF_FRAME_LOST = 8       /* from the hub: the error is the bootstrap's own, and ends it */
};

/* A request's body is `data_size` bytes and then the wanted ranks. A reply's is their data. */
struct cf_header {
    uint64_t size;        /* of the body */
    uint64_t patience_ns; /* how much longer the sender will wait */
    int32_t status;       /* if it is an error, the body is its message, without the final 0 */
    uint32_t flags;
    uint64_t data_size;
};

struct cf_frame {
    struct cf_header header;
    char *body;
    int fd;      /* or -1 */
    size_t done; /* bytes moved, of header and body */
};

enum cf_traffic {
    CF_TRAFFIC_DONE,
    CF_TRAFFIC_WAITING, /* for the socket */
    CF_TRAFFIC_CROWDED, /* too many descriptors are in flight, until their receivers have read some
                         */
    CF_TRAFFIC_CLOSED,
    CF_TRAFFIC_INVALID,
    CF_TRAFFIC_NO_ROOM /* for the body or the descriptor */
};

#define CF_FRAME_EMPTY ((struct cf_frame){.fd = -1})

/* An error with that message, which the frame borrows. */
struct cf_frame cf_frame_of_error(int status, uint32_t flags, const char *message);

/* Sends what the socket takes. Borrows the body and the descriptor. */
enum cf_traffic cf_frame_send(int socket, struct cf_frame *frame);

/*
 * Takes what has arrived of a frame with up to `limit` bytes of body, or a message, and ends the
 * body with a 0. Start from CF_FRAME_EMPTY, and call cf_frame_free whatever comes of it.
 */
enum cf_traffic cf_frame_receive(int socket, size_t limit, struct cf_frame *frame);

void cf_frame_free(struct cf_frame *frame);

#endif
