#include "runtime/bootstrap/frame.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "runtime/bootstrap/socket.h"

#define HEADER_SIZE sizeof(struct cf_header)

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

struct cf_frame cf_frame_of_error(int status, uint32_t flags, const char *message)
{
    return (struct cf_frame){
        .header = {.size = strlen(message), .status = status, .flags = flags},
        .body = (char *)message,
        .fd = -1,
    };
}

static enum cf_traffic flow_of_errno(void)
{
    if (errno == EAGAIN || errno == EINTR)
        return CF_TRAFFIC_WAITING;
    return errno == ETOOMANYREFS ? CF_TRAFFIC_CROWDED : CF_TRAFFIC_CLOSED;
}

/* What is left of the header, or else of the body. */
static struct iovec next_part(struct cf_frame *frame)
{
    if (frame->done < HEADER_SIZE)
        return (struct iovec){(char *)&frame->header + frame->done, HEADER_SIZE - frame->done};
    return (struct iovec){frame->body + (frame->done - HEADER_SIZE),
                          frame->header.size - (frame->done - HEADER_SIZE)};
}

enum cf_traffic cf_frame_send(int socket, struct cf_frame *frame)
{
    if (frame->fd >= 0)
        frame->header.flags |= CF_FRAME_HAS_FD;
    while (frame->done < HEADER_SIZE + frame->header.size) {
        struct iovec parts[] = {next_part(frame), {frame->body, frame->header.size}};
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = frame->done < HEADER_SIZE ? 2 : 1};
        union control control = {.space = {0}};
        ssize_t sent;

        if (frame->done == 0 && frame->fd >= 0) {
            control.header.cmsg_len = CMSG_LEN(sizeof frame->fd);
            control.header.cmsg_level = SOL_SOCKET;
            control.header.cmsg_type = SCM_RIGHTS;
            memcpy(control.space + CMSG_LEN(0), &frame->fd, sizeof frame->fd);
            message.msg_control = &control;
            message.msg_controllen = sizeof control;
        }
        sent = sendmsg(socket, &message, MSG_NOSIGNAL);
        if (sent < 0)
            return flow_of_errno();
        frame->done += (size_t)sent;
    }
    return CF_TRAFFIC_DONE;
}

static enum cf_traffic receive_part(int socket, struct cf_frame *frame)
{
    struct iovec part = next_part(frame);
    union control control = {.space = {0}};
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = frame->done == 0 ? CMSG_LEN(sizeof frame->fd) : 0,
    };
    ssize_t size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

    if (size <= 0)
        return size < 0 ? flow_of_errno() : CF_TRAFFIC_CLOSED;
    if (message.msg_controllen > 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&frame->fd, control.space + CMSG_LEN(0), sizeof frame->fd);
    frame->done += (size_t)size;
    return CF_TRAFFIC_DONE;
}

enum cf_traffic cf_frame_receive(int socket, size_t limit, struct cf_frame *frame)
{
    const struct cf_header *header = &frame->header;
    enum cf_traffic flow = CF_TRAFFIC_DONE;

    while (flow == CF_TRAFFIC_DONE && frame->done < HEADER_SIZE)
        flow = receive_part(socket, frame);
    if (flow != CF_TRAFFIC_DONE)
        return flow;
    if (header->size > (header->status == CF_OK ? limit : CF_MESSAGE_MAX))
        return CF_TRAFFIC_INVALID;
    /* A bare yes takes no memory, or one rank could fail a step that the others have passed. */
    if (limit == 0 && header->status == CF_OK && !(header->flags & CF_FRAME_HAS_FD))
        return CF_TRAFFIC_DONE;
    if (!frame->body)
        frame->body = calloc(1, header->size + 1);
    if (!frame->body || (header->flags & CF_FRAME_HAS_FD && frame->fd < 0))
        return CF_TRAFFIC_NO_ROOM;
    while (flow == CF_TRAFFIC_DONE && frame->done < HEADER_SIZE + header->size)
        flow = receive_part(socket, frame);
    return flow;
}

void cf_frame_free(struct cf_frame *frame)
{
    free(frame->body);
    cf_fd_close(&frame->fd);
    *frame = CF_FRAME_EMPTY;
}
